"""Which views a tally has, and what each sums of a block of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.data.predictions import DIVISIONS, Classes, Predictions
from calibrant.numerics.arrays import Array, part, weighted
from calibrant.numerics.binning import width_edges
from calibrant.numerics.losses import log_losses, squared_errors
from calibrant.numerics.scales import Scale
from calibrant.stats.below_top import SMALL, Gathered, gather
from calibrant.tallies.cells import Grid
from calibrant.tallies.sums import Cells, Guide, Room, Rows, Sums

USUAL_BINS = (15, 20)
ENTRIES, SIDE_ENTRIES = 1 << 20, 1 << 18
SIDE_BUCKETS, SIDE_CELLS = 512, 128
LARGE_GROUP, THINNING = 1 << 16, 16
FEW_BUCKETS = 256  # enough for folds and blocks, and they leave room for finer cells


@dataclass(frozen=True)
class Plan:
    """What an analysis needs of a tally. By default, what any of them could."""

    bins: int = 10
    cuts: tuple[float, ...] = ()
    """More edges that no cell may cross, as probabilities or as raw scores."""
    buckets: int = 2_048
    with_slices: bool = True
    with_classes: bool = True
    """Whether the predicted classes are judged, and all classes' probabilities."""
    sample: bool = True
    """Whether to keep some rows, where a view would not do."""
    seed: int = 0
    attributes: tuple[str, ...] = ()
    """The columns that a search or a calibrator is to read. They need a sample of the rows."""

    def grid(self, scale: Scale) -> Grid:
        edges = [width_edges(bins)[1:-1] for bins in (self.bins, *USUAL_BINS) if scale != "raw"]
        return Grid(scale, tuple(np.unique(np.concatenate([self.cuts, *edges])).tolist()))


def cuts_at(cutoffs: Sequence[float]) -> tuple[float, ...]:
    """A cutoff keeps its own value, so the cell below must end just short of it."""
    return tuple(np.nextafter(cutoffs, -np.inf).tolist())


def sums_of(
    block: Dataset, plan: Plan, guides: Mapping[str, Guide]
) -> tuple[dict[str, Sums], Array | None]:
    """Each view of a block, and the weighted sum of each class's probabilities if it has them."""
    found: dict[str, Sums] = {}

    def cells_of(name: str, score: Array, grid: Grid) -> Cells:
        return Cells.of(score, guides[name].grid if name in guides else grid)

    def add(name: str, cells: Cells, of: Rows, room: Room) -> None:
        found[name] = Sums.of(cells, of, room, guides.get(name))

    weight, count, group = (
        block.column(role) if block.has(role) else None for role in ("weight", "count", "group")
    )
    rows = Rows(block.column("outcome"), weight, count, group)
    cells = cells_of("finest", block.column("score"), plan.grid(block.scale))
    add("finest", cells, rows._replace(group=None), Room(ENTRIES))
    if group is not None:
        add("all", cells, rows, Room(ENTRIES, plan.buckets))
    room = Room(SIDE_ENTRIES if group is None and weight is None else ENTRIES, plan.buckets)
    for role in DIVISIONS if plan.with_slices else ():
        if divided := block.divided(role):
            add(role, cells, rows._replace(key=divided[0]), room)
    if plan.with_classes and block.has("predicted"):
        add("classes", cells, rows._replace(key=block.column("predicted")), room)
    if not (plan.with_classes and block.has("scores")):
        return found, None

    known = Classes(*map(block.column, ("scores", "label", "predicted")))
    room, below = Room(SIDE_ENTRIES, min(plan.buckets, SIDE_BUCKETS), SIDE_CELLS), None
    views = list(_losses(rows, known, block.scale))
    rows, known = _thinned(rows, known)
    if block.scale != "raw" and known.scores.shape[1] > 2:
        totals = rows.cases if rows.weight is None else weighted(rows.weight, rows.cases)
        below = gather(Predictions(rows.outcome, rows.outcome, block.scale, weight=totals), known)
    for name, scale, score, of in (*views, *_of_all_classes(rows, known, below)):
        if len(score):
            own = room._replace(is_ranked=scale != "raw")  # the raw ones are losses
            add(name, cells_of(name, score, Grid(scale)), of, own)
    return found, below.claimed.sum(0) if below else None


type View = tuple[str, Scale, Array, Rows]
"""Its name, and its scores and rows."""


def _is_one_large_group(rows: Rows) -> bool:
    """Of like rows, as an image's pixels are. Its sums then say nearly all that its rows could."""
    if rows.group is None or rows.weight is not None or rows.cases is not None:
        return False
    return len(rows.group) >= LARGE_GROUP and bool((rows.group == rows.group[0]).all())


def _losses(rows: Rows, known: Classes, scale: Scale) -> Iterator[View]:
    plain = rows._replace(outcome=np.zeros(len(rows.outcome)))
    for name, losses in (
        {"brier": squared_errors, "log_loss": log_losses}.items() if scale != "raw" else ()
    ):
        values = losses(known.labels, known.scores, scale)
        if not _is_one_large_group(rows):
            yield name, "raw", values, plain
            continue
        # The greatest stay apart, since they bound the interval and may be infinite.
        is_apart = values == values.max()
        kinds = [part for part in (values[~is_apart], values[is_apart]) if len(part)]
        cases = np.array([len(part) for part in kinds], np.float64)
        summed = _taken(plain, np.arange(len(kinds)), None)._replace(cases=cases)
        yield name, "raw", np.array([part.mean() for part in kinds]), summed


def _thinned(rows: Rows, known: Classes) -> tuple[Rows, Classes]:
    """One in every few rows of a large group, each of which counts for those left out."""
    if not _is_one_large_group(rows):
        return rows, known
    size = len(rows.outcome)
    places = np.arange(0, size, THINNING)
    places = np.minimum(
        places + np.random.default_rng(size).integers(THINNING, size=len(places)), size - 1
    )
    cases = np.diff(np.arange(0, size, THINNING), append=size).astype(np.float64)
    some = Classes(known.scores[places], known.labels[places], known.predicted[places])
    return _taken(rows, places, None)._replace(cases=cases), some


def _of_all_classes(rows: Rows, known: Classes, below: Gathered | None) -> Iterator[View]:
    """What shows a fault below the top class."""
    plain = rows._replace(outcome=np.zeros(len(rows.outcome)))
    if known.labels.ndim == 1:
        labels = plain._replace(key=known.labels)
    else:  # a row of soft labels is shared among its classes
        row, kind = np.nonzero(known.labels)
        labels = _taken(plain, row, kind)
        labels = labels._replace(cases=weighted(known.labels[row, kind], labels.cases))
    yield "labels", "probability", labels.outcome, labels
    if below:
        for place, most in enumerate(SMALL):
            chance, happened = below.small[:, place].T.clip(0, 1)
            yield f"small {most}", "probability", chance, rows._replace(outcome=happened)
        large = _taken(rows, below.row, below.kind)._replace(outcome=below.happened.astype(float))
        yield "large", "probability", below.chance.astype(float), large


def _taken(rows: Rows, places: Array, key: Array | None) -> Rows:
    weight, cases, group = (
        part(values, places) for values in (rows.weight, rows.cases, rows.group)
    )
    return Rows(rows.outcome[places], weight, cases, group, key)

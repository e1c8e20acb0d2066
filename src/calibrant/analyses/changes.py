"""How a result's figures have moved since a baseline, and the gates on that."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from calibrant.analyses import gates
from calibrant.analyses.gates import CHANGE, Gate
from calibrant.analyses.result import Result
from calibrant.errors import listing
from calibrant.tracking.record import is_number


class Baseline(NamedTuple):
    """The run that gates on a change compare with."""

    run_id: str
    metrics: Mapping[str, float]


class Changes(NamedTuple):
    metrics: dict[str, tuple[float, float]]
    """Each one's value in the baseline, and now."""
    tripped: list[str]
    notes: list[str]


def _points(metrics: Iterable[str]) -> set[str]:
    """As MLflow names them. Every point of a sweep or a batch has a Brier score."""
    return {name.partition("/")[0] for name in metrics if name.endswith("/brier")} - {"change"}


def since(baseline: Baseline, result: Result, conditions: Sequence[Gate]) -> Changes:
    """A point that the baseline lacks is skipped, unless it lacks them all."""
    found, new, points = Changes({}, [], []), [], result.figures_by_point()
    for point, figures in points.items():
        metrics = {name: result.metric_name(name, point) for name in figures}
        known = [name for name, metric in metrics.items() if metric in baseline.metrics]
        if point and not known:
            new.append(point)
            continue
        moved: dict[str, Any] = {}
        for name in (name for name in known if is_number(figures[name])):
            then, now = baseline.metrics[metrics[name]], float(figures[name])  # type: ignore[arg-type]
            found.metrics[metrics[name]], moved[CHANGE + name] = (then, now), now - then
        applying = [g for g in conditions if result.has(g.name.removeprefix(CHANGE), figures)]
        found.tripped.extend(gates.tripped(applying, moved, point))
    if new:
        found.notes.append(f"The baseline has no figures for {listing(new, 5)}.")
    if new and not found.metrics:
        found.tripped.extend(gates.tripped(conditions, {}))
    if "" not in points and (gone := _points(baseline.metrics) - _points(found.metrics)):
        found.notes.append(f"Only the baseline has figures for {listing(sorted(gone), 5)}.")
    return found

"""The audit's conclusion in plain words: what is wrong, by how much, and what to do."""

import numpy as np
import polars as pl

from calibrant.data.columns import Question
from calibrant.data.dataset import Dataset
from calibrant.errors import shorten
from calibrant.formats import unknown_later
from calibrant.numerics.arrays import is_hard
from calibrant.stats.below_top import BelowTop
from calibrant.stats.cells import FEWEST_UNITS, Cells, critical_value
from calibrant.stats.diagnosis import Diagnosis
from calibrant.stats.intervals import TAIL, Interval
from calibrant.stats.ranges import Place
from calibrant.stats.slices import count_faulty
from calibrant.stats.verdict import FAULTS

ANSWER_TOLD = (
    "If a rule has a column that is known only after the outcome, search again without it."
)


def digits(*rates: float) -> int:
    """Enough decimals to show how far each rate is from 0 and 1, and the first two apart."""
    distances = [min(rate, 1 - rate) for rate in rates] + [abs(rates[0] - rates[1])]
    nearest = min((d for d in distances if d > 0), default=1)
    return int(np.clip(np.ceil(0.3 - np.log10(nearest)), 2, 9))


def _worst_cell(cells: Cells, verdict: str, question: Question) -> str:
    gap, mass = cells.gap[0], cells.mass[0]
    direction = {"too_high": 1, "too_low": -1}
    if question != "positive":
        direction = {"overconfident": 1, "underconfident": -1}
    worst = int(np.argmax(gap * direction[verdict] if verdict in direction else np.abs(gap)))
    says, seen = (np.clip(v[0, worst] / mass[worst], 0, 1) for v in (cells.claimed, cells.observed))
    # Wilson's interval, on the cell's rows discounted for the dependence between them. It allows
    # for the cell's being the worst of up to 20.
    alone, null = cells.alone[0, worst], cells.cell_null_variance[0, worst]
    rows = cells.rows[0] * mass[worst]
    if alone > 0:
        rows = says * (1 - says) * mass[worst] ** 2 / null
    room = critical_value(cells.units[0], TAIL / 20) ** 2 / max(rows, 1)
    reach = np.sqrt(room * seen * (1 - seen) + room**2 / 4)
    low, high = (max(0.0, (seen + room / 2 + sign * reach) / (1 + room)) for sign in (-1, 1))
    event = "the event happens" if question == "positive" else "it is right"
    n = digits(says, seen)
    while n < 9 and round(low, n) == round(high, n):
        n += 1
    if low < seen < high and round(seen, n) in (round(low, n), round(high, n)):
        n += 1
    return (
        f"Where the model says {says:.{n}f} {event} {seen:.{n}f} of the time ({low:.{n}f} to "
        f"{high:.{n}f})."
    )


def in_span(place: Place, about: str = "") -> str:
    """The words after "the rows", for a range of their scores."""
    if place.up_to == 0:
        return " at exactly 0"
    low, high = (
        "" if edge is None else f"{about}{edge:.15g}" for edge in (place.above, place.up_to)
    )
    if low and high:
        return f" above {low} and up to {high}"
    return f" above {low}" if low else f" up to {high}" if high else ""


def _in_place(place: Place, noun: str, event: str, dataset: Dataset) -> str:
    """`noun` and `event` are plural, as in "rows" and "happen"."""
    n = digits(place.says, place.happens)
    span = in_span(place, "about " if dataset.tallied else "")  # a cell may cross its edge
    return (
        f"The {place.cases:,} {noun}{span} say {place.says:.{n}f} and {event} "
        f"{place.happens:.{n}f} of the time."
    )


def _in_classes(found: Diagnosis, dataset: Dataset) -> list[str]:
    sentences, names = [], dataset.class_names or []
    if found.by_class and (faulty := found.by_class.faulty).any():
        place = found.by_class.ranges.clearest(faulty[:, None])
        name, has_tags = shorten(names[place.slice]), dataset.origin.columns.multilabel
        noun = f'scores of the tag "{name}"' if has_tags else f'rows predicted as "{name}"'
        sentences.append(_in_place(place, noun, "come true" if has_tags else "are right", dataset))
        if faulty.sum() > 1:
            kind = "tags" if has_tags else "predicted classes"
            sentences.append(f"In all, {faulty.sum():,} {kind} show a fault.")
    if found.below_top:
        sentences.append(_below_top(found.below_top, names, dataset))
    return sentences


def _below_top(fault: BelowTop, names: list[str], dataset: Dataset) -> str:
    place, name = fault.place, shorten(names[fault.place.slice])
    n = digits(place.says, place.happens)
    says, happens = f"{place.says:.{n}f}", f"{place.happens:.{n}f}"
    if fault.kind == "all of a class":
        return f'The class "{name}" is given {says} on average, but is true {happens} of the time.'
    if fault.kind == "small":
        return (
            f"Below the top class, the probabilities up to {place.up_to:g} add up to {says} in a "
            f"row, but the truth is among them {happens} of the time."
        )
    noun = "probabilities" if fault.kind == "large" else f'probabilities of "{name}"'
    return f"Below the top class, t{_in_place(place, noun, 'come true', dataset)[1:]}"


def what_is_wrong(found: Diagnosis, dataset: Dataset) -> str:
    """Where a proven fault lies, and how large it is."""
    whole = found.whole
    if whole.on_average[0]:
        return _worst_cell(whole.cells, found.verdict, dataset.question)
    if whole.faulty[0]:
        return _in_range(whole.ranges.clearest(whole.ranges.faulty), dataset)
    return " ".join(_in_classes(found, dataset))


def _in_range(place: Place, dataset: Dataset) -> str:
    event = "happen" if dataset.question == "positive" else "are right"
    return _in_place(place, "rows", event, dataset)


def finding(found: Diagnosis | None, dataset: Dataset) -> str:
    if found is None:
        return "No verdict: a raw score claims no probability."
    whole, opening = found.whole, found.verdict.replace("_", " ").capitalize()
    bound, tolerance = whole.bound[0], whole.tolerance[0]
    if found.verdict in FAULTS:
        return f"{opening}. {what_is_wrong(found, dataset)}"
    bias = ""
    if found.biased:
        bias = _in_range(whole.ranges.clearest(), dataset)
    if found.verdict == "calibrated":
        return (
            f"{opening}. Rows of like score come true about as often as they say: the gap averages "
            f"at most {bound:.3g}, and the tolerance is {tolerance:.2g}."
        ) + (bias and f" A bias is proven, though on average it is within that. {bias}")
    if whole.cells.too_few[0]:
        return (
            f"{opening}. There are under {FEWEST_UNITS} independent cases, "
            "so a fault of any size could hide."
        )
    if not tolerance:
        return f"{opening}. Every score claims certainty, which no sample can show."
    shown = "A bias is proven, but not that it is over" if bias else "No fault is shown at"
    return (
        f"{opening}. {shown} the tolerance of {tolerance:.2g}, and an average error as large as "
        f"{bound:.3g} could hide in these rows. {bias}"
    ).strip()


def more_cases(dataset: Dataset) -> str:
    """What to do when the data are too few."""
    unit = "groups" if dataset.has("group") else "independent cases"
    return f"More {unit} may settle it: four times as many halves the noise.{count_hint(dataset)}"


def count_hint(dataset: Dataset) -> str:
    """Rates as labels suggest a table of counts. So do weights that are whole numbers."""
    rows = dataset.predictions
    if rows.count is not None or dataset.objects is not None:
        return ""
    if is_hard(rows.outcome) and not dataset.whole_weights:
        return ""
    instead = "" if rows.weight is None else ", not as a weight"
    return (
        " If a row sums up many cases that were each observed, "
        f"give their number as --count (counts= in Python){instead}."
    )


def why_uninformative(auroc: Interval) -> str:
    """Retraining is advised only when the data rule out a useful ranking."""
    if np.isnan(auroc[1]):
        return "Every row has the same outcome, so nothing can be said of the ranking."
    if auroc[1] < 0.5 and auroc[0] < 0.4:
        return (
            "The score ranks backwards: check which class is positive before you let Platt "
            "scaling reverse it."
        )
    if auroc[0] > 0.5 and auroc[1] > 0.65:
        return (
            f"It ranks the cases (AUROC {auroc[0]:.2f} to {auroc[1]:.2f}), but too few were "
            "given to show that, once rescaled, it beats the base rate."
        )
    if auroc[0] > 0.5:
        return (
            f"Its ranking is weak (AUROC {auroc[0]:.2f} to {auroc[1]:.2f}), so rescaling gives "
            "little more than the base rate: only retraining adds information."
        )
    if auroc[1] > 0.65:
        return "These cases are too few to show that the score ranks them. Gather more."
    return (
        "The score is not informative, so rescaling gives little more than the base rate: "
        "only retraining adds information."
    )


def mend_by(
    dataset: Dataset, slices: pl.DataFrame, classes: pl.DataFrame, segments: pl.DataFrame
) -> dict[str, str]:
    """The options of `calibrate` that name the columns in which there is a fault."""
    columns, by = dataset.origin.columns, []
    if count_faulty(slices) and not unknown_later(dataset):
        by = dataset.attribute_names("by")
    if count_faulty(classes) and dataset.question != "multiclass":
        by += filter(None, ["class" if columns.is_coco else columns.predicted])
    options = {"by": ",".join(dict.fromkeys(by))} if by else {}
    if segments.height:
        options["search"] = columns.search or ",".join(dataset.attribute_names("search"))
    return options


def next_step(
    found: Diagnosis | None,
    dataset: Dataset,
    informative: bool,
    auroc: float,
    interval: Interval,
    faulty_part: str,
    can_mend: bool,
) -> str:
    """`faulty_part` is "slice" or "segment", if one has a fault. `can_mend` is from `mend_by`."""
    verdict = found and found.verdict
    if faulty_part and (verdict not in FAULTS or (can_mend and faulty_part == "segment")):
        caution = f"Do not read the scores as probabilities in a {faulty_part} that has a fault."
        mend = " One calibrator that also reads those columns may mend it." if can_mend else ""
        average = "That holds only on average. " if verdict == "calibrated" else ""
        if faulty_part == "segment":
            return f"{average}{ANSWER_TOLD} Otherwise, d{caution[1:]}{mend}"
        return f"{average}{caution}{mend}"
    if found and verdict == "inconclusive":
        if found.whole.tolerance[0]:
            return more_cases(dataset)
        return "Set a tolerance, to say how near to certain is near enough."
    if found and verdict in FAULTS and not found.mendable:
        if dataset.origin.columns.multilabel:
            return "A calibrator may mend that, since it maps each tag in its own way."
        return "No map of this one score mends that, but one that also reads the class may."
    if found and verdict in FAULTS and not found.whole.faulty[0]:
        return (
            "Do not trust each class's probability. A calibrator may mend them: fit one, and see."
        )
    if not informative:
        return why_uninformative(interval)
    if found is None:
        return f"It ranks the cases (AUROC {auroc:.2f}), so a calibrator can make it a probability."
    if verdict == "calibrated":
        return f"Read the scores as probabilities. Their ranking has AUROC {auroc:.2f}."
    if not found.whole.on_average[0] or verdict == "miscalibrated":
        return "A calibrator may mend it: fit one, and see whether a fault remains."
    if auroc < 0.65:
        return (
            f"Its ranking is weak (AUROC {auroc:.2f}). Rescaling can make it honest, "
            "but only retraining makes it sharp."
        )
    return f"Its ranking is sound (AUROC {auroc:.2f}), so rescaling should mend it."


def shared_alarms(share: float) -> list[str]:
    if share == 1:
        return []
    return [
        f"A fault needs enough proof that {round(1 / share):,} such audits together have at most "
        "a 5% chance of a false alarm. --repeats sets that number."
    ]

"""The audit's conclusion in plain words: what is wrong, by how much, and what to do."""

import numpy as np

from calibrant.data.columns import Question
from calibrant.stats.cells import FEWEST_UNITS, Cells, critical_value
from calibrant.stats.intervals import TAIL, Interval
from calibrant.stats.verdict import FAULTS, Verdicts


def _digits(*rates: float) -> int:
    """Enough decimals to show how far each rate is from 0 and 1, and the first two apart."""
    distances = [min(rate, 1 - rate) for rate in rates] + [abs(rates[0] - rates[1])]
    nearest = min((d for d in distances if d > 0), default=1)
    return int(np.clip(np.ceil(0.3 - np.log10(nearest)), 2, 4))


def _worst_cell(cells: Cells, verdict: str, question: Question) -> str:
    gap, mass = cells.gap[0], cells.mass[0]
    direction = {"too_high": 1, "too_low": -1}
    if question != "positive":
        direction = {"overconfident": 1, "underconfident": -1}
    worst = int(np.argmax(gap * direction[verdict] if verdict in direction else np.abs(gap)))
    says, seen = (np.clip(v[0, worst] / mass[worst], 0, 1) for v in (cells.claimed, cells.observed))
    # Wilson's interval, on the cell's rows discounted for the dependence between them.
    alone, null = cells.alone[0, worst], cells.cell_null_variance[0, worst]
    rows = cells.rows[0] * mass[worst]
    if alone > 0:
        rows = says * (1 - says) * mass[worst] ** 2 / null
    room = critical_value(cells.units[0], TAIL) ** 2 / max(rows, 1)
    reach = np.sqrt(room * seen * (1 - seen) + room**2 / 4)
    low, high = (max(0.0, (seen + room / 2 + sign * reach) / (1 + room)) for sign in (-1, 1))
    event = "the event happens" if question == "positive" else "it is right"
    n = _digits(says, seen)
    return (
        f"Where the model says {says:.{n}f} {event} {seen:.{n}f} of the time ({low:.{n}f} to "
        f"{high:.{n}f})."
    )


def finding(cells: Cells, found: Verdicts, question: Question) -> str:
    verdict, bound, tolerance = str(found.verdict[0]), found.bound[0], found.tolerance[0]
    opening = verdict.replace("_", " ").capitalize()
    if verdict in FAULTS:
        return f"{opening}. {_worst_cell(cells, verdict, question)}"
    if verdict == "calibrated":
        return (
            f"{opening}. On average the scores are within {bound:.3g} of the true rate, "
            f"and the tolerance is {tolerance:.2g}."
        )
    if cells.units[0].round(6) < FEWEST_UNITS:
        return (
            f"{opening}. There are under {FEWEST_UNITS} independent cases, "
            "so a fault of any size could hide."
        )
    if not tolerance:
        return (
            f"{opening}. Every score claims certainty, which no sample can show. Set a tolerance."
        )
    return (
        f"{opening}. No fault is shown, but an average error as large as {bound:.3g} could hide "
        f"in these rows, and the tolerance is {tolerance:.2g}."
    )


def why_uninformative(auroc: Interval) -> str:
    """Retraining is advised only when the data rule out a useful ranking."""
    if np.isnan(auroc[1]):
        return "Every row has the same outcome, so nothing can be said of the ranking."
    if auroc[1] < 0.5 and auroc[0] < 0.4:
        return (
            "It ranks backwards: check which class is positive. A Platt calibrator can reverse it."
        )
    if auroc[0] > 0.5 and auroc[1] > 0.65:
        return (
            f"It ranks the cases (AUROC {auroc[0]:.2f} to {auroc[1]:.2f}), but they are too few "
            "to show that rescaling beats the base rate. Gather more."
        )
    if auroc[0] > 0.5:
        return (
            f"Its ranking is weak (AUROC {auroc[0]:.2f} to {auroc[1]:.2f}), so rescaling gives "
            "little more than the base rate: only retraining adds information."
        )
    if auroc[1] > 0.65:
        return "These cases are too few to show that the score ranks them. Gather more."
    return (
        "The score is not informative, so rescaling gives only the base rate. Its head needs "
        "another target: only retraining adds information."
    )


def next_step(
    verdict: str | None, informative: bool, auroc: float, interval: Interval, *, faulty_slices: bool
) -> str:
    if verdict == "inconclusive":
        return "More independent cases would settle it: four times as many halves the noise."
    if verdict == "calibrated" and faulty_slices:
        return "That holds only on average. Fit a calibrator for each slice that has a fault."
    if not informative:
        return why_uninformative(interval)
    if verdict == "calibrated":
        return f"Read the scores as probabilities. Their ranking has AUROC {auroc:.2f}."
    if verdict is None:
        return f"It ranks the cases (AUROC {auroc:.2f}), so a calibrator can make it a probability."
    if auroc < 0.65:
        return (
            f"Its ranking is weak (AUROC {auroc:.2f}). Rescaling can make it honest, "
            "but only retraining makes it sharp."
        )
    return f"Its ranking is sound (AUROC {auroc:.2f}), so rescaling should mend it."

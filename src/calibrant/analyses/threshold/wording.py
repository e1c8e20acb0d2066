"""A cutoff and its promise, in plain words."""

import math

import polars as pl

from calibrant.analyses.threshold import Threshold
from calibrant.analyses.threshold.goals import Chosen
from calibrant.data.dataset import Dataset
from calibrant.errors import count, shorten


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else f"{100 * share:.2g}%"


def _others(at: dict[str, float], *names: str) -> str:
    known = [f"{name} is {at[name]:.4f}" for name in names if math.isfinite(at[name])]
    return f" {' and '.join(known).capitalize()} here." if known else ""


def _assumption(dataset: Dataset, options: Threshold, largest: float) -> str:
    """No sample can show what a group or a weight far larger than its own would do."""
    times = f"{largest:,.0f}" if largest >= 100 else f"{largest:.3g}"
    kept, noun = ("kept", "prediction") if options.precision else ("to be kept", "case")
    if not dataset.has("group"):
        if not dataset.has("weight"):
            return ""
        row = "kept row" if options.precision else "row that should be kept"
        bound = f"no {row} weighs more than {times} times the mean weight"
    elif not dataset.has("weight"):
        bound = f"no group has more than {count(math.ceil(largest - 1e-6), noun)} {kept}"
    else:
        held = "kept predictions" if options.precision else "cases to be kept"
        bound = f"no group's {held} weigh more than {times} rows of the mean weight"
    return f" That assumes that {bound}."


def finding(chosen: Chosen, at: dict[str, float], dataset: Dataset, options: Threshold) -> str:
    """`at` has the figures at the cutoff."""
    if chosen.cutoff is None and options.cost:
        return (
            f"Keep nothing: on these rows that costs {at['cost']:.4g} a prediction, "
            "and no cutoff costs less."
        )
    if chosen.cutoff is None:
        return f"No cutoff can be certified: {chosen.why_not}"
    subject = "score" if dataset.question != "multiclass" else "a top class whose probability is"
    start = (
        f"Keep {subject} >= {chosen.cutoff!r}. That keeps {_percent(at['kept'])} of the predictions"
    )
    if chosen.largest is None:
        return (
            f"{start}, and is the cheapest on these rows, at {at['cost']:.4g} a prediction. "
            f"New rows may cost a little more.{_others(at, 'precision', 'recall')}"
        )
    sure, bound = (
        f"with {100 * options.confidence:g}% confidence",
        _assumption(dataset, options, chosen.largest),
    )
    if "set_size" in at:
        kind = "score" if dataset.scale == "raw" else "probability"
        empty = f", and {_percent(at['empty'])} of the sets are empty" if at["empty"] else ""
        return (
            f"Keep each class whose {kind} is >= {chosen.cutoff!r}. Then {sure} a row's set of "
            f"classes holds the truth at least {options.recall:g} of the time ({at['recall']:.4f} "
            f"here).{bound} A set has {at['set_size']:.3g} classes on average{empty}. "
            f"That is {_percent(at['kept'])} of the classes, and "
            f"{_percent(at['precision'])} of those are right."
        )
    name, other = ("precision", "recall") if options.precision else ("recall", "precision")
    return (
        f"{start}, and {sure} {'their' if options.precision else 'the'} {name} is at least "
        f"{options.target:g} ({at[name]:.4f} here).{bound}{_others(at, other)}"
    )


def of_slices(
    slices: pl.DataFrame, at: dict[str, float], dataset: Dataset, options: Threshold
) -> str:
    """`at` has the figures of all the slices together."""
    lacking, total = slices["threshold"].null_count(), count(slices.height, "slice")
    why = ""
    if lacking and not options.cost:
        name, note = slices.filter(pl.col("threshold").is_null()).select("slice", "note").row(0)
        why = f' In "{shorten(name)}", {note}'
    if lacking == slices.height:
        if options.cost:
            return "Keeping nothing is cheapest in every slice."
        return f"No slice has a cutoff that can be certified.{why}"
    if options.cost:
        said = (
            f"Each slice's own cheapest cutoff costs {at['cost']:.4g} a prediction on these rows."
        )
        said += " In a small slice the cutoff is mostly noise, so new rows may cost more."
    else:
        name = "precision" if options.precision else "recall"
        said = (
            f"Use each slice's own cutoff. With {100 * options.confidence:g}% confidence, the "
            f"{name} is at least {options.target:g} in every slice that has one."
            + _assumption(dataset, options, max(slices["largest_unit"].drop_nulls()))
        )
    if lacking:
        keep = "everything" if options.recall else "nothing"
        have = "has" if lacking == 1 else "have"
        said += f" {lacking:,} of {total} {have} none: keep {keep} there.{why}"
    kept = f"In all, the cutoffs keep {_percent(at['kept'])} of the predictions."
    if "set_size" in at:
        kept = f"A set then has {at['set_size']:.3g} classes on average."
    return f"{said} {kept}{_others(at, 'precision', 'recall')}"

"""What is shown of an audit, a repair, a threshold and a comparison."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from calibrant.analysis.audit import Audit
from calibrant.analysis.compare import Comparison
from calibrant.analysis.coverage import Coverage
from calibrant.analysis.intervals import Interval
from calibrant.analysis.reliability import as_confidence, reliability
from calibrant.analysis.repair import Repair
from calibrant.analysis.threshold import Threshold
from calibrant.core.errors import count
from calibrant.report import plots
from calibrant.report.page import Page, Plot, Table, cell, span

HEADLINE = ("ece", "brier", "log_loss", "auroc", "accuracy", "slope", "intercept")
MEANINGS = {
    "ece": "mean gap between score and observed rate",
    "mce": "largest gap in any bin",
    "smooth_ece": "the ECE without bins",
    "brier": "mean squared error; lower is better",
    "log_loss": "mean surprise; lower is better",
    "auroc": "ranking: 0.5 is chance, 1 is perfect",
    "accuracy": "share of predictions that are right",
    "aurc": "area under the risk-coverage curve",
    "mcb": "Brier score lost to miscalibration",
    "dsc": "Brier score gained by discrimination",
    "unc": "Brier score of the base rate",
    "slope": "1 is ideal; under 1 is too extreme",
    "intercept": "0 is ideal; under 0 is too high",
    "gap_low": "score minus rate, in bins below 0.5",
    "gap_high": "score minus rate, in bins from 0.5",
    "coverage": "share of intervals that hold the truth",
    "factor": "on each width, to reach the level",
    "held_out_coverage": "with a factor fitted on other rows",
    "mean_width": "of the intervals as given",
}
ASKED = {
    "positive": "positive-class probability",
    "correct": "confidence in the prediction",
    "multiclass": "confidence in the top class",
}
S_SHAPE = (
    "Against the positive-class probability, overconfidence is an S that crosses the diagonal."
)
BELOW = "Against confidence in the prediction, overconfidence lies below the diagonal."


def _figures(
    names: Sequence[str],
    columns: Mapping[str, Mapping[str, float]],
    intervals: Mapping[str, Interval] | None = None,
) -> pl.DataFrame:
    names = [n for n in names if not all(np.isnan(values[n]) for values in columns.values())]
    table: dict[str, list[object]] = {"figure": list(names)}
    table |= {title: [float(values[n]) for n in names] for title, values in columns.items()}
    if intervals is not None:
        table["95% interval"] = [span(intervals.get(name)) for name in names]
    if len(columns) == 1:
        table["meaning"] = [MEANINGS[name] for name in names]
    return pl.DataFrame(table)


def audit_plots(found: Audit) -> list[Plot]:
    predictions, question = found.evidence.predictions, found.question
    drawn = []
    if predictions.scale != "raw":
        draw = partial(plots.reliability, bins=found.bins, question=question)
        drawn.append(Plot("reliability", S_SHAPE if question == "positive" else BELOW, draw))
        if question == "positive":
            drawn.append(
                Plot(
                    "confidence",
                    f"The same scores, read as confidence in the likelier class. {BELOW}",
                    lambda ax: plots.reliability(
                        ax,
                        reliability(as_confidence(predictions), max(2, found.bins.height))[0],
                        "correct",
                    ),
                )
            )
    draw = partial(plots.corp, steps=found.steps, scale=predictions.scale, question=question)
    drawn.append(Plot("corp", "The best rising fit of outcome on score. It needs no bins.", draw))
    if np.isfinite(found.metrics["aurc"]):
        caption = "How often the predictions are wrong if only the most confident are kept."
        drawn.append(Plot("risk", caption, partial(plots.risk_coverage, predictions=predictions)))
    if (asked := found.questions) and (misses := found.evidence.misses) and asked.best_within:
        draw = partial(
            plots.tolerances, curve=asked.tolerances, within=misses.within, best=asked.best_within
        )
        drawn.append(Plot("tolerances", "The same scores, as the meaning of right changes.", draw))
    return drawn


def audit_page(
    found: Audit,
    source: str = "Audit",
    by: str | None = None,
    command: str = "calibrant.calibrate(...)",
) -> Page:
    lead, tables = [found.finding, found.next_step], []
    if asked := found.questions:
        lead.append(asked.finding)
        if asked.best_within:
            lead[-1] += (
                f' It is best calibrated for "right" at an error under {asked.best_within:.3g}.'
            )
        tables += [
            Table(
                "Which question does it answer?",
                asked.table,
                "Calibration (ECE, with its 95% interval) and ranking (AUROC) against each.",
            ),
            Table("Confidence given to cases known to be wrong", asked.known_wrong),
        ]
    if found.faulty_slices:
        lead.append(
            f"{found.faulty_slices:,} of {count(found.slices.height, 'slice')} show a fault."
        )
    several = "Worst first. The verdicts allow for the number tested."
    if found.slices.height:
        tables.append(Table(f"Slices by {by}" if by else "Slices", _shown(found.slices), several))
    if found.classes.height:
        tables.append(Table("By predicted class", _shown(found.classes), several))
    rest = [name for name in found.metrics if name not in HEADLINE]
    return Page(
        f"{source}: {count(found.rows, 'row')}, {ASKED[found.question]}",
        lead,
        [
            *audit_plots(found),
            Table("Figures", _figures(HEADLINE, {"value": found.metrics}, found.intervals)),
            *tables,
            Table("More figures", _figures(rest, {"value": found.metrics}), brief=False),
            Table(
                "Bins",
                found.bins,
                "A calibrated model's rate lies in the band 95% of the time.",
                brief=False,
            ),
        ],
        found.notes,
        found.verdict,
        command * found.needs_calibrator,
    )


def _shown(slices: pl.DataFrame) -> pl.DataFrame:
    return slices.drop("debiased_error", "brier", strict=False).rename(
        {"mean_score": "score"}, strict=False
    )


def coverage_page(found: Coverage, source: str = "Audit") -> Page:
    draw = partial(
        plots.coverage, curve=found.curve, level=found.level, observed=found.metrics["coverage"]
    )
    return Page(
        f"{source}: {count(found.rows, 'interval')}",
        [found.finding, found.next_step],
        [
            Plot("coverage", "Intervals that are too narrow fall below the dashed line.", draw),
            Table(
                "Figures", _figures(list(found.metrics), {"value": found.metrics}, found.intervals)
            ),
        ],
        found.notes,
        found.verdict,
    )


def _decisions(effects: pl.DataFrame, sides: Sequence[str]) -> Table:
    lines = [
        {
            "rule": line["rule"] if first else "",
            "changed": cell(line["changed"]) if first else "",
            "": side,
        }
        | {
            n: line[f"{n}_{side.lower()}"]
            for n in ("kept", "predicted", "realised", "precision", "recall", "tied")
        }
        for line in effects.to_dicts()
        for side, first in zip(sides, (True, False), strict=True)
    ]
    frame = pl.DataFrame(lines, infer_schema_length=None)
    if lines:
        frame = frame.with_columns(
            pl.col("predicted", "realised").cast(pl.Float64).round().cast(pl.Int64)
        )
    caption = (
        "Predicted and realised count the positives among the cases kept. "
        "Tied cases sit exactly on the boundary."
    )
    return Table("What it does to decisions", frame, caption)


def repair_page(found: Repair, source: str = "Calibration", bins: int = 10) -> Page:
    held_out = f"Held out by {found.held_out_by}"
    fitted = [
        f"{name} {value:.5g}"
        for name, value in found.parameters.items()
        if isinstance(value, float)
    ]
    return Page(
        f"{source}: {count(len(found.sides['before']), 'row')}, {held_out.lower()}",
        [found.finding] + [f"Fitted: {', '.join(fitted)}."] * bool(fitted),
        [
            Plot(
                "reliability",
                f"{held_out}. A disc's area shows its share of the rows.",
                partial(plots.overlay, sides=found.sides, bins=bins),
            ),
            Table(
                "Before and after",
                _figures(HEADLINE[:5], {"before": found.before, "after": found.after}),
            ),
            Table(
                "Methods tried",
                found.candidates.drop("note", strict=False),
                "The simplest that the data cannot tell from the best is chosen.",
                found.candidates.height > 1,
            ),
            _decisions(found.decisions, ["before", "after"]),
        ],
        found.notes,
    )


def threshold_page(found: Threshold, source: str = "Threshold") -> Page:
    draw = partial(plots.precision, curve=found.curve, target=found.target, kept=found.kept)
    plot = Plot(
        "precision",
        "The certified cutoff stops short of the crossing, to leave room for noise.",
        draw,
    )
    notes = [note for note in found.notes if found.finding not in note]
    return Page(f"{source}: {count(found.rows, 'row')}", [found.finding], [plot], notes)


def comparison_page(found: Comparison, names: Sequence[str] = ("first", "second")) -> Page:
    columns = {"A": found.a, "B": found.b, "B − A": found.differences}
    sides = {
        f"{key.upper()}: {name[-40:]}": side
        for (key, side), name in zip(found.sides.items(), names, strict=True)
    }
    plot = Plot(
        "reliability",
        "A disc's area shows its share of the rows.",
        partial(plots.overlay, sides=sides, bins=found.bins),
    )
    return Page(
        f"A is {names[0]} and B is {names[1]}, "
        f"{'paired by case' if found.paired else 'not paired'}",
        [found.finding],
        [
            *[plot] * (found.sides["a"].scale != "raw"),
            Table("Figures", _figures(HEADLINE, columns, found.intervals)),
            _decisions(found.decisions, ["A", "B"]),
            Table(
                "More figures",
                _figures([n for n in found.a if n not in HEADLINE], columns, found.intervals),
                brief=False,
            ),
        ],
        found.notes,
    )

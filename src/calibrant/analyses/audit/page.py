"""What is shown of an audit of scores."""

import itertools
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from calibrant.analyses import detectors
from calibrant.analyses.audit import Audit, segments, trend
from calibrant.analyses.audit.scores import AuditResult
from calibrant.analyses.logged import TOP_CLASS
from calibrant.data.columns import WINDOW
from calibrant.data.dataset import Dataset
from calibrant.errors import count, shorten
from calibrant.formats.rescore import is_calibrated, original_scores
from calibrant.formats.times import instant, is_plain_step
from calibrant.report import plots, reliability
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import (
    HEADLINE,
    MEANINGS,
    OTHERS,
    figures_frame,
    slices_lead,
    slices_table,
    slices_title,
)
from calibrant.stats.reliability import is_piled
from calibrant.stats.slices import count_faulty
from calibrant.stats.verdict import FAULTS

ASKED = {
    "positive": "positive-class probability",
    "correct": "confidence in the prediction",
    "multiclass": "confidence in the top class",
}
REFIT = (
    "These scores came from a calibrator, so refit on the original ones. "
    "A calibrator fitted on these would be wrong for the model's own scores."
)


def page(found: AuditResult) -> Page:
    origin, tables = found.dataset.origin, []
    lead = [found.finding, *found.dataset.cautions, found.next_step]
    if over_time := trend.finding(found.periods, found.question):
        together = f"All periods together: {found.finding}"
        is_only_overall = found.verdict in FAULTS and not found.faulty_periods
        lead[:1] = [together, over_time] if is_only_overall else [over_time, together]
    if found.segments.width:
        has_fault = found.verdict in FAULTS
        sentences = segments.lead(found.segments, found.searched, has_fault=has_fault)
        if found.segments.height and not has_fault and not over_time:
            lead[:1] = [*sentences, f"All rows together: {found.finding}"]
        else:
            lead[-1:-1] = sentences
    if count_faulty(found.slices) and lead[0] == found.finding and found.verdict not in FAULTS:
        lead[:1] = [_worst_slice(found), f"All rows together: {found.finding}"]
    if stopped := trend.stopped(found.periods, origin.columns):
        lead.insert(0, stopped)
    if asked := found.questions:
        lead.append(asked.finding)
        if best := asked.best_within:
            lead[-1] += f' It is best calibrated for "right" at an error under {best:.3g}.'
        caption = "Calibration (ECE, with its 95% interval) and ranking (AUROC) against each."
        tables += [
            Table("Which question does it answer?", asked.table, caption),
            Table("Confidence given to cases known to be wrong", asked.known_wrong),
        ]
    lead += slices_lead(found.slices)
    if found.needs_calibrator and is_calibrated(found.dataset):
        lead.append(REFIT)
    values = {"value": found.metrics}
    shown, meanings = detectors.headline(found.dataset, HEADLINE), MEANINGS | detectors.MEANINGS
    band = "A calibrated model's rate lies in the band 95% of the time."
    return Page(
        f"{origin.name or 'Audit'}: {count(found.rows, 'row')}, {ASKED[found.question]}",
        lead,
        [
            *trend.blocks(found.periods, found.question),
            *segments.blocks(found.segments, found.question),
            *_plots(found),
            Table("Figures", figures_frame(shown, values, found.intervals, meanings)),
            *tables,
            slices_table(slices_title(origin.columns), found.slices),
            _classes_table(found),
            Table("More figures", figures_frame(OTHERS, values), brief=False),
            Table("Bins", found.bins, band, brief=False),
        ],
        [note for note in found.footnotes(found.notes) if note != stopped],
        _tone(found, is_stale=bool(stopped)),
        _calibrate_command(found.dataset, trend.faulty_since(found.periods), found.mend_by)
        if found.needs_calibrator
        else "",
    )


def _worst_slice(found: AuditResult) -> str:
    worst = found.slices.row(0, named=True)
    fault = trend.fault_in(worst, found.question)
    return f'In the slice "{shorten(worst["slice"])}" the model is {fault}.'


def _tone(found: AuditResult, *, is_stale: bool) -> str | None:
    if found.faulty_periods or (found.fault and found.verdict not in FAULTS):
        return "miscalibrated"
    return None if is_stale and found.verdict == "calibrated" else found.verdict


def _classes_table(found: AuditResult) -> Table:
    """With one score a row, the terminal has it only if a class has a fault."""
    has_tags = found.dataset.origin.columns.multilabel
    brief = found.question == "multiclass" or bool(count_faulty(found.classes))
    return replace(
        slices_table("By tag" if has_tags else "By predicted class", found.classes),
        brief=brief or has_tags,
    )


def _calibrate_command(dataset: Dataset, since: str | None, mend_by: dict[str, str]) -> str:
    """One that is safe to run: it fits the model's own scores, and replaces no file."""
    columns = original_scores(dataset) if is_calibrated(dataset) else dataset.origin.columns
    if columns is None or (since and is_plain_step(columns.every or "")):
        return ""
    if TOP_CLASS in dataset.cautions:  # such a calibrator would not take the model's own scores
        return ""
    starts = [start for start in (since, columns.since) if start]
    since = max(starts, key=lambda start: instant(start, "--since"), default=None)
    columns = replace(columns, since=since, every=None, calibrator=None)
    if not columns.flags(*WINDOW):
        columns = replace(columns, time=None)
    if not dataset.origin.path:
        return f"calibrant.calibrate({', '.join(['...', *(f'{name}=...' for name in mend_by)])})"
    names = itertools.chain(["cal.json"], (f"cal-{n}.json" for n in itertools.count(2)))
    out = next(name for name in names if not Path(name).exists())
    by, search = mend_by.get("by"), mend_by.get("search")
    columns = replace(
        columns, by=by, search=search, bands=columns.bands if by == columns.by else None
    )
    options = replace(columns, id=columns.id if columns.truth else None).as_typed()
    return shlex.join(["calibrant", "calibrate", dataset.origin.path, *options, "--out", out])


def _plots(found: AuditResult) -> list[Plot]:
    predictions, question, within = found.dataset.predictions, found.question, found.dataset.within
    drawn = []
    if predictions.scale != "raw":
        draw = partial(
            reliability.fitted,
            rows=predictions.finest,
            bins=found.bins,
            binning=cast(Audit, found.options).binning,
        )
        drawn.append(Plot("reliability", reliability.caption_for(question, found.bins), draw))
        if is_piled(found.bins):
            caption = "The bins that the ECE is of, on even axes."
            drawn.append(reliability.plot("bins", caption, found.bins, question))
        if question == "positive":
            caption = (
                f"The same scores, read as confidence in the likelier class. {reliability.BELOW}"
            )
            bins = max(2, found.bins.height)
            draw = partial(reliability.of_confidence, predictions=predictions, bins=bins)
            drawn.append(Plot("confidence", caption, draw))
    draw = partial(reliability.corp, steps=found.steps, scale=predictions.scale, question=question)
    drawn.append(Plot("corp", "The best rising fit of outcome on score. It needs no bins.", draw))
    if np.isfinite(found.metrics["aurc"]):
        caption = "How often the predictions are wrong if only the most confident are kept."
        drawn.append(
            Plot("risk", caption, partial(plots.risk_coverage, predictions=predictions.finest))
        )
    if (asked := found.questions) and within and (best := asked.best_within):
        draw = partial(plots.tolerances, curve=asked.tolerances, within=within, best=best)
        drawn.append(Plot("tolerances", "The same scores, as the meaning of right changes.", draw))
    return drawn

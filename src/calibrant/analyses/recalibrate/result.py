"""Whether a new calibrator takes the deployed one's place, and why."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibrant.analyses.audit import NIGHTS
from calibrant.analyses.calibrate.result import BeforeAndAfter, CalibrateResult, gain_in
from calibrant.analyses.reading import FITTED_UNTIL
from calibrant.analyses.recalibrate import TARGET, Recalibrate
from calibrant.analyses.result import hidden
from calibrant.calibrators import Calibrator
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError, count
from calibrant.formats.rescore import is_calibrated
from calibrant.report import reliability
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import HEADLINE, figures_frame
from calibrant.stats import selection
from calibrant.stats.cells import ALPHA
from calibrant.stats.diagnosis import diagnose
from calibrant.stats.figures import METRICS, measure
from calibrant.stats.intervals import UNDEFINED, Interval
from calibrant.stats.verdict import FAULTS
from calibrant.tracking.record import Promotion, Record

CLEAR_AUROC = 0.05


@dataclass(frozen=True, repr=False, kw_only=True)
class RecalibrateResult(BeforeAndAfter):
    """A new calibrator beside the deployed one, on rows later than those that fitted it.

    Attributes:
        promoted: Whether the alias moves to a new version, which logging this result does.
        finding: Why, in words.
        deployed: The version that the alias named before, or None.
        method, calibrator: The new calibrator.
        before, after: Each metric on the later rows, with the deployed one and with the new one.
        gain: How far the log loss falls. `intervals` has its 95% interval.
        fault: Whether the calibrator that is now deployed has a proven fault on the later rows.
        rows, fitted_rows: How many rows tested the new calibrator, and how many fitted it.
    """

    FIGURES = (
        *METRICS,
        *(f"before.{name}" for name in METRICS),
        *("gain.log_loss", "promoted", "method", "fault", "rows"),
    )

    promoted: bool
    finding: str
    deployed: str | None
    method: str
    fault: bool
    rows: int
    fitted_rows: int
    before: dict[str, float]
    after: dict[str, float]
    gain: dict[str, float]
    intervals: dict[str, Interval]
    notes: list[str]
    calibrator: Calibrator = hidden()
    sides: dict[str, Predictions] = hidden()
    options: Recalibrate = hidden()

    def page(self) -> Page:
        draw = partial(reliability.overlay, sides=self.sides, bins=self.options.bins)
        figures = dict(zip(self.sides, (self.before, self.after), strict=True))
        fitted, tested = count(self.fitted_rows, "row"), count(self.rows, "later one")
        return Page(
            f"{self.dataset.origin.name}: fitted on {fitted}, and tested on {tested}",
            [self.finding, *self.dataset.cautions],
            [
                Plot("reliability", "On the later rows.", draw),
                Table("On the later rows", figures_frame(HEADLINE, figures)),
            ],
            self.footnotes(self.notes),
        )

    def record(self, page: Page | None = None) -> Record:
        record, columns = super().record(page), self.dataset.origin.columns
        if not self.promoted:
            record.add_json("calibrator.json", self.calibrator.to_dict())
            return record
        record.add_calibrator("calibrator", self.calibrator, after="")
        target = TARGET.fullmatch(columns.calibrator or "")
        assert target and columns.until
        record.register, tags = target["name"], {FITTED_UNTIL: columns.until}
        if self.deployed is None and self.method == "none":  # it mends nothing, so hides nothing
            tags = {}
        record.promotion = Promotion(target["alias"], self.deployed, self.finding, tags)
        return record


def _gain(old: Predictions, new: Predictions) -> tuple[float, Interval]:
    if old.scale == "raw":
        return np.nan, UNDEFINED
    return gain_in(selection.losses, old, new, refitted=new)


def _first_calibrator(fitted: CalibrateResult, gain: str, helps: bool) -> tuple[Calibrator, str]:
    """One is always deployed, since an alias that names none would stop each audit that uses it."""
    raw = fitted.sides["before"]
    if raw.scale == "raw":
        return fitted.calibrator, f"{fitted.method} makes the raw score a probability."
    if helps:
        return fitted.calibrator, f"{fitted.method} beats the model's own scores {gain}."
    identity = selection.fit("none", raw)
    identity.columns_, identity.format_ = fitted.calibrator.columns_, fitted.calibrator.format_
    identity.written_ = fitted.calibrator.written_
    identity.unused_ = list(fitted.attributes)
    return identity, "no fit beats the model's own scores, so this one changes nothing."


def recalibrate(
    earlier: Dataset, later: Dataset, deployed: Dataset | None, options: Recalibrate
) -> RecalibrateResult:
    if is_calibrated(earlier):
        raise InputError("These scores came from a calibrator. Name the model's own scores.")
    present, target = deployed and deployed.origin.calibrator, earlier.origin.columns.calibrator
    version = deployed.origin.columns.calibrator if deployed else None
    if present:  # so that a served model's answers keep their order
        earlier = earlier.in_class_order(tuple(present.arrange(earlier.score_columns)))
    fitted = options.fitting.run(earlier, later)
    calibrator, raw, new = fitted.calibrator, fitted.sides["before"], fitted.sides["after"]
    old = selection.applied(present, raw, fitted.attributes) if present else raw
    gain, (low, high) = _gain(old, new)
    by_how_much = f"on the later rows, by {gain:.2g} in log loss ({low:.2g} to {high:.2g})"
    before = measure(old, options.bins).metrics
    ranks = before["auroc"], measure(new, only=["auroc"]).metrics["auroc"]
    reverses = old.scale != "raw" and ranks[0] < 0.5 - CLEAR_AUROC < 0.5 + CLEAR_AUROC < ranks[1]
    if reverses:
        promoted = False
        finding = (
            f"Not promoted. The scores rank the later rows backwards (AUROC {ranks[0]:.2f}), and a "
            "new calibrator would reverse them. Check the labels, and which class is positive."
        )
    elif not present:
        calibrator, why = _first_calibrator(fitted, by_how_much, low > 0)
        new, promoted = selection.applied(calibrator, raw, fitted.attributes), True
        gain, (low, high) = _gain(old, new)
        finding = f"Promoted. {target} named no calibrator, and gets its first: {why}"
    # The interval alone would be fooled on one night in 40, so the old one must be shown wrong too.
    elif promoted := bool(low > 0 and diagnose(old, share=1 / NIGHTS).p_value < ALPHA):
        finding = (
            f"Promoted. A new {calibrator.method} calibrator beats {version} {by_how_much}. "
            f"{target} now names the new one, and the old version stays."
        )
    else:
        doubt = "too little proof for a job that is repeated" if low > 0 else "no proof of a gain"
        finding = (
            f"Not promoted. A new {calibrator.method} calibrator gains {gain:.2g} in log loss on "
            f"the later rows ({low:.2g} to {high:.2g}), which is {doubt}. "
            f"{target} still names {version}."
        )
    fault = diagnose(new if promoted else old, share=1 / NIGHTS).verdict in FAULTS
    if fault and not reverses:
        finding += (
            " The one that is deployed has a fault on the later rows. If the data changed "
            "within the window, fit on the rows since that change."
        )
    windows = [
        f"{use}: {note}" for use, rows in (("Fit", earlier), ("Test", later)) for note in rows.notes
    ]
    return RecalibrateResult(
        promoted=promoted,
        finding=finding,
        deployed=version,
        method=calibrator.method,
        fault=fault,
        rows=raw.cases,
        fitted_rows=fitted.rows,
        before=before,
        after=measure(new, options.bins).metrics,
        gain={"log_loss": gain},
        intervals={"log_loss": (low, high)},
        notes=[*fitted.dataset.cautions, *windows, *(f"Test: {c}" for c in later.cautions)],
        calibrator=calibrator,
        sides={"deployed" if present else "uncalibrated": old, "new": new},
        dataset=fitted.dataset,
        tally=fitted.tally,
        options=options,
    )

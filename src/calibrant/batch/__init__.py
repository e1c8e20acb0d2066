"""Many datasets at once. This holds the options, and loads without NumPy."""

import re
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

from calibrant.analyses.audit import Audit
from calibrant.analyses.base import Analysis, bins_option, column_option, seed_option
from calibrant.analyses.calibrate import Calibrate, method_option
from calibrant.data.columns import ScoreColumns
from calibrant.data.options import option, option_of
from calibrant.errors import InputError, listing, shorten, suggest
from calibrant.numerics.scales import Binning

if TYPE_CHECKING:
    from calibrant.batch.result import BatchResult

MODEL, SEED = "model", "seed"
CALIBRATED = "calibrated/"
RANKS = {"brier": False, "log_loss": False, "ece": False, "auroc": True, "accuracy": True}
"""The figures that models can be ranked by, and whether higher is better."""


def check_rank(rank: str) -> str:
    if rank not in (known := [*RANKS, *(CALIBRATED + name for name in RANKS)]):
        raise InputError(
            f'Models cannot be ranked by "{shorten(rank)}".{suggest(rank, known)} '
            f"Use one of {listing(RANKS)}, alone or after {CALIBRATED}."
        )
    return rank


@dataclass(frozen=True, kw_only=True)
class Evaluate(Analysis):
    """Audit many files of predictions, rank the models, and log it all to MLflow.

    Braces in the pattern name fields, as in 'preds/{model}/{seed}/{split}.parquet'. {model} is what
    is compared, {seed} is a repeat of its training, and any other field is a condition. --truth,
    --calibrator and a .npy --label may use the fields too.
    """

    kind = "evaluate"
    common = ("fit", "rank")
    inputs = ("pattern",)
    always_tracked = True

    fit: str | None = option(
        None,
        "Fit each model and seed's calibrator on its file with this field, as in split=val, "
        "and score it on the others.",
    )
    rank: str = option(
        "brier", f"What to rank by: {listing(RANKS)} or, with --fit, {CALIBRATED}brier and so on."
    )
    method: str = method_option()
    by: str | None = column_option("by")
    bins: int = bins_option()
    binning: Binning = option_of(Audit, "binning")
    tolerance: float | None = option_of(Audit, "tolerance")
    repeats: int | None = option_of(Audit, "repeats")
    seed: int = seed_option()

    @property
    def audit(self) -> Audit:
        shared = {entry.name for entry in fields(Audit)}
        return Audit(**{name: value for name, value in vars(self).items() if name in shared})

    @property
    def fit_on(self) -> tuple[str, str] | None:
        """The field that marks a file to fit on, and its value there."""
        if self.fit is None:
            return None
        if not (found := re.fullmatch(r"\s*(\w+)\s*=\s*(.*\S)\s*", self.fit)):
            raise InputError(
                f'--fit takes FIELD=VALUE, as in split=val, not "{shorten(self.fit)}".'
            )
        return found[1], found[2]

    def on_schedule(self) -> Evaluate:
        return replace(self, repeats=self.audit.on_schedule().repeats)

    def check(self, shared: ScoreColumns) -> None:
        check_rank(self.rank)
        if self.fit_on:
            Calibrate(method=self.method).check(shared)
        elif self.rank.startswith(CALIBRATED) or self.method != "auto":
            asked = "--method" if self.method != "auto" else f"--rank {self.rank}"
            raise InputError(f"{asked} needs --fit, as in --fit split=val.")
        if (
            shared.scale == "raw"
            and self.rank in ("brier", "log_loss", "ece")
            and not shared.calibrator
        ):
            raise InputError(
                f"A raw score has no {self.rank} to rank by. "
                f"Pass --rank auroc, or --fit with --rank {CALIBRATED}{self.rank}."
            )

    def gate_names(self) -> list[str]:
        names = super().gate_names()
        return [name for name in names if self.fit or not name.startswith("calibrated.")]

    def changing(self) -> list[str]:
        from calibrant.report.tables import HEADLINE

        return [name for name in self.gate_names() if name.rpartition(".")[2] in HEADLINE]

    def result_type(self) -> type[BatchResult]:
        from calibrant.batch.result import BatchResult

        return BatchResult

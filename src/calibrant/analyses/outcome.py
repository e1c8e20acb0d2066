"""A result after its gates, as the CLI and the flows end with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from calibrant.analyses import gates
from calibrant.analyses.changes import Baseline, since
from calibrant.analyses.gates import CHANGE, MOST_REASONS, Gate
from calibrant.analyses.result import Result
from calibrant.errors import CalibrantError
from calibrant.report.page import Page, Table
from calibrant.tracking.record import Record
from calibrant.tracking.tags import BASELINE_TAG, GATE_TAG

SHOWN_CHANGES = ("ece", "auroc", "brier", "good_rate", "coverage", "factor", "threshold", "kept")
NO_BASELINE = "There is no baseline to compare with, so the gates on a change were skipped."


@dataclass(frozen=True)
class Outcome:
    result: Result
    tripped: Sequence[str] = ()
    """Why each gate tripped."""
    failures: Sequence[str] = ()
    """Why each part of the work failed."""
    changes: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Each metric's value in the baseline, and now."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Where it was logged: `run_id`, `tracking_uri`, `report`, any model, and any `baseline`."""
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls, result: Result, conditions: Sequence[Gate], baseline: Baseline | None = None
    ) -> Self:
        """With no baseline, gates on a change are skipped."""
        on_change = [gate for gate in conditions if gate.name.startswith(CHANGE)]
        tripped = result.tripped([gate for gate in conditions if gate not in on_change])
        if baseline is None:
            return cls(result, tripped, result.failures, notes=[NO_BASELINE] if on_change else [])
        changes, on_changes, notes = since(baseline, result, on_change)
        where = {"baseline": baseline.run_id}
        return cls(result, tripped + on_changes, result.failures, changes, where, notes)

    @property
    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        document = {**self.where, **self.result.to_dict()}
        if self.notes:
            document["notes"] = [*document.get("notes", []), *self.notes]
        return document

    def page(self, *, with_reasons: bool = True) -> Page:
        page = self.result.page()
        shown = [
            {"figure": name, "baseline": last, "now": float(now), "change": now - last}
            for name, (last, now) in self.changes.items()
            if name.rpartition("/")[2] in SHOWN_CHANGES
        ]
        lead = list(page.lead)
        if model := self.where.get("registered") or self.where.get("model_uri"):
            lead.append(f"In MLflow it is {model}.")
        if with_reasons:
            lead += self.failures[:MOST_REASONS]
            lead += [f"Gate tripped: {reason}." for reason in self.tripped[:MOST_REASONS]]
        changes = Table(f"Since run {self.where.get('baseline', '')[:8]}", pl.DataFrame(shown))
        return replace(page, lead=[*lead, *self.notes], blocks=[*page.blocks, changes])

    def record(self) -> Record:
        record = self.result.record(self.page())
        record.metrics |= {f"change/{key}": now - last for key, (last, now) in self.changes.items()}
        if self.tripped:
            record.tags[GATE_TAG] = "; ".join(self.tripped)
        if baseline := self.where.get("baseline"):
            record.tags[BASELINE_TAG] = baseline
        return record

    def enforce(self, *, with_gates: bool = True) -> None:
        """Raise if some work failed or a gate tripped. The error carries this as `outcome`."""
        try:
            if self.failures:
                reasons = list(self.failures[:MOST_REASONS])
                if more := len(self.failures) - len(reasons):
                    reasons.append(f"and {more:,} more.")
                reasons += [f"Gate tripped: {why}." for why in self.tripped[:MOST_REASONS]]
                raise CalibrantError("\n".join(reasons))
            if with_gates:
                gates.enforce(self.tripped)
        except CalibrantError as error:
            error.outcome = self
            raise

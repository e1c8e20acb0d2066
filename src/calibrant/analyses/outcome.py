"""A result after its gates, as the CLI and the flows end with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from calibrant.analyses import gates
from calibrant.analyses.gates import CHANGE, Gate
from calibrant.analyses.result import Result, is_number
from calibrant.errors import CalibrantError
from calibrant.report.page import Page, Table
from calibrant.tracking.record import Record

SHOWN_CHANGES = ("ece", "auroc", "brier", "good_rate", "coverage", "factor", "threshold", "kept")
MOST_REASONS = 20


@dataclass(frozen=True)
class Outcome:
    result: Result
    tripped: Sequence[str] = ()
    """Why each gate tripped."""
    failures: Sequence[str] = ()
    """Why each part of the work failed."""
    changes: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Each metric's value in the schedule's last run, and now."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Where it was logged: `run_id`, `tracking_uri`, `report`, and any model."""

    @classmethod
    def of(
        cls, result: Result, conditions: Sequence[Gate], last: Mapping[str, float] | None = None
    ) -> Self:
        """`last` holds the last run's metrics. With no last run, gates on a change are skipped."""
        if last is None:
            conditions = [gate for gate in conditions if not gate.name.startswith(CHANGE)]
        tripped, changes = [], {}
        for point, figures in result.figures_by_point().items():
            readable: dict[str, Any] = dict(figures)
            for name, now in readable.copy().items():
                key = result.metric_name(name, point)
                if last and key in last and is_number(now):
                    changes[key] = (last[key], now)
                    readable[CHANGE + name] = now - last[key]
            reasons = gates.tripped(conditions, readable)
            tripped += [f"{reason} at {point}" if point else reason for reason in reasons]
        return cls(result, tripped, result.failures, changes)

    @property
    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {**self.where, **self.result.to_dict()}

    def page(self, *, with_reasons: bool = True) -> Page:
        page = self.result.page()
        shown = [
            {"figure": name, "last run": last, "now": float(now), "change": now - last}
            for name, (last, now) in self.changes.items()
            if name.rpartition("/")[2] in SHOWN_CHANGES
        ]
        lead = list(page.lead)
        if model := self.where.get("registered") or self.where.get("model_uri"):
            lead.append(f"In MLflow it is {model}.")
        if with_reasons:
            lead += self.failures[:MOST_REASONS]
            lead += [f"Gate tripped: {reason}." for reason in self.tripped[:MOST_REASONS]]
        changes = Table("Since the last run", pl.DataFrame(shown))
        return replace(page, lead=lead, blocks=[*page.blocks, changes])

    def record(self) -> Record:
        record = self.result.record(self.page())
        record.metrics |= {f"change/{key}": now - last for key, (last, now) in self.changes.items()}
        if self.tripped:
            record.tags["calibrant.gate"] = "; ".join(self.tripped)
        return record

    def enforce(self, *, with_gates: bool = True) -> None:
        """Raise if some work failed or a gate tripped. The error carries this as `outcome`."""
        try:
            if self.failures:
                reasons = list(self.failures[:MOST_REASONS])
                if more := len(self.failures) - len(reasons):
                    reasons.append(f"and {more:,} more.")
                raise CalibrantError("\n".join(reasons))
            if with_gates:
                gates.enforce(self.tripped)
        except CalibrantError as error:
            error.outcome = self
            raise

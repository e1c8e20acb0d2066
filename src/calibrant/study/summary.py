"""Summing networks up over their seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from calibrant.conf.loader import Point
from calibrant.conf.schema import STUDY_FIGURES, Study
from calibrant.core.files import plain
from calibrant.report.page import Page, Plot
from calibrant.report.study_pages import majority, study_page, sweep_page
from calibrant.study.network import Evaluated

UNDEFINED = (
    "A figure is null where it does not apply or is undefined: no image of that kind, no full bin "
    "on that side of 0.5, or a calibrator with no best fit. Each run's audit.json gives reasons."
)


@dataclass
class Results:
    """Gathers the networks' figures as they come, and keeps only one seed's plots."""

    study: Study
    points: Sequence[Point]
    failures: dict[str, list[str]] = field(default_factory=dict)
    """The reasons, by point."""
    _rows: list[dict[str, Any]] = field(default_factory=list)
    _probes: list[dict[str, Any]] = field(default_factory=list)
    _pictures: dict[str, list[Plot]] = field(default_factory=dict)

    @property
    def is_sweep(self) -> bool:
        return bool(self.study.sweep or self.study.points)

    def add(self, network: Evaluated) -> None:
        self._rows.append(network.row)
        self._probes += network.probes
        variant, seed = network.row["variant"], network.row["seed"]
        if not self.is_sweep and seed == self.study.seeds[0]:
            self._pictures[f"{variant}, seed {seed}"] = [
                replace(p, name=f"{variant}_{p.name}") for p in network.plots
            ]

    def fail(self, point: Point, reason: str) -> None:
        self.failures.setdefault(point.label, []).append(reason)

    def reasons(self) -> list[str]:
        return [
            f"{f'At {label}, ' * self.is_sweep}{reason}"
            for label, found in self.failures.items()
            for reason in found
        ]

    @property
    def networks(self) -> pl.DataFrame:
        return pl.DataFrame(self._rows, infer_schema_length=None).fill_nan(None)

    @cached_property
    def _by_point(self) -> list[dict[str, Any]]:
        """For each point and variant: the verdict, the means, and their SDs under `spread`."""
        variants: dict[str, dict[str, Any]] = {point.label: {} for point in self.points}
        parts = self.networks.partition_by("point", "variant", as_dict=True) if self._rows else {}
        for (label, variant), part in parts.items():
            # NumPy sums in one fixed order, so a rerun gives the same last digits.
            values = {c.name: c.drop_nulls().to_numpy() for c in part if c.dtype.is_float()}
            words = {name: majority(part[name].to_list()) for name in ("verdict", "behaves_like")}
            means = {name: v.mean() if len(v) else np.nan for name, v in values.items()}
            spread = {name: v.std(ddof=1) if len(v) > 1 else np.nan for name, v in values.items()}
            variants[label][variant] = words | means | {"spread": spread}
        return [
            plain(
                {
                    "overrides": p.overrides,
                    "variants": variants[p.label],
                    "failures": self.failures.get(p.label, []),
                }
            )
            for p in self.points
        ]

    def document(self) -> dict[str, Any]:
        points = self._by_point
        shown = (
            {"points": points}
            if self.is_sweep
            else {"variants": points[0]["variants"], "points": points}
        )
        return shown | {
            "notes": self.reasons()
            + [UNDEFINED] * any(self.networks.null_count().row(0) if self._rows else ())
        }

    def gated(self) -> dict[str, dict[str, Any]]:
        """The main figures as `variant.name`, for each point. A plain study's point has no name."""
        return {
            point.label * self.is_sweep: {
                f"{variant}.{name}": found[name]
                for variant, found in entry["variants"].items()
                for name in (*STUDY_FIGURES, "verdict")
            }
            for point, entry in zip(self.points, self._by_point, strict=True)
        }

    def page(self) -> Page:
        name, probes = self.study.name, pl.DataFrame(self._probes)
        if not self._rows:
            return Page(f"Study {name}", ["No network finished."])
        if self.is_sweep:
            return sweep_page(
                name, self.networks, probes, [] if self.study.points else list(self.study.sweep)
            )
        return study_page(name, self.networks, probes, self._pictures, self.study.eval.good_within)

"""The plots that are not of reliability. Each draws on the axes that it is given."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from calibrant.data.predictions import Predictions
from calibrant.metrics.ranking import risk_curve
from calibrant.report.canvas import BLUE, GREY, ORANGE, PALE, label, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def risk_coverage(ax: Axes, predictions: Predictions) -> None:
    coverage, risk = risk_curve(predictions)
    shown = np.unique(np.linspace(len(risk) // 200, len(risk) - 1, 400).astype(int))
    ax.plot(coverage[shown], risk[shown], color=BLUE, marker="o" if len(shown) < 20 else "")
    ax.set(xlim=(0, 1.02), ylim=(0, None))
    label(
        ax,
        "Risk against coverage",
        "Share kept, most confident first",
        "Share wrong among those kept",
    )


def tolerances(ax: Axes, curve: pl.DataFrame, within: float, best: float) -> None:
    ax.plot(curve["within"].to_numpy(), curve["ece"].to_numpy(), color=BLUE)
    ax.axvline(within, color=GREY, ls="--", lw=1, label=f"Asked for: {within:.3g}")
    ax.axvline(best, color=ORANGE, lw=1, label=f"Best calibrated: {best:.3g}")
    ax.set_xscale("log", base=2)
    ticks = within * 2.0 ** np.arange(-3, 4)
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.set_ylim(0, None)
    label(ax, "Calibration at other tolerances", "Right means an error under", "ECE")
    legend(ax, "best")


def coverage(ax: Axes, curve: pl.DataFrame, level: float, observed: float) -> None:
    gaussian = "level" in curve.columns
    x = curve["level" if gaussian else "factor"].to_numpy()
    if gaussian:
        ax.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--", label="Honest")
    else:
        ax.axhline(level, color=GREY, lw=1, ls="--", label="Claimed")
        ax.set_xscale("log", base=2)
        ax.set_xticks(x[::4], [f"{tick:g}" for tick in x[::4]])
    ax.plot(x, curve["coverage"].to_numpy(), color=BLUE, label="Observed")
    ax.plot([level if gaussian else 1], [observed], "o", color=ORANGE, label="As audited")
    ax.set_ylim(0, 1.02)
    label(
        ax,
        "Coverage of the intervals",
        "Claimed level" if gaussian else "Factor on each width",
        "Share that hold the truth",
    )
    legend(ax, "best")


def cutoffs(
    ax: Axes, curve: pl.DataFrame, axes: tuple[str, str], target: float | None, reached: float
) -> None:
    """`axes` name two of the curve's columns, and `reached` is the cutoff's place on the first."""
    across, up = (curve[name].to_numpy() for name in axes)
    if reached:
        ax.axvspan(0, reached, color=PALE)
    ax.plot(across, up, color=BLUE, label="Observed")
    if target:
        ax.axhline(target, color=ORANGE, lw=1, label="Asked for")
    is_share, name = axes[0] == "kept", axes[1].capitalize()
    ax.set_xlim(0, 1 if is_share else min(across.max(), 3 * reached + 2))
    kept = "Share of predictions kept" if is_share else "Classes in a set, on average"
    label(ax, f"{name} as the cutoff falls", kept, name)
    legend(ax, "lower right" if axes[1] == "recall" else "upper right")

"""The audit's plots. Each draws on the axes that it is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.data.columns import Question
from calibrant.data.predictions import Predictions
from calibrant.metrics.ranking import risk_curve
from calibrant.numerics.arrays import as_probability
from calibrant.numerics.isotonic import Steps
from calibrant.numerics.scales import Scale
from calibrant.report.canvas import BLUE, COLOURS, GREY, ORANGE, PALE, label, legend, paint
from calibrant.report.page import Plot
from calibrant.stats.reliability import as_confidence
from calibrant.stats.reliability import reliability as reliability_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

S_SHAPE = (
    "Against the positive-class probability, overconfidence is an S that crosses the diagonal."
)
BELOW = "Against confidence in the prediction, overconfidence lies below the diagonal."
TICKS = np.arange(6) / 5
STRIP = 0.17  # the height of the histogram under a reliability plot


def _unit_square(
    ax: Axes, question: Question, kind: str, subject: str = "", strip: float = 0
) -> None:
    ax.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02 - strip, 1.02), xticks=TICKS, yticks=TICKS)
    positive = question == "positive"
    axis = "Positive-class probability" if positive else "Confidence in the prediction"
    label(
        ax,
        f"{kind}: {subject or axis.lower()}",
        axis,
        "Share positive" if positive else "Share right",
    )


@dataclass(frozen=True)
class _Frame:
    """All of a reliability plot that does not depend on the scores."""

    question: Question
    subject: str
    has_few_bins: bool
    legend_place: str

    @property
    def styles(self) -> dict[str, dict[str, Any]]:
        few = self.has_few_bins
        return {
            "Scores": {"color": GREY, "alpha": 0.55},
            "95% if calibrated": {"color": "#a9c6e4", "lw": 8 if few else 2},
            "Observed": {"color": ORANGE, "marker": "o", "ms": 5 if few else 2, "lw": 1.4},
        }

    def __call__(self, ax: Axes) -> None:
        from matplotlib.lines import Line2D
        from matplotlib.patches import Patch

        _unit_square(ax, self.question, "Reliability", self.subject, STRIP + 0.03)
        line = partial(Line2D, [], [], solid_capstyle="butt")
        kinds: Any = zip((Patch, line, line), self.styles.items(), strict=True)
        legend(ax, self.legend_place, [kind(label=name, **style) for kind, (name, style) in kinds])


def _bins(ax: Axes, bins: pl.DataFrame, frame: _Frame) -> None:
    histogram, band, line = frame.styles.values()
    floor = -0.02 - STRIP - 0.03
    edges = np.append(bins["low"].to_numpy(), 1)
    heights = STRIP * bins["share"].to_numpy() / bins["share"].to_numpy().max()
    ax.stairs(floor + heights, edges, baseline=floor, fill=True, **histogram)
    used = bins.drop_nulls("observed")
    claimed = used["mean_score"].to_numpy()
    ax.vlines(
        claimed, used["band_low"].to_numpy() - 0.003, used["band_high"].to_numpy() + 0.003, **band
    )
    ax.plot(claimed, used["observed"].to_numpy(), **line)


def reliability(
    name: str,
    caption: str,
    bins: pl.DataFrame,
    question: Question,
    subject: str = "",
    size: tuple[float, float] = (5.0, 4.6),
) -> Plot:
    """Observed against claimed, over the band of a calibrated model and a histogram of scores."""
    crowded = ((bins["mean_score"] < 0.5) & (bins["observed"] > 0.75)).any()
    place = "center right" if crowded else "upper left"
    frame = _Frame(question, subject, bins.height <= 30, place)
    return Plot(name, caption, partial(_bins, bins=bins, frame=frame), size, frame)


def reliability_of_confidence(ax: Axes, predictions: Predictions, bins: int) -> None:
    """A positive-class probability, read as confidence in the likelier class."""
    paint(
        reliability("", "", reliability_table(as_confidence(predictions), bins)[0], "correct"), ax
    )


def curves(
    ax: Axes, tables: Mapping[str, pl.DataFrame], question: Question, subject: str = ""
) -> None:
    """Several tables of bins, by name."""
    _unit_square(ax, question, "Reliability", subject)
    lines = []
    for (name, table), colour in zip(tables.items(), cycle(COLOURS)):
        used = table.drop_nulls("observed")
        x, y = used["mean_score"].to_numpy(), used["observed"].to_numpy()
        lines += ax.plot(x, y, color=colour, lw=1.4, marker="o", ms=3, label=name)
        ax.scatter(x, y, 250 * used["share"].to_numpy(), color=colour, alpha=0.35, lw=0)
    legend(ax, handles=lines)


def overlay(ax: Axes, sides: Mapping[str, Predictions], bins: int) -> None:
    tables = {
        n: reliability_table(side, bins)[0] for n, side in sides.items() if side.scale != "raw"
    }
    curves(ax, tables, next(iter(sides.values())).question)


def corp(ax: Axes, steps: Steps, scale: Scale, question: Question) -> None:
    scores = np.stack([steps.low, steps.high], 1).ravel()
    if scale == "raw":
        label(
            ax,
            "CORP curve: raw score",
            "Raw score",
            "Share positive" if question == "positive" else "Share right",
        )
        ax.set_ylim(-0.02, 1.02)
    else:
        _unit_square(ax, question, "CORP curve")
        scores = as_probability(scores, scale)
    ax.plot(
        scores,
        np.repeat(steps.rate, 2),
        color=BLUE,
        lw=1.6,
        marker="o" if len(steps.rate) < 4 else "",
    )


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

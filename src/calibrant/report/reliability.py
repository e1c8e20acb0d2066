"""Plots of the observed rate against the score."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from calibrant.data.columns import Question
from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, as_probability, logit, sigmoid
from calibrant.numerics.isotonic import Steps
from calibrant.numerics.scales import Binning, Scale
from calibrant.report.canvas import BLUE, COLOURS, GREY, ORANGE, label, legend, paint
from calibrant.report.page import Plot
from calibrant.stats import reliability as stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

S_SHAPE = (
    "Against the positive-class probability, overconfidence is an S that crosses the diagonal."
)
BELOW = "Against confidence in the prediction, overconfidence lies below the diagonal."
STRETCHED = "Most scores are near 0 or 1, so the axes are in log-odds, which spreads them out."
TICKS = np.arange(6) / 5
STRIP = 0.17  # the height of the histogram under a reliability plot
SIZE = (5.0, 4.6)
_SMALL = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1)
ODDS_TICKS = np.array([*_SMALL, 0.5, *(1 - small for small in reversed(_SMALL))])


@dataclass(frozen=True)
class Square:
    """What both axes span. From 0 to 1 they are even, and otherwise in log-odds."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def around(cls, tables: Iterable[pl.DataFrame]) -> Self:
        """The one that suits these tables of bins."""
        tables = list(tables)
        return cls.in_odds(tables) if any(map(stats.is_piled, tables)) else cls()

    @classmethod
    def in_odds(cls, tables: Iterable[pl.DataFrame]) -> Self:
        """The least that holds all their points, but for exact zeros and ones."""
        values = np.concatenate([t["mean_score", "observed"].to_numpy().ravel() for t in tables])
        values = values[(values > 0) & (values < 1)]
        values = values if len(values) else ODDS_TICKS
        first = np.searchsorted(ODDS_TICKS, values.min()) - 1
        last = np.searchsorted(ODDS_TICKS, values.max(), side="right")
        first = min(max(first, 0), len(ODDS_TICKS) - 2)
        return cls(ODDS_TICKS[first], ODDS_TICKS[max(first + 1, min(last, len(ODDS_TICKS) - 1))])

    @property
    def is_even(self) -> bool:
        return self.low == 0

    def share(self, values: Array) -> Array:
        """How far along an axis these lie."""
        if self.is_even:
            return values
        low, high = logit(np.array([self.low, self.high]))
        return (logit(self.held(values)) - low) / (high - low)

    def at(self, shares: Any) -> Array:
        """The values that lie so far along an axis."""
        if self.is_even:
            return np.asarray(shares)
        low, high = logit(np.array([self.low, self.high]))
        return sigmoid(low + np.atleast_1d(shares) * (high - low))

    def held(self, values: Any) -> Array:
        return np.clip(np.asarray(values), self.low, self.high)

    def draw(
        self, ax: Axes, question: Question, kind: str, subject: str = "", strip: float = 0
    ) -> None:
        across = up = TICKS
        if not self.is_even:
            ax.set(xscale="logit", yscale="logit")
            ax.minorticks_off()
            ax.tick_params(labelsize=8)
            up = np.unique(self.held(ODDS_TICKS))
            across = up[np.isin(up, ODDS_TICKS[::2])] if len(up) > 6 else up
        ax.plot([self.low, self.high], [self.low, self.high], color=GREY, lw=1, ls="--")
        for axis, ticks in ((ax.xaxis, across), (ax.yaxis, up)):
            axis.set_ticks(ticks, [np.format_float_positional(t, 6, trim="-") for t in ticks])
        ax.set(xlim=self.at([-0.02, 1.02]), ylim=self.at([-0.02 - strip, 1.02]))
        score = "Confidence in the prediction"
        if question == "positive":
            score = "Positive-class probability"
        scale = "" if self.is_even else " (log-odds scale)"
        label(ax, f"{kind}: {subject or score.lower()}", score + scale, _rate(question))
        if not self.is_even:  # its ticks are long
            ax.yaxis.set_label_coords(-0.145, 0.5)

    def line(self, ax: Axes, bins: pl.DataFrame, **style: Any) -> Any:
        """The observed rate of each bin that has any rows."""
        used = bins.drop_nulls("observed")
        x, rate = self.held(used["mean_score"]), used["observed"].to_numpy()
        for is_beyond, marker in ((rate < self.low, "v"), (rate > self.high, "^")):
            if is_beyond.any():
                ax.plot(x[is_beyond], self.held(rate[is_beyond]), marker, ms=9, c=style["color"])
                note = "Triangles are off the scale"
                ax.text(0.99, 0.18, note, transform=ax.transAxes, ha="right", size=8, color=GREY)
        return ax.plot(x, self.held(rate), **style)[0]


EVEN = Square()


def _rate(question: Question) -> str:
    return "Share positive" if question == "positive" else "Share right"


def caption_for(question: Question, bins: pl.DataFrame) -> str:
    if not stats.is_piled(bins):
        return S_SHAPE if question == "positive" else BELOW
    return f"Points below the diagonal are scores that are too high. {STRETCHED}"


@dataclass(frozen=True)
class _Frame:
    """All of a reliability plot that does not depend on the scores."""

    square: Square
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

        self.square.draw(ax, self.question, "Reliability", self.subject, STRIP + 0.03)
        line = partial(Line2D, [], [], solid_capstyle="butt")
        kinds: Any = zip((Patch, line, line), self.styles.items(), strict=True)
        legend(ax, self.legend_place, [kind(label=name, **style) for kind, (name, style) in kinds])


def _bins(ax: Axes, bins: pl.DataFrame, frame: _Frame) -> None:
    (histogram, band, line), square = frame.styles.values(), frame.square
    floor = -0.02 - STRIP - 0.03
    edges = square.held(np.append(bins["low"].to_numpy(), 1))
    density = bins["share"].to_numpy() / np.diff(square.share(edges)).clip(0.004)
    tops = square.at(floor + STRIP * density / density.max())
    ax.stairs(tops, edges, baseline=square.at([floor])[0], fill=True, **histogram)
    used = bins.drop_nulls("observed")
    low, high = (square.share(used[end].to_numpy()) for end in ("band_low", "band_high"))
    claimed = square.held(used["mean_score"])
    ax.vlines(claimed, square.at(low - 0.003), square.at(high + 0.003), **band)
    square.line(ax, bins, **line)


def plot(
    name: str,
    caption: str,
    bins: pl.DataFrame,
    question: Question,
    subject: str = "",
    size: tuple[float, float] = SIZE,
    square: Square = EVEN,
) -> Plot:
    """Observed against claimed, over the band of a calibrated model and a histogram of scores."""
    across, up = (square.share(bins[column].to_numpy()) for column in ("mean_score", "observed"))
    place = "center right" if ((across < 0.5) & (up > 0.75)).any() else "upper left"
    frame = _Frame(square, question, subject, bins.height <= 30, place)
    return Plot(name, caption, partial(_bins, bins=bins, frame=frame), size, frame)


def to_show(rows: Predictions, bins: pl.DataFrame, binning: Binning = "width") -> pl.DataFrame:
    """`bins`, unless nearly all the rows are in one or two of them."""
    is_lumped = binning == "width" and stats.is_piled(bins)
    return stats.by_odds(rows, bins.height) if is_lumped else bins


def fitted(ax: Axes, rows: Predictions, bins: pl.DataFrame, binning: Binning = "width") -> None:
    """`plot`, with the bins and the axes that suit these rows."""
    shown = to_show(rows, bins, binning)
    square = Square.in_odds([shown]) if stats.is_piled(bins) else EVEN
    paint(plot("", "", shown, rows.question, square=square), ax)


def of_confidence(ax: Axes, predictions: Predictions, bins: int) -> None:
    """A positive-class probability, read as confidence in the likelier class."""
    rows = stats.as_confidence(predictions)
    fitted(ax, rows, stats.reliability(rows, bins)[0])


def curves(
    ax: Axes,
    tables: Mapping[str, pl.DataFrame],
    question: Question,
    subject: str = "",
    square: Square | None = None,
) -> None:
    """Several tables of bins, by name."""
    square, lines = square or Square.around(tables.values()), []
    square.draw(ax, question, "Reliability", subject)
    for (name, table), colour in zip(tables.items(), cycle(COLOURS)):
        lines.append(square.line(ax, table, color=colour, lw=1.4, marker="o", ms=3, label=name))
        areas = 250 * table.drop_nulls("observed")["share"].to_numpy()
        x, y = lines[-1].get_data()
        ax.scatter(x, y, areas, color=colour, alpha=0.35, lw=0)
    legend(ax, handles=lines)


def overlay(ax: Axes, sides: Mapping[str, Predictions], bins: int) -> None:
    sides = {name: side for name, side in sides.items() if side.scale != "raw"}
    tables = {name: stats.reliability(side, bins)[0] for name, side in sides.items()}
    square = EVEN
    if any(map(stats.is_piled, tables.values())):
        tables = {name: stats.by_odds(side, bins) for name, side in sides.items()}
        square = Square.in_odds(tables.values())
    curves(ax, tables, next(iter(sides.values())).question, square=square)


def corp(ax: Axes, steps: Steps, scale: Scale, question: Question) -> None:
    scores, rates = np.stack([steps.low, steps.high], 1).ravel(), np.repeat(steps.rate, 2)
    if scale == "raw":
        label(ax, "CORP curve: raw score", "Raw score", _rate(question))
        ax.set_ylim(-0.02, 1.02)
    else:
        scores, shares = as_probability(scores, scale), np.repeat(steps.weight, 2)
        ends = {"mean_score": scores, "observed": rates, "share": shares / shares.sum()}
        square = Square.around([pl.DataFrame(ends)])
        square.draw(ax, question, "CORP curve")
        scores, rates = square.held(scores), square.held(rates)
    ax.plot(scores, rates, color=BLUE, lw=1.6, marker="o" if len(steps.rate) < 4 else "")

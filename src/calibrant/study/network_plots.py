"""The plots of one network. What all networks have in common is a backdrop, and drawn once."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.analyses.audit.scores import AuditResult
from calibrant.numerics.arrays import Array
from calibrant.report import reliability
from calibrant.report.canvas import BLUE, GREY, ORANGE, label, legend
from calibrant.report.page import Plot
from calibrant.report.reliability import BELOW, TICKS
from calibrant.study.training.items import Images, Items

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (3.4, 3.6)
EXAMPLES, ACROSS = 8, 4
MOST_DOTS = 2_000


def _title(ax: Axes, text: str) -> None:
    """Not the axes' own title, which belongs to the backdrop."""
    ax.text(0, 1.03, text, transform=ax.transAxes, fontsize=11, parse_math=False)


def _kinds(visible: Array) -> tuple[tuple[Array, str, str], ...]:
    return (visible, "Visible", BLUE), (~visible, "Removed", ORANGE)


def _visibility_frame(ax: Axes) -> None:
    ax.set(xlim=(-0.03, 1.03), ylim=(0, 1.02), xticks=TICKS, yticks=TICKS)
    label(ax, "", "Confidence", "Share of those targets")


def _by_visibility(ax: Axes, confidence: Array, visible: Array, subject: str) -> None:
    edges = np.linspace(0, 1, 26)
    for place, (rows, name, colour) in enumerate(_kinds(visible)):
        if rows.any():
            share = np.histogram(confidence[rows], edges)[0] / rows.sum()
            ax.stairs(share, edges, fill=True, alpha=0.55, color=colour)
            mean = f"{name}: mean {confidence[rows].mean():.2f}"
            ax.text(0.5, 0.95 - 0.07 * place, mean, color=colour, ha="center", fontsize=9)
    _title(ax, f"By visibility: {subject}")


@dataclass(frozen=True)
class _ErrorFrame:
    within: float
    reach: int
    """The axis ends at this number squared, times `within`."""

    def __call__(self, ax: Axes) -> None:
        for _, name, colour in _kinds(np.ones(0, bool)):
            ax.plot([], [], "o", ms=4, color=colour, label=name)
        ax.axvline(1, color=GREY, ls="--", lw=1, label=f"Right under {self.within:g}")
        ticks = np.arange(0, self.reach + 1, -(-self.reach // 5))
        ax.set_xticks(ticks, [f"{self.within * tick**2:g}" for tick in ticks])
        ax.set(xlim=(-0.03 * self.reach, self.reach), ylim=(-0.02, 1.02), yticks=TICKS)
        label(ax, "", "Error (square-root scale)", "Confidence")
        legend(ax, "center right")


def _by_error(ax: Axes, confidence: Array, along: Array, visible: Array, subject: str) -> None:
    for rows, _, colour in _kinds(visible):
        ax.plot(along[rows], confidence[rows], ".", ms=3, alpha=0.4, mew=0, color=colour)
    _title(ax, f"By error: {subject}")


def _error_plot(confidence: Array, table: pl.DataFrame, within: float, subject: str) -> Plot:
    error, visible = table["error"].to_numpy(), table["visible"].to_numpy()
    shown = np.flatnonzero(np.isfinite(error))[:MOST_DOTS]
    along = np.sqrt(error[shown] / within)
    draw = partial(
        _by_error,
        confidence=confidence[shown],
        along=along,
        visible=visible[shown],
        subject=subject,
    )
    frame = _ErrorFrame(within, int(along.max(initial=1)) + 1)
    return Plot("error", f"Up to {MOST_DOTS:,} of the test predictions.", draw, SIZE, frame)


@dataclass(frozen=True)
class _Sheet:
    """The first few images in rows, with room for two lines of text under each."""

    pixels: bytes
    frames: Array = field(compare=False)

    @property
    def corners(self) -> tuple[Array, Array]:
        count, height, width = self.frames.shape
        row, column = np.divmod(np.arange(count), ACROSS)
        return column * 1.08 * width, row * (height + 0.42 * max(height, width))

    def __call__(self, ax: Axes) -> None:
        (_, height, width), (lefts, tops) = self.frames.shape, self.corners
        shades: dict[str, Any] = {
            "cmap": "gray",
            "vmin": self.frames.min(),
            "vmax": self.frames.max(),
        }
        for frame, left, top in zip(self.frames, lefts - 0.5, tops - 0.5, strict=True):
            extent = left, left + width, top + height, top
            ax.imshow(frame, extent=extent, interpolation="nearest", **shades)
        ax.set(xlim=(-0.5, 1.08 * ACROSS * width), ylim=(tops[-1] + 1.3 * height, -0.5))
        ax.set_position((0.01, 0.01, 0.98, 0.89))
        ax.set_axis_off()


def _examples(
    ax: Axes, sheet: _Sheet, table: pl.DataFrame, confidence: Array, subject: str
) -> None:
    points = table["keypoint"].n_unique() if "keypoint" in table else 1
    count, height, width = sheet.frames.shape
    shown, (left, top) = table.head(count * points), np.repeat(sheet.corners, points, axis=1)
    x, y, true_x, true_y = shown.select("x", "y", "true_x", "true_y").to_numpy().T
    ring: dict[str, Any] = {
        "mfc": "none",
        "mec": "#3ddc84",
        "ms": 13 if points == 1 else 9,
        "mew": 1.5,
    }
    ax.plot(true_x + left, true_y + top, "o", **ring)
    ax.plot(x + left, y + top, "x", color="#ff5a36", ms=7, mew=2)
    visible = shown["visible"].to_numpy().reshape(-1, points).sum(1)
    means = confidence[: shown.height].reshape(-1, points).mean(1)
    for start, end, seen, mean in zip(*sheet.corners, visible, means, strict=True):
        text = f"{seen} of {points} visible\nmean conf. {mean:.2f}"
        if points == 1:
            text = f"{'visible' if seen else 'removed'}\nconfidence {mean:.2f}"
        ax.text(start + width / 2, end + 1.02 * height, text, ha="center", va="top", fontsize=9)
    _title(ax, f"Truth (ring) and prediction (cross): {subject}")


def plots_of(
    found: AuditResult, table: pl.DataFrame, first: Items, within: float, subject: str
) -> list[Plot]:
    """`first` begins the test items, and `table` has the predictions for all of them."""
    plots = [reliability.plot("reliability", BELOW, found.bins, "correct", subject, SIZE)]
    if not isinstance(first, Images):
        return plots
    confidence, visible = found.dataset.predictions.probability, table["visible"].to_numpy()
    draw = partial(_by_visibility, confidence=confidence, visible=visible, subject=subject)
    caption = "Confidence where the target can be seen, and where it cannot."
    plots.append(Plot("visibility", caption, draw, SIZE, _visibility_frame))
    plots.append(_error_plot(confidence, table, within, subject))
    if first.inputs.ndim == 4 and first.position.shape[-1] == 2:
        frames = first.inputs[:EXAMPLES].float().mean(1).numpy()
        sheet = _Sheet(frames.tobytes(), frames)
        draw = partial(_examples, sheet=sheet, table=table, confidence=confidence, subject=subject)
        plots.append(Plot("examples", "The first test images.", draw, (4.8, 3.6), sheet))
    return plots

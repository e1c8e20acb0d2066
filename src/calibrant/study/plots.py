"""The study's plots: of one network, and over a sweep."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.batch.summary import Summary
from calibrant.numerics.arrays import Array
from calibrant.report.canvas import BLUE, COLOURS, GREY, ORANGE, label, legend, name_rows
from calibrant.report.plots import TICKS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EXAMPLES = 8


def by_visibility(ax: Axes, confidence: Array, visible: Array, subject: str) -> None:
    edges = np.linspace(0, 1, 26)
    for rows, name, colour in ((visible, "Visible", BLUE), (~visible, "Removed", ORANGE)):
        if rows.any():
            share = np.histogram(confidence[rows], edges)[0] / rows.sum()
            ax.stairs(
                share,
                edges,
                fill=True,
                alpha=0.55,
                color=colour,
                label=f"{name}: mean {confidence[rows].mean():.2f}",
            )
    ax.set_xticks(TICKS)
    label(ax, f"By visibility: {subject}", "Confidence", "Share of those images")
    legend(ax, "upper center")


def by_error(
    ax: Axes, confidence: Array, error: Array, visible: Array, within: float, subject: str
) -> None:
    shown = np.flatnonzero(np.isfinite(error))[:2_000]
    confidence, error, visible = confidence[shown], error[shown], visible[shown]
    for rows, name, colour in ((visible, "Visible", BLUE), (~visible, "Removed", ORANGE)):
        ax.plot(np.sqrt(error[rows]), confidence[rows], ".", ms=3, alpha=0.4, mew=0, color=colour)
        ax.plot([], [], "o", ms=4, color=colour, label=name)  # the faint dots would not show
    ax.axvline(within**0.5, color=GREY, ls="--", lw=1, label=f"Right under {within:g}")
    ticks = [
        t for t in within * np.array([0, 0.25, 1, 2.5, 5, 10]) if t <= error.max(initial=within)
    ]
    ax.set_xticks(np.sqrt(ticks), [f"{tick:g}" for tick in ticks])
    ax.set(ylim=(-0.02, 1.02), yticks=TICKS)
    label(ax, f"By error: {subject}", "Error (square-root scale)", "Confidence")
    legend(ax, "center right")


def examples(ax: Axes, images: Array, table: pl.DataFrame, confidence: Array, subject: str) -> None:
    """The first few images in a strip. `images` is shaped (n, channels, height, width)."""
    frames = images[:EXAMPLES].mean(1)
    step = frames.shape[2] * 17 // 16 + 1
    strip = np.pad(frames, ((0, 0), (0, 0), (0, step - frames.shape[2])), constant_values=np.nan)
    ax.imshow(np.hstack(list(strip)), cmap="gray", interpolation="nearest")
    points = table["keypoint"].n_unique() if "keypoint" in table else 1
    shown, starts = table.head(len(frames) * points), step * np.arange(len(frames))
    left = np.repeat(starts, points)
    ax.plot(
        shown["true_x"].to_numpy() + left,
        shown["true_y"].to_numpy(),
        "o",
        mfc="none",
        mec="#3ddc84",
        ms=13 if points == 1 else 9,
        mew=1.5,
    )
    ax.plot(shown["x"].to_numpy() + left, shown["y"].to_numpy(), "x", color="#ff5a36", ms=7, mew=2)
    visible = shown["visible"].to_numpy().reshape(-1, points).sum(1)
    means = confidence[: shown.height].reshape(-1, points).mean(1)
    texts = [
        f"{'visible' if seen else 'removed'}\nconfidence {mean:.2f}"
        if points == 1
        else f"{seen} of {points} visible\nmean conf. {mean:.2f}"
        for seen, mean in zip(visible, means, strict=True)
    ]
    ax.set_xticks(starts + frames.shape[2] / 2, texts, fontsize=9)
    ax.set(
        yticks=[],
        xlim=(-0.5, step * len(frames) - 0.5),
        ylim=(frames.shape[1] - 0.5, -0.5),
        frame_on=False,
    )
    ax.tick_params(length=0)
    label(ax, f"True position (ring) and prediction (cross): {subject}", "", "")


def _lines(frame: pl.DataFrame, by: str) -> list[tuple[str, pl.DataFrame, str]]:
    parts = frame.partition_by(by, as_dict=True, maintain_order=True)
    return [
        (str(key[0]), part, COLOURS[i % len(COLOURS)])
        for i, (key, part) in enumerate(parts.items())
    ]


def curve(ax: Axes, summary: Summary, axis: str, figure: str) -> None:
    """One line a variant along the one axis. The shade spans the seeds."""
    ends = {name: getattr(summary, name)[figure] for name in ("mean", "low", "high")}
    table = summary.mean.select("variant", axis, **ends)
    values = table[axis].unique(maintain_order=True).to_list()
    for name, part, colour in _lines(table, "variant"):
        x = [values.index(value) for value in part[axis]]
        ax.plot(x, part["mean"].to_numpy(), "o-", ms=4, color=colour, label=name)
        ax.fill_between(
            x, part["low"].to_numpy(), part["high"].to_numpy(), color=colour, alpha=0.2, lw=0
        )
    _ticks(ax.set_xticks, values)
    label(ax, f"{figure} along the sweep", axis, figure)
    legend(ax, "best")


def _ticks(setter: Any, values: Sequence[str]) -> None:
    every = -(-len(values) // 10)
    setter(range(0, len(values), every), values[::every], parse_math=False)


def heat_map(ax: Axes, means: pl.DataFrame, axes: Sequence[str], variant: str, figure: str) -> None:
    down, across = (means[axis].unique(maintain_order=True).to_list() for axis in axes)
    grid = np.full((len(down), len(across)), np.nan)
    for row, column, mean in means.filter(variant=variant).select(*axes, figure).rows():
        grid[down.index(row), across.index(column)] = np.nan if mean is None else mean
    top = np.nanmax(grid, initial=1e-9)
    ax.imshow(grid, cmap="Oranges", vmin=0, vmax=top, aspect="auto", origin="lower")
    if max(grid.shape) <= 10:
        for (i, j), value in np.ndenumerate(grid):
            text = "–" if np.isnan(value) else f"{value:.3f}"
            ax.text(
                j,
                i,
                text,
                ha="center",
                va="center",
                fontsize=9,
                color="white" if value > 0.6 * top else "black",
            )
    _ticks(ax.set_xticks, across)
    _ticks(ax.set_yticks, down)
    label(ax, f"{figure}: {variant}", axes[1], axes[0])


def dots(ax: Axes, networks: pl.DataFrame, rows: str, figure: str) -> None:
    """A row for each value of `rows`, and a dot for each network."""
    names = networks[rows].unique(maintain_order=True).to_list()
    lines = _lines(networks, "variant")
    for i, (name, part, colour) in enumerate(lines):
        offset = 0 if rows == "variant" else 0.5 * ((i + 0.5) / len(lines) - 0.5)
        y = [names.index(value) + offset for value in part[rows]]
        ax.plot(
            part[figure].cast(pl.Float64).to_numpy(),
            y,
            "o",
            ms=5,
            alpha=0.75,
            color=colour,
            label=name,
        )
    name_rows(ax, names, 48)
    label(ax, f"{figure} of each seed", figure, "")
    if rows != "variant":
        legend(ax, "best")


def during_training(ax: Axes, means: pl.DataFrame, variant: str, figure: str) -> None:
    """Means over seeds on held-out images. Confidence is drawn with the good rate."""
    for name, part, colour in _lines(means.filter(variant=variant), "point")[: len(COLOURS)]:
        steps = part["step"].to_numpy()
        ax.plot(steps, part[figure].to_numpy(), color=colour, label=name[:48])
        if figure == "confidence":
            ax.plot(steps, part["good_rate"].to_numpy(), color=colour, ls=":")
    ax.set_ylim(0, None)
    label(
        ax,
        f"{figure} during training: {variant}",
        "Step",
        "confidence (solid), good rate (dotted)" if figure == "confidence" else figure,
    )
    legend(ax, "best")

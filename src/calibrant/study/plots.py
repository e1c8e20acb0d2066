"""The plots of a whole study or sweep."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.batch.summary import Summary
from calibrant.report.canvas import COLOURS, label, legend, name_rows
from calibrant.study.terms import term_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _lines(frame: pl.DataFrame, by: str) -> list[tuple[str, pl.DataFrame, str]]:
    parts = frame.partition_by(by, as_dict=True, maintain_order=True)
    return [
        (str(key[0]), part, COLOURS[i % len(COLOURS)])
        for i, (key, part) in enumerate(parts.items())
    ]


def in_order(values: pl.Series) -> list[str]:
    """An axis's values: rising if they are numbers, and else as they were given."""
    values = values.unique(maintain_order=True)
    numbers = values.cast(pl.Float64, strict=False)
    return (values if numbers.has_nulls() else values.gather(numbers.arg_sort())).to_list()


def curve(ax: Axes, summary: Summary, axis: str, figure: str) -> None:
    """One line a variant along the one axis. The shade spans the seeds."""
    ends = {name: getattr(summary, name)[figure] for name in ("mean", "low", "high")}
    table = summary.mean.select("variant", axis, **ends)
    values, shown = in_order(table[axis]), term_of(figure).name
    table = table.sort(pl.col(axis).cast(pl.Enum(values)), maintain_order=True)
    for name, part, colour in _lines(table, "variant"):
        x = [values.index(value) for value in part[axis]]
        ax.plot(x, part["mean"].to_numpy(), "o-", ms=4, color=colour, label=name)
        ax.fill_between(
            x, part["low"].to_numpy(), part["high"].to_numpy(), color=colour, alpha=0.2, lw=0
        )
    _ticks(ax.set_xticks, values)
    label(ax, f"{shown} along the sweep", axis, shown)
    legend(ax, "best")


def _ticks(setter: Any, values: Sequence[str]) -> None:
    every = -(-len(values) // 10)
    setter(range(0, len(values), every), values[::every], parse_math=False)


def heat_map(ax: Axes, means: pl.DataFrame, axes: Sequence[str], variant: str, figure: str) -> None:
    down, across = (in_order(means[axis]) for axis in axes)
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
    label(ax, f"{term_of(figure).name}: {variant}", axes[1], axes[0])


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
    ax.locator_params(axis="x", nbins=5)
    label(ax, f"{term_of(figure).name} of each seed", term_of(figure).name, "")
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
        f"{term_of(figure).name} during training: {variant}",
        "Step",
        "Confidence (solid), share right (dotted)" if figure == "confidence" else "ECE",
    )
    legend(ax, "best")

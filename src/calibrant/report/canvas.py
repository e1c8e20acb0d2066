"""Drawing a plot, with no pyplot state and no change to the user's own style."""

import io
import threading
import warnings
from typing import TYPE_CHECKING

from calibrant.report.page import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = ("#1d6fb8", "#d9620f", "#178a5b", "#a8458f", "#6b5bd2", "#8a6d1c", "#52606d")
BLUE, ORANGE, GREY, PALE = COLOURS[0], COLOURS[1], "#7b8794", "#d9e2ec"

_DRAWING = threading.Lock()  # matplotlib's fonts and caches are not safe across threads


def label(ax: "Axes", title: str, x: str, y: str) -> None:
    """Titles are set as plain text, so that a $ in a user's name is not read as mathematics."""
    ax.set_title(title, fontsize=11, loc="left", parse_math=False, y=1.0)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: "Axes", place: str = "upper left") -> None:
    for text in ax.legend(
        loc=place, frameon=False, fontsize=8.5, handlelength=1.2, markerscale=1.2
    ).get_texts():  # type: ignore[call-overload]
        text.set_parse_math(False)


def png(plot: Plot) -> bytes:
    if isinstance(plot.draw, bytes):
        return plot.draw
    from matplotlib.figure import Figure

    width, height = plot.size
    with _DRAWING:
        # Not in `catch_warnings`, whose end would undo what other threads have set meanwhile.
        warnings.filterwarnings("ignore", "Glyph .* missing", module=__name__)
        figure = Figure(plot.size, dpi=110)
        # Fixed margins, in inches: an automatic layout would draw everything twice.
        plot.draw(
            figure.add_axes((0.75 / width, 0.55 / height, 1 - 0.95 / width, 1 - 0.95 / height))
        )
        out = io.BytesIO()
        figure.savefig(out, format="png", pil_kwargs={"compress_level": 3})
    return out.getvalue()

"""Drawing a plot, with no pyplot state and no change to the user's own style."""

import io
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from calibrant.errors import printable, shorten
from calibrant.report.page import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = ("#1d6fb8", "#d9620f", "#178a5b", "#a8458f", "#6b5bd2", "#8a6d1c", "#52606d")
BLUE, ORANGE, GREY, PALE = COLOURS[0], COLOURS[1], "#7b8794", "#d9e2ec"
SIGNATURE = "calibrant.report.canvas"  # in a file's metadata

_DRAWING = threading.Lock()  # matplotlib's fonts and caches are not safe across threads


def label(ax: Axes, title: str, x: str, y: str) -> None:
    """Titles are set as plain text, so that a $ in a user's name is not read as mathematics."""
    ax.set_title(title, fontsize=11, loc="left", parse_math=False, y=1.0)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, place: str = "upper left", handles: Any = None) -> None:
    for text in ax.legend(
        handles=handles, loc=place, frameon=False, fontsize=8.5, handlelength=1.2, markerscale=1.2
    ).get_texts():  # type: ignore[call-overload]
        text.set_parse_math(False)


def name_rows(ax: Axes, names: Sequence[str], longest: int = 32) -> None:
    """Name the rows 0, 1, 2 and so on from the top down, and make room for the names."""
    half = longest // 2  # names tend to differ at their ends
    names = [n if len(n) <= longest else f"{n[: half - 1]}…{n[-half:]}" for n in names]
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize=9)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)
    box, inches = ax.get_position(), 0.3 + 0.075 * max(map(len, names))
    left = max(box.x0, inches * ax.figure.dpi / ax.figure.bbox.width)
    ax.set_position((left, box.y0, box.x1 - left, box.height))


def _stamp(ax: Axes, draw: Callable[[Axes], object], text: str) -> None:
    draw(ax)
    at_top = ax.figure.transFigure
    ax.text(0.01, 0.995, text, transform=at_top, va="top", size=7.5, color=GREY, parse_math=False)


def stamped(plot: Plot, run: str) -> Plot:
    """With its run's name, since MLflow's Compare does not say whose each plot is."""
    assert callable(plot.draw)
    text = shorten(printable(run), int(17 * plot.size[0]))
    return replace(plot, draw=partial(_stamp, draw=plot.draw, text=text))


def paint(plot: Plot, ax: Axes) -> None:
    if isinstance(plot.draw, bytes):
        from matplotlib.image import imread

        ax.imshow(imread(io.BytesIO(plot.draw)))
        ax.set_axis_off()
        return
    if plot.backdrop:
        plot.backdrop(ax)
    plot.draw(ax)


def _axes(size: tuple[float, float]) -> tuple[Axes, Any]:
    """New axes, and their canvas."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    # Not in `catch_warnings`, whose end would undo what other threads have set meanwhile.
    warnings.filterwarnings("ignore", "Glyph .* missing", module=__name__)
    (width, height), figure = size, Figure(size, dpi=110)
    # Fixed margins, in inches: an automatic layout would draw everything twice.
    place = 0.75 / width, 0.55 / height, 1 - 0.95 / width, 1 - 0.95 / height
    return figure.add_axes(place), FigureCanvasAgg(figure)


@lru_cache(maxsize=16)
def _drawn(backdrop: Callable[[Axes], object], size: tuple[float, float]) -> tuple[Axes, Any, Any]:
    """And a copy of its pixels. Ticks and text take most of a plot's time."""
    ax, canvas = _axes(size)
    backdrop(ax)
    canvas.draw()
    return ax, canvas, canvas.copy_from_bbox(ax.figure.bbox)


def _canvas_with(plot: Plot) -> Any:
    assert callable(plot.draw)
    if plot.backdrop is None:
        ax, canvas = _axes(plot.size)
        plot.draw(ax)
        canvas.draw()
        return canvas
    ax, canvas, pixels = _drawn(plot.backdrop, plot.size)
    canvas.restore_region(pixels)
    old = set(ax.get_children())

    def added() -> list[Any]:
        return [artist for artist in ax.get_children() if artist not in old]

    try:
        plot.draw(ax)
        for artist in sorted(added(), key=lambda artist: artist.zorder):
            ax.draw_artist(artist)
    finally:
        for artist in added():
            artist.remove()
    return canvas


def png(plot: Plot) -> bytes:
    if isinstance(plot.draw, bytes):
        return plot.draw
    from PIL import Image, PngImagePlugin

    with _DRAWING:
        canvas = _canvas_with(plot)
        image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert(
            "RGB"
        )
    out, about = io.BytesIO(), PngImagePlugin.PngInfo()
    about.add_text("Software", SIGNATURE)
    image.save(out, "png", compress_level=2, pnginfo=about)
    return out.getvalue()


def vector(plot: Plot, kind: str) -> bytes:
    """As "svg" or "pdf"."""
    from matplotlib import rc_context

    with _DRAWING, rc_context({"pdf.fonttype": 42}):  # publishers refuse the default type
        ax, canvas = _axes(plot.size)
        paint(plot, ax)
        canvas.figure.savefig(out := io.BytesIO(), format=kind, metadata={"Creator": SIGNATURE})
    return out.getvalue()

"""A leaderboard's tables and plots."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.batch import CALIBRATED, MODEL, RANKS
from calibrant.batch.leaderboard import Contest, Leaderboard
from calibrant.batch.wording import MOST_CONDITIONS, spelled
from calibrant.errors import shorten
from calibrant.report.canvas import BLUE, GREY, label, name_rows
from calibrant.report.page import Plot, Table, cell, span
from calibrant.report.terms import in_words, term_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MODELS = 30


def _mean_and_spread(row: dict[str, Any], name: str) -> str:
    mean, spread = cell(row[name]), row["spread"][name]
    if spread is None:
        return mean
    digits = len(mean.partition(".")[2])
    return f"{mean} ± {cell(spread)}" if "e" in mean else f"{mean} ± {spread:.{digits}f}"


def leaderboard(board: Leaderboard, *, model: str = MODEL, brief: bool = True) -> Table:
    """`model` is what to call the things that are compared."""
    values, conditions = board.to_frame(), board.fields
    has_fit = f"{CALIBRATED}ece" in board.figures
    asked = [board.figure, "ece", f"{CALIBRATED}ece" if has_fit else "auroc"]
    asked += ["accuracy"] if any(contest.accuracy for contest in board.contests) else []
    verdict = (
        f"{CALIBRATED}verdict" if has_fit and board.figure.startswith(CALIBRATED) else "verdict"
    )
    figures = [n for n in dict.fromkeys(asked) if n in board.figures and values[n].count()]
    shown = values.select(
        *conditions,
        pl.col(MODEL).alias(model),
        *(["seeds"] if board.with_seeds else []),
        "best",
        *(pl.Series(name, [_mean_and_spread(row, name) for row in board.rows]) for name in figures),
        verdict,
    )
    caption = f"The best are those that no other beats by {in_words(board.figure)}, beyond noise."
    if board.with_seeds:
        caption = f"Mean ± standard deviation over seeds. {caption}"
    values = values.rename({MODEL: model})
    return Table("Leaderboard", shown, caption, brief, values=values, users_columns=conditions)


def comparisons(board: Leaderboard) -> Table:
    shown = values = board.comparisons()
    if values.height:
        ends = [span(e) if np.isfinite(e).all() else "" for e in values["low", "high"].rows()]
        shown = values.with_columns(low=pl.Series(ends)).drop("high")
        names = {"a": "A", "b": "B", "difference": "B − A", "low": "95% interval"}
        shown = shown.rename(names | {"a_is_better": "A is better"})
    caption = (
        f"By {in_words(board.figure)}. A condition's intervals all hold together 95% of the time."
    )
    return Table(
        "Comparisons", shown, caption, brief=False, values=values, users_columns=board.fields
    )


def _dots(ax: Axes, contest: Contest, figure: str, with_seeds: bool) -> None:
    models, best = contest.models[:MOST_MODELS], set(contest.best)
    for colour, is_best in ((BLUE, True), (GREY, False)):
        rows = [row for row, model in enumerate(models) if (model in best) == is_best]
        if dots := [(value, row) for row in rows for value in contest.seeds[row].values]:
            ax.plot(*np.transpose(dots), "o", ms=5, alpha=0.6, color=colour)
        if with_seeds:
            ax.plot([contest.means[row] for row in rows], rows, "|", ms=14, mew=2, color=colour)
    higher = RANKS[figure.removeprefix(CALIBRATED)]
    title = shorten(spelled(contest.condition), 26) or "Leaderboard"
    label(ax, title, f"{term_of(figure).name} ({'higher' if higher else 'lower'} is better)", "")
    name_rows(ax, models, 26)
    ax.locator_params(axis="x", nbins=5)


def plot_name(kind: str, place: int) -> str:
    return f"{kind}_{place + 1}" if place else kind


def plots(board: Leaderboard) -> list[Plot]:
    caption = "One dot a seed, and a bar at their mean." if board.with_seeds else "One dot a model."
    caption += " No other model beats a blue one beyond noise."
    return [
        Plot(
            plot_name("leaderboard", place),
            caption,
            partial(_dots, contest=contest, figure=board.figure, with_seeds=board.with_seeds),
            (5.0, 1.8 + 0.3 * min(len(contest.models), MOST_MODELS)),
        )
        for place, contest in enumerate(board.contests[:MOST_CONDITIONS])
    ]

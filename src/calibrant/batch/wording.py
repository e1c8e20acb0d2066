"""What a leaderboard shows, in plain words."""

from calibrant.batch import CALIBRATED, RANKS
from calibrant.batch.leaderboard import Contest, Fields, Leaderboard
from calibrant.errors import listing, shorten
from calibrant.report.page import cell
from calibrant.report.terms import in_words
from calibrant.stats.cells import FEWEST_UNITS

MOST_CONDITIONS = 6
CLEAR_ACCURACY = 0.02


def spelled(fields: Fields) -> str:
    return ", ".join(f"{name}={shorten(value)}" for name, value in fields)


def _names(models: list[str]) -> str:
    *first, last = models
    return f"{listing(first)} and {shorten(last)}" if 0 < len(first) < 4 else listing(models, 4)


def _finding(contest: Contest, board: Leaderboard) -> str:
    figure, (leader, *others) = in_words(board.figure), contest.models
    name, value, tied = shorten(leader), cell(contest.means[0]), contest.best[1:]
    if not others:
        return f"{name} has {figure} {value}, and there is no other model to compare it with."
    end = "highest" if RANKS[board.figure.removeprefix(CALIBRATED)] else "lowest"
    leads = f"{name} has the {end} {figure} ({value})"
    if contest.accuracy and max(contest.accuracy) > contest.accuracy[0] + CLEAR_ACCURACY:
        most = max(contest.accuracy)
        return (
            f"{leads}, but that judges only its confidence. It is right {contest.accuracy[0]:.0%} "
            f"of the time, and {shorten(contest.models[contest.accuracy.index(most)])} {most:.0%}. "
            "To rank the predictions themselves, pass --rank accuracy."
        )
    if not tied and len(contest.cases - {""}) > 1:
        return f"{leads}, beyond noise, but not all the models were scored on the same cases."
    if not tied:
        noise = "seeds and test rows" if board.with_seeds else "the test rows"
        if all(contest.beats(leader, other) for other in others):
            return f"{name} is the best by {figure} ({value}), beyond the noise of {noise}."
        return f"{leads}, and is the only model that no other beats beyond the noise of {noise}."
    if alone := contest.on_rows_alone:
        level = [m for m, loses in zip(others, alone.loses[1:, 0], strict=True) if not loses]
        if level:
            return f"{leads}, but the test rows alone cannot tell {_names(level)} from it."
        return f"{leads}. The test rows alone would not explain its lead, but a lucky seed might."
    return f"{leads}, but {_names(tied)} cannot be told from it."


def findings(board: Leaderboard) -> list[str]:
    said = [
        f"With {spelled(contest.condition)}: {_finding(contest, board)}"
        if contest.condition
        else _finding(contest, board)
        for contest in board.contests[:MOST_CONDITIONS]
    ]
    if (more := len(board.contests) - MOST_CONDITIONS) > 0:
        said.append(f"The leaderboard has {more:,} more.")
    return said or [f"No model can be ranked by {board.figure}, which is undefined."]


def cautions(board: Leaderboard) -> list[str]:
    """Why the comparisons say less than they might."""
    contests, said = [contest for contest in board.contests if len(contest.models) > 1], []
    seeds = {len(own.values) for contest in contests for own in contest.seeds}
    if contests and not board.with_seeds:
        said.append(
            "There is no {seed} field, so this compares these very models. "
            "Trained again, they might rank otherwise."
        )
    elif any(contest.on_rows_alone for contest in contests):
        said.append(
            "One seed is too few to show how much of a lead is luck in training, so where each "
            "model has one, none is ruled out. Train three or more seeds."
        )
    elif 1 in seeds:
        said.append(
            "One seed is too few to show a model's spread, so a model that has one is taken to "
            "vary as much as the least steady of the others."
        )
    elif 2 in seeds:
        said.append("Two seeds are too few to tell any but large gaps. Train three or more.")
    units = [noise.units for c in contests for own in c.seeds for noise in own.noises]
    if min(units, default=FEWEST_UNITS) < FEWEST_UNITS:
        said.append(
            f"Where a file has under {FEWEST_UNITS} independent cases, no model is ruled out."
        )
    if unlike := [contest for contest in contests if len(contest.cases - {""}) > 1]:
        place = f"With {spelled(unlike[0].condition)}, the" if unlike[0].condition else "The"
        advice = "" if unlike[0].has_ids else " If only their order differs, --id pairs them."
        said.append(
            f"{place} files' {'ids or ' if unlike[0].has_ids else ''}labels differ, so a gap may "
            f"come of easier cases.{advice}"
        )
    return said

"""A study's conclusion. `networks` has a row of figures for each network."""

import polars as pl

from calibrant.batch.leaderboard import Leaderboard
from calibrant.batch.summary import summarise
from calibrant.errors import count

FEWEST_SEEDS = 3
ALIKE = 0.002  # a good rate this near to 0 or 1 leaves nothing to be confident about
CLEAR_CONFIDENCE = 0.1


def _all_alike(networks: pl.DataFrame) -> str | None:
    rate = networks["good_rate"]
    return "right" if (rate > 1 - ALIKE).all() else "wrong" if (rate < ALIKE).all() else None


def cautions(networks: pl.DataFrame, images_asked: int) -> list[str]:
    found = []
    if alike := _all_alike(networks):
        cause = "" if alike == "right" else ", and that the networks learn"
        found.append(
            f"Nearly every prediction counts as {alike}, so ECE cannot tell a good head from a "
            f"constant one. Check that eval.good_within is in the units of the positions{cause}."
        )
    if (images := min(networks["images"])) < images_asked:
        found.append(
            f"The source has {count(images, 'distinct test image')}, and each is used once."
        )
    return found


def conclusion(networks: pl.DataFrame, board: Leaderboard, within: float) -> list[str]:
    """`board` ranks the variants by their ECE."""
    if _all_alike(networks):
        return []
    ranked = summarise(networks, ["variant"]).mean.sort("ece", maintain_order=True).to_dicts()
    best, worst, question = ranked[0], ranked[-1], f"P(error under {within:g})"
    name = best["variant"]
    if len(ranked) == 1:
        return [f"The {name} head has ECE {best['ece']:.3f} against {question}."]
    second, seeds = ranked[1], min(networks["variant"].value_counts()["count"])
    lowest = f"The {name} head has the lowest ECE against {question} ({best['ece']:.3f})"
    if seeds < FEWEST_SEEDS:
        return [f"{lowest}. Train {FEWEST_SEEDS} seeds, not {seeds}, before you name a winner."]
    [contest] = board.contests
    if all(contest.beats(name, other["variant"]) for other in ranked[1:]):
        lead = [f"The {name} head is the closest to {question}, with ECE {best['ece']:.3f}."]
    else:
        lead = [
            f"{lowest}, but these seeds and images do not show that it is the best. "
            f"Next is {second['variant']} ({second['ece']:.3f})."
        ]
    if contest.beats(name, worst["variant"]):
        detail = f"The {worst['variant']} head is further off ({worst['ece']:.3f})"
        theirs, ours = (row["confidence_removed"] for row in (worst, best))
        if theirs is not None and theirs - ours > CLEAR_CONFIDENCE:
            detail += (
                f": it says {theirs:.2f} where the target was removed, against {ours:.2f}. A head "
                "learns the target that it is given, so that decides what its confidence means"
            )
        lead.append(f"{detail}.")
    return lead

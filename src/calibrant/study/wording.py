"""A study's conclusion. `networks` has a row of figures for each network."""

from collections.abc import Mapping

import polars as pl

from calibrant.batch import CALIBRATED
from calibrant.batch.leaderboard import Leaderboard
from calibrant.batch.summary import summarise
from calibrant.conf.schema import Study
from calibrant.errors import count, listing
from calibrant.stats.verdict import FAULTS

FEWEST_SEEDS = 3
ALIKE = 0.002  # a good rate this near to 0 or 1 leaves nothing to be confident about
CLEAR_CONFIDENCE = 0.1
COMPARED = {"ece": "ECE", "log_loss": "log loss"}
"""The figures by which a classifier's losses are compared."""


def _all_alike(networks: pl.DataFrame) -> str | None:
    if "good_rate" not in networks:
        return None
    rate = networks["good_rate"]
    return "right" if (rate > 1 - ALIKE).all() else "wrong" if (rate < ALIKE).all() else None


def cautions(networks: pl.DataFrame, study: Study) -> list[str]:
    found = []
    if alike := _all_alike(networks):
        cause = "" if alike == "right" else ", and that the networks learn"
        found.append(
            f"Nearly every prediction counts as {alike}, so ECE cannot tell a good head from a "
            f"constant one. Check that eval.good_within is in the units of the positions{cause}."
        )
    images, noun = min(networks["images"]), "image" if "good_rate" in networks else "item"
    if study.data.source and images < study.eval.images:
        found.append(
            f"The source has {count(images, f'distinct test {noun}')}, and each is used once."
        )
    return found


def faulty_keypoints(summary: pl.DataFrame, keypoints: pl.DataFrame) -> list[str]:
    """Of the variants whose own verdict would hide them. Each frame has means over seeds."""
    said = []
    for variant, verdict in summary["variant", "verdict"].rows() if keypoints.height else ():
        faulty = keypoints.filter(pl.col("verdict").is_in(FAULTS), variant=variant)
        if verdict not in FAULTS and faulty.height:
            which = listing((f"{k} ({v})" for k, v in faulty["keypoint", "verdict"].rows()), 6)
            noun = "keypoint" if faulty.height == 1 else "keypoints"
            said.append(f"The {variant} head shows no fault overall, but does at {noun} {which}.")
    return said


def next_step(networks: pl.DataFrame, means: pl.DataFrame) -> list[str]:
    """For the variant with the lowest ECE. `means` are over seeds."""
    if _all_alike(networks):
        return []
    best = means.sort("ece", nulls_last=True, maintain_order=True).row(0, named=True)
    before, after = best["ece"], best["calibrated/ece"]
    if best["verdict"] in FAULTS and after is not None and after < before:
        return [
            f'Next, give "{best["variant"]}" a calibrator: one takes its ECE from {before:.3f} to '
            f"{after:.3f}. Each network's run in MLflow holds its own."
        ]
    return ["Next, see whether this holds under other settings, with calibrant sweep."]


def _against(board: Leaderboard, variant: str, baseline: str, figure: str, seeds: int) -> str:
    contest = next(iter(board.contests), None)
    if contest is None or not {variant, baseline} <= set(contest.models):
        return f"an undefined {figure}"
    ours, theirs = (contest.means[contest.models.index(name)] for name in (variant, baseline))
    values = f"({ours:.3f} against {theirs:.3f})"
    if seeds < FEWEST_SEEDS:
        return f"{figure} {ours:.3f} against {theirs:.3f}"
    if contest.beats(variant, baseline):
        return f"a better {figure} {values}"
    if contest.beats(baseline, variant):
        return f"a worse {figure} {values}"
    return f"no clear difference in {figure} {values}"


def of_losses(
    networks: pl.DataFrame, boards: Mapping[str, Leaderboard], calibrator: str
) -> list[str]:
    """Whether each of a classifier's losses helps, before and after a calibrator."""
    means = summarise(networks, ["variant"]).mean
    names, seeds = means["variant"].to_list(), min(networks["variant"].value_counts()["count"])
    baseline = "cross-entropy" if "cross-entropy" in names else names[0]
    own = means.row(names.index(baseline), named=True)
    after = {"auto": "calibration", "temperature": "temperature scaling"}.get(
        calibrator, calibrator
    )
    said = [
        f"With {baseline}, the classifier is right {own['accuracy']:.1%} of the time. Its ECE is "
        f"{own['ece']:.3f}, and {own['calibrated/ece']:.3f} after {after}."
    ]
    for name in (name for name in names if name != baseline):
        first, then = (
            " and ".join(
                _against(boards[stage + figure], name, baseline, shown, seeds)
                for figure, shown in COMPARED.items()
            )
            for stage in ("", CALIBRATED)
        )
        said.append(f"Against {baseline}, {name} gives {first}. After {after}, it gives {then}.")
    if len(names) > 1 and seeds < FEWEST_SEEDS:
        said.append(f"Train {FEWEST_SEEDS} seeds, not {seeds}, before you name a winner.")
    return said


def conclusion(networks: pl.DataFrame, board: Leaderboard, within: float) -> list[str]:
    """`board` ranks the variants by their ECE."""
    if _all_alike(networks):
        return []
    ranked = summarise(networks, ["variant"]).mean.sort("ece", maintain_order=True).to_dicts()
    best, worst, question = ranked[0], ranked[-1], f"where right means an error under {within:g}"
    name = best["variant"]
    if len(ranked) == 1:
        return [f'The "{name}" head has ECE {best["ece"]:.3f}, {question}.']
    second, seeds = ranked[1], min(networks["variant"].value_counts()["count"])
    lowest = f'The "{name}" head has the lowest ECE ({best["ece"]:.3f}), {question}'
    if seeds < FEWEST_SEEDS:
        return [f"{lowest}. Train {FEWEST_SEEDS} seeds, not {seeds}, before you name a winner."]
    [contest] = board.contests
    if all(contest.beats(name, other["variant"]) for other in ranked[1:]):
        lead = [f'The "{name}" head is the best calibrated (ECE {best["ece"]:.3f}), {question}.']
    else:
        lead = [
            f"{lowest}, but these seeds and images do not show that it is the best. "
            f"Next is {second['variant']} ({second['ece']:.3f})."
        ]
    if contest.beats(name, worst["variant"]):
        detail = f'The "{worst["variant"]}" head is further off ({worst["ece"]:.3f})'
        theirs, ours = (row["confidence_removed"] for row in (worst, best))
        if theirs is not None and theirs - ours > CLEAR_CONFIDENCE:
            detail += (
                f': where the point was removed it says {theirs:.2f}, and "{name}" says '
                f"{ours:.2f}. A head learns its training target, so that decides what its "
                "confidence means"
            )
        lead.append(f"{detail}.")
    return lead

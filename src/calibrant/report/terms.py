"""The plain name of each figure and column, and a line of its meaning, for the HTML pages."""

from typing import NamedTuple

from calibrant.stats.figures import METRICS


class Term(NamedTuple):
    name: str
    meaning: str = ""


TERMS = (
    {key: Term(metric.title or key, metric.meaning) for key, metric in METRICS.items()}
    | {
        "verdict": Term(
            "Verdict", "inconclusive means that no fault is shown, but one could still hide"
        ),
        "ap": Term("AP"),
        "laece": Term("LaECE"),
        "d_ece": Term("D-ECE"),
        "score": Term("Mean score"),
        "mean_score": Term("Mean score"),
        "observed": Term(
            "Observed rate", "how often the event happened, or the prediction was right"
        ),
        "rate": Term("Observed rate", "how often the answer is yes"),
        "ece_low": Term("ECE from"),
        "ece_high": Term("ECE to"),
        "band_low": Term("Band from"),
        "band_high": Term("Band to"),
        "low": Term("From"),
        "high": Term("To"),
        "share": Term("Share of rows"),
        "informative": Term("Informative", "whether higher scores go with more positives"),
        "threshold": Term("Cutoff", "the least score that is kept"),
        "kept": Term("Kept"),
        "precision": Term("Precision", "share of those kept that are positive"),
        "recall": Term("Recall", "share of the positives that are kept"),
        "coverage": Term("Coverage", "share of the intervals that hold the truth"),
        "held_out_coverage": Term("Coverage after rescaling"),
        "mean_width": Term("Mean width"),
        "set_size": Term("Classes in a set"),
    }
    | {
        key: Term(key.capitalize())
        for key in (
            *("best", "cases", "changed", "class", "cost", "factor", "keypoint", "method", "model"),
            *(
                "period",
                "point",
                "predicted",
                "question",
                "realised",
                "rows",
                "rule",
                "seed",
                "seeds",
            ),
            *("slice", "strength", "term", "tied", "variant"),
        )
    }
)
STAGES = ("before", "after")


def term_of(key: str) -> Term:
    """Any other text, such as the name of a user's column, stays as it is."""
    if (own := key.removeprefix("calibrated/")) != key and own in TERMS:
        return Term(f"{TERMS[own].name}, calibrated")
    own, _, stage = key.rpartition("_")
    if stage in STAGES and own in TERMS:
        return Term(f"{TERMS[own].name} {stage}")
    return TERMS.get(key, Term(key))


def in_words(figure: str) -> str:
    """Its name within a sentence."""
    name = term_of(own := figure.removeprefix("calibrated/")).name
    name = name if name.isupper() or name.startswith("Brier") else name.lower()
    return name if own == figure else f"calibrated {name}"

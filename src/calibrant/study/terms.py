"""The plain name and the meaning of each of a study's own figures."""

from calibrant.report import terms
from calibrant.report.terms import Term

TERMS = {
    "verdict": Term("Verdict", "what most seeds' audits found"),
    "behaves_like": Term(
        "Behaves like",
        "the question that the confidence answers best: is the target present, is it visible, or "
        "is the prediction right?",
    ),
    "good_rate": Term("Share right", "predictions whose error is under the tolerance"),
    "median_error_visible": Term("Median error, visible", "where the target can be seen"),
    "mean_error_removed": Term("Mean error, removed", "where it cannot"),
    "confidence": Term("Mean confidence"),
    "confidence_visible": Term("Confidence, visible", "the mean, where the target can be seen"),
    "confidence_removed": Term("Confidence, removed", "the mean, where it cannot"),
    "auroc_visible": Term("AUROC, visible", "ranking among the visible targets alone"),
    "best_within": Term("Best tolerance", "the error that the confidence is best calibrated for"),
    "ideal/distance": Term("Distance from the ideal", "mean gap from the best possible confidence"),
    "ideal/excess_brier": Term("Excess Brier score", "squared error beyond the ideal's"),
    "ideal/excess_brier_error": Term("Its standard error"),
    "ideal/auroc": Term("Ideal AUROC", "the best possible ranking of this network's predictions"),
    "ideal/best_good_rate": Term("Ideal share right", "if the observer places the dots itself"),
    "ideal/best_auroc": Term("Ideal AUROC, own positions", "if it places the dots itself"),
    "interval/coverage": Term("Coverage", "share of the 90% intervals along x that hold the truth"),
    "interval/factor": Term("Factor on the width", "what would make that share 90%"),
}
SUBJECTS = {
    "present": "against being present",
    "visible": "against being visible",
    "train": "on the training set",
    "fitted_on_train": "after Platt fitted on the training set",
    "clipped": "clipped to 0.05–0.95",
    "platt": "after Platt",
}


def term_of(figure: str) -> Term:
    """A figure with a slash, such as platt/ece, is another's in some setting."""
    subject, _, own = figure.rpartition("/")
    if figure in TERMS or subject in ("", "calibrated"):
        return TERMS.get(figure) or terms.term_of(figure)
    return Term(f"{term_of(own).name} {SUBJECTS.get(subject, f'after {subject}')}")

"""What MLflow's runs table and charts show as they open. By default they show no figure.

MLflow does not document this format, so browser tests guard it.
"""

from typing import Any

from calibrant.tracking.tags import FIELDS_TAG, FINDING_TAG, PARENT_TAG

RECENT = 100  # the runs on the table's first page
FIGURES = ("ece", "brier", "auroc")
NAME = "attributes.`Run Name`"


def _width(characters: int, least: int, most: int) -> int:
    return min(max(30 + 7 * characters, least), most)


def _charts() -> dict[str, Any]:
    """MLflow's own card for an image lists so many parameters that the image is out of sight."""
    shared = {"metricSectionId": "calibrant", "deleted": False, "isGenerated": False}
    image = {"type": "IMAGE", "imageKeys": ["reliability"], "step": 0, "showRunParams": False}
    cards: list[dict[str, Any]] = [image, *({"type": "BAR", "metricKey": name} for name in FIGURES)]
    section = {"uuid": "calibrant", "name": "Calibration", "display": True, "isReordered": False}
    return {
        "compareRunCharts": [
            shared | card | {"uuid": f"calibrant-{place}"} for place, card in enumerate(cards)
        ],
        "compareRunSections": [section | {"deleted": False, "isGenerated": False}],
        "isAccordionReordered": True,  # or the section would be sorted among the others
    }


def view_of(mlflow: Any, experiment: str) -> dict[str, Any]:
    """`mlflow` is a client. The columns are wide enough for the latest runs."""
    runs = mlflow.search_runs([experiment], max_results=RECENT)
    fields = mlflow.get_experiment(experiment).tags.get(FIELDS_TAG, "").split(",")
    longest = max((len(run.info.run_name) for run in runs), default=0)
    widths = {NAME: _width(longest + 8, 190, 460), "runDateAndNestInfo": 140, "tags.`verdict`": 120}
    widths |= {f"metrics.`{name}`": 80 for name in FIGURES}
    for name in filter(None, dict.fromkeys([*fields, "variant", "seed"])):
        texts = [name, *(run.data.params.get(name, "") for run in runs)]
        widths[f"params.`{name}`"] = _width(max(map(len, texts)), 70, 220)
    widths |= {f"tags.`{FINDING_TAG}`": 700, "duration": 80}
    parents = {run.data.tags.get(PARENT_TAG) for run in runs} - {None}
    return {
        "selectedColumns": [c for c in widths if c.startswith(("params.", "metrics.", "tags."))],
        "columnOrder": ["0", *widths],
        "columnWidths": widths,
        "runsExpanded": dict.fromkeys(parents, True),
        **_charts(),
    }

"""From every network's figures to the study's result."""

from calibrant.conf.schema import Study
from calibrant.study.evaluation import Findings
from calibrant.study.result import StudyResult
from calibrant.tasks.steps import step


@step
def summarise(
    study: Study, findings: list[Findings], work: dict[str, float], gpu_fault: str
) -> StudyResult:
    return StudyResult.of(study, findings, work, gpu_fault)

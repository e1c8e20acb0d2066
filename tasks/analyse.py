"""The steps that need no torch: an analysis of a user's files, and the sharpening demonstration."""

from calibrant.analyses.result import Result
from calibrant.conf.schema import AnalysisJob
from calibrant.data.dataset import Dataset
from calibrant.runtime.store import Store
from calibrant.study import sharpening
from calibrant.tasks.steps import io_step, step

sharpen = step(sharpening.sharpen)


@io_step
def read(job: AnalysisJob, scheduler: str | None, store: Store) -> list[Dataset]:
    return job.analysis.read(job.files, job.columns, scheduler, store)


@io_step
def analyse(job: AnalysisJob, datasets: list[Dataset]) -> Result:
    """It may save a calibrator."""
    return job.analysis.run(*datasets)

"""The task that runs on workers. It touches no file: jobs come in, and networks go back."""

import threading

from calibrant.core import progress
from calibrant.core.errors import CalibrantError
from calibrant.tasks.common import step
from calibrant.training.fingerprint import code_version
from calibrant.training.settings import Job
from calibrant.training.trainer import Failed, Trained, train

stopping = threading.Event()
"""Set while a flow is failing, so that this process's other stacks give up too."""


def _report(steps: int) -> None:
    if stopping.is_set():
        raise CalibrantError("Stopped.")
    progress.advance(steps)


@step
def train_stack(jobs: list[Job], code: str) -> list[Trained | Failed]:
    if code != code_version():
        raise CalibrantError(
            "a worker has other training code. Install the same Calibrant on every host."
        )
    return train(jobs, _report)

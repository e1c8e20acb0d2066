"""The task that runs on workers. It touches no file: jobs come in, and networks go back."""

import threading

from calibrant.core import progress
from calibrant.core.errors import CalibrantError
from calibrant.tasks.common import step
from calibrant.training.fingerprint import code_of
from calibrant.training.settings import Job
from calibrant.training.trainer import Failed, Trained, train

stopping = threading.Event()
"""Set while a flow is failing, so that this process's other stacks give up too."""


def _report(steps: int) -> None:
    if stopping.is_set():
        raise CalibrantError("Stopped.")
    progress.advance(steps)


@step
def train_stack(jobs: list[Job], code: dict[str, str]) -> list[Trained | Failed]:
    """`code` is what the networks' keys stand for. A long-lived worker may have loaded other."""
    for name, version in code_of(jobs[0].recipe).items():
        if code.get(name, version) != version:
            raise CalibrantError(f"a worker has another version of {name}. Update and restart it.")
    return train(jobs, _report)

"""The study's other steps."""

from calibrant.conf.loader import Point
from calibrant.conf.schema import Study
from calibrant.core.errors import CalibrantError
from calibrant.study import images, network
from calibrant.study.kept import Kept
from calibrant.tasks.common import step
from calibrant.tracking.record import Record
from calibrant.training.devices import tune_thread
from calibrant.training.settings import Job


@step
def generate_images(study: Study) -> images.HeldOut:
    return images.generate(study)


@step
def evaluate_network(
    point: Point, job: Job, kept: Kept, key: str, held_out: images.HeldOut, record: Record
) -> network.Evaluated:
    tune_thread()
    if (trained := kept.get(key)) is None:
        raise CalibrantError("its kept network was removed during the run. Run the command again.")
    kept.touch(key)
    return network.evaluate(point, job, trained, held_out, record)

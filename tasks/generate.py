"""Generating a study's held-out images. Training images are drawn as they are used."""

from calibrant.conf.schema import Study
from calibrant.study import held_out
from calibrant.tasks.steps import step


@step
def generate(study: Study) -> held_out.HeldOut:
    return held_out.generate(study)

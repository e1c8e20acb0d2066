"""What a study needs before it starts: checks, and which networks must be trained."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from calibrant import progress
from calibrant.conf.loader import Point, expand
from calibrant.conf.recipe import Job
from calibrant.conf.schema import Study
from calibrant.errors import count
from calibrant.study import contracts
from calibrant.study.cache import NetworkCache
from calibrant.study.code import modules_of
from calibrant.study.hardware import Hardware
from calibrant.study.held_out import images_key
from calibrant.study.keys import keys_of
from calibrant.study.training import devices, trainer
from calibrant.study.training.plugins import is_users_file


class Network(NamedTuple):
    """One variant and seed at one point of a sweep. Several may share a key."""

    point: Point[Study]
    job: Job
    key: str

    @property
    def name(self) -> str:
        return f"{self.job}, {self.point.label}" if self.point.overrides else str(self.job)


def steps_of(stack: dict[str, Job]) -> int:
    return sum(job.recipe.train.steps for job in stack.values())


@dataclass(frozen=True)
class Plan:
    networks: list[Network]
    stacks: list[dict[str, Job]]
    """The networks to train, by key, divided into those that train together."""
    made_at: float = field(default_factory=time.perf_counter)

    @property
    def to_train(self) -> int:
        return sum(map(len, self.stacks))

    @property
    def reused(self) -> int:
        return len({network.key for network in self.networks}) - self.to_train

    @property
    def swept(self) -> list[str]:
        return list({key: None for network in self.networks for key in network.point.overrides})

    def announce(self) -> None:
        if self.stacks:
            steps = sum(map(steps_of, self.stacks))
            progress.stage(f"Training {count(self.to_train, 'network')}", steps)

    def by_images(self) -> Iterator[tuple[Study, list[Network]]]:
        """A study for each set of held-out images, and the networks that share it."""
        for _, group in groupby(self.networks, lambda network: images_key(network.point.config)):
            members = list(group)
            yield members[0].point.config, members


def check_devices(study: Study, hardware: Hardware) -> None:
    for point in expand(study):
        hardware.resolve(point.config.jobs()[0])


def check(study: Study, hardware: Hardware | None) -> None:
    """Refuse a missing device, or a user's code that breaks its contract."""
    studies = [point.config for point in expand(study)]
    contracts.check_params(studies)
    if hardware:
        check_devices(study, hardware)
    for own in studies:
        contracts.check(own, [gate.name for gate in study.gates()])


def plan(study: Study, hardware: Hardware, cache: NetworkCache, *, fresh: bool) -> Plan:
    check(study, hardware)
    points = expand(study)
    jobs = {job: hardware.resolve(job) for point in points for job in point.config.jobs()}
    keys, missing = dict[Job, str](), dict[str, Job]()
    for job, known in zip(jobs, keys_of(list(jobs), list(jobs.values())), strict=True):
        kept = (key for key in known if not fresh and _suits(cache.get(key), jobs[job]))
        keys[job] = next(kept, "")
        if not keys[job]:
            keys[job] = known[0]
            missing.setdefault(known[0], jobs[job])
    key_of = {job: key for key, job in missing.items()}
    stacks = devices.plan(list(key_of), hardware.gpus, hardware.cpus)
    return Plan(
        [Network(point, job, keys[job]) for point in points for job in point.config.jobs()],
        [{key_of[job]: job for job in stack} for stack in stacks],
    )


def _suits(network: trainer.Trained | None, job: Job) -> bool:
    """Keys of the first release say `auto`, so what was really used is read from the network."""
    train = job.recipe.train
    if network is None or network.device.startswith("cpu") != (train.device == "cpu"):
        return False
    return network.precision == train.precision or train.network == "filter"  # always float32


def users_modules(study: Study) -> list[Path]:
    """The files of the user's own code that the study runs."""
    files = modules_of(name for point in expand(study) for name in point.config.callables).values()
    return sorted(file.resolve() for file in files if is_users_file(str(file)))

"""The key of a trained network. It follows what decides the weights, and nothing else."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import torch

from calibrant.conf.recipe import Job, Recipe
from calibrant.study.code import code_of, trainer_version
from calibrant.study.training.batches import batches
from calibrant.study.training.chance import CPU
from calibrant.study.training.networks import build
from calibrant.study.training.objectives import settings_used
from calibrant.study.training.plugins import parameters_of
from calibrant.study.training.sources import source_of
from calibrant.study.training.variants import OPTIONAL
from calibrant.study.trial import try_a_step

FIRST_TRAINER = "fdb4e69065c6161d9c97a4c9a3d99c638871021f96afd5c00e1a7e5e7187e4df"
"""The trainer's version in the keys of release 0.1.0."""
EARLIER_TRAINERS = ("f78774ec807f7e9e5dc7d42f881beda930418a02c1b5c061290463f6cf22abef",)
"""Its versions in later keys."""
EARLIER_TORCH = "2.13.0"
"""The version of torch that those were released with."""
TRAINS_AS_THE_FIRST = "6495b6a7b62d1902f85049e5a89db703b65ef1d3a5781e339b5e4f3369db1746"
"""The `trainer_version` that is known to give the same weights as all those."""
ITEMS = ("inputs", "position", "visible", "label")
NOT_IN_THE_FIRST: Any = {
    "data": {"dataset"},
    "target": {"smoothing"},
    "train": {"location_loss"},
    "params": True,
}


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.digest()


def _bytes_of(tensors: Iterable[torch.Tensor]) -> Iterable[bytes]:
    return (t.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes() for t in tensors)


def _own_parts(recipe: Recipe, seed: int) -> Iterable[bytes]:
    """What a user's code contributes. Hashing what it yields also covers the files it reads."""
    if recipe.train.is_own:
        yield from _bytes_of(build(recipe.train, seed, recipe.params).state_dict().values())
    if recipe.data.own:
        source, steps = source_of(recipe.data, recipe.params), recipe.train.steps
        size, fixed = source.size("train"), recipe.data.train_images
        if size and fixed:
            for part in source.sample("train", fixed, seed):
                yield from _bytes_of(part)
            return
        if size:  # one epoch shows every item
            steps = min(steps, math.ceil(size / recipe.train.batch))
        for batch in islice(batches(recipe, source, seed, CPU, 1), steps):
            yield from _bytes_of(values for name, values in batch.items() if name in ITEMS)


def _first_step(job: Job) -> bytes:
    """It shows a change in a file that a user's loss reads. Rounding hides the CPU's own noise."""
    if not job.steps_in_own_code:
        return b""
    found = try_a_step(job, source_of(job.recipe.data, job.recipe.params))
    return " ".join(f"{value:.4g}" for value in found.tolist()).encode()


def _settings(job: Job) -> bytes:
    """The recipe, less what this variant ignores."""
    settings, used = job.recipe.model_dump(mode="json"), settings_used(job.variant)
    if job.variant == "spread" and job.recipe.train.probes:  # its probes are kept as confidences
        used += ("target.within",)
    for section, _, name in (key.partition(".") for key in OPTIONAL if key not in used):
        del settings[section][name]
    # Settings that are not in use are left out, so that a new one changes no key.
    for section, name in (("data", "dataset"), ("train", "location_loss")):
        if settings[section][name] is None:
            del settings[section][name]
    taken = {key for name in job.callables for key in parameters_of(name)}
    params = {key: value for key, value in sorted(settings.pop("params").items()) if key in taken}
    return json.dumps(settings | ({"params": params} if params else {})).encode()


def _key(code: dict[str, str], settings: bytes, own: bytes, job: Job) -> str:
    shared = _digest([repr(sorted(code.items())).encode(), settings, own])
    return _digest([shared, str(job).encode()]).hex()[:32]


def keys_of(jobs: Sequence[Job], resolved: Sequence[Job]) -> list[list[str]]:
    """Each job's key, then those under which earlier releases kept the same network.

    `resolved` has the jobs with the device and the precision that they will really use.
    """
    code_for, step_for = cache(code_of), cache(_first_step)
    own_for = cache(lambda recipe, seed: _digest(_own_parts(recipe, seed)))

    def keys(asked: Job, job: Job) -> Iterator[str]:
        code, own = code_for(tuple(job.callables)), own_for(job.recipe, job.seed)
        yield _key(code, _settings(job), own + step_for(job._replace(seed=0)), job)
        if trainer_version() != TRAINS_AS_THE_FIRST:
            return
        for then in (code, code | {"torch": EARLIER_TORCH}):
            for trainer in EARLIER_TRAINERS:
                yield _key(then | {"Calibrant": trainer}, _settings(job), own, job)
            if not job.callables:
                settings = asked.recipe.model_dump_json(exclude=NOT_IN_THE_FIRST).encode()
                yield _key(then | {"Calibrant": FIRST_TRAINER}, settings, own, job)

    return [list(keys(*pair)) for pair in zip(jobs, resolved, strict=True)]

"""The key of a trained network. It follows what decides the weights, and nothing else."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

import torch

from calibrant.conf.recipe import Job, Recipe
from calibrant.study.code import code_of, trainer_version
from calibrant.study.training.images import CPU, batches
from calibrant.study.training.networks import build
from calibrant.study.training.variants import OPTIONAL, VARIANTS

FIRST_TRAINER = "fdb4e69065c6161d9c97a4c9a3d99c638871021f96afd5c00e1a7e5e7187e4df"
"""The trainer's version in the keys of release 0.1.0."""
EARLIER_TRAINERS = ("f78774ec807f7e9e5dc7d42f881beda930418a02c1b5c061290463f6cf22abef",)
"""Its versions in later keys."""
EARLIER_TORCH = "2.13.0"
"""The version of torch that those were released with."""
TRAINS_AS_THE_FIRST = "5828e46b29cda2375406abf7ee2a094f5bb2307cab9b5a0131f6f2762129ea3b"
"""The `trainer_version` that is known to give the same weights as all those."""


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
        yield from _bytes_of(build(recipe.train, seed).state_dict().values())
    if recipe.data.source:
        for batch in islice(batches(recipe, seed, CPU, 1), recipe.train.steps):
            yield from _bytes_of((batch.inputs, batch.position, batch.visible))


def _settings(job: Job) -> bytes:
    """The recipe, less what this variant ignores."""
    settings, used = job.recipe.model_dump(mode="json"), VARIANTS[job.variant].uses
    if job.variant == "spread" and job.recipe.train.probes:  # its probes are kept as confidences
        used += ("target.within",)
    for section, _, name in (key.partition(".") for key in OPTIONAL if key not in used):
        del settings[section][name]
    return json.dumps(settings).encode()


def _key(code: dict[str, str], settings: bytes, own: bytes, job: Job) -> str:
    shared = _digest([repr(sorted(code.items())).encode(), settings, own])
    return _digest([shared, str(job).encode()]).hex()[:32]


def keys_of(jobs: Sequence[Job], resolved: Sequence[Job]) -> list[list[str]]:
    """Each job's key, then those under which earlier releases kept the same network.

    `resolved` has the jobs with the device and the precision that they will really use.
    """
    code_for = cache(code_of)
    own_for = cache(lambda recipe, seed: _digest(_own_parts(recipe, seed)))

    def keys(asked: Job, job: Job) -> Iterator[str]:
        code, own = code_for(job.recipe), own_for(job.recipe, job.seed)
        yield _key(code, _settings(job), own, job)
        if trainer_version() != TRAINS_AS_THE_FIRST:
            return
        for then in (code, code | {"torch": EARLIER_TORCH}):
            for trainer in EARLIER_TRAINERS:
                yield _key(then | {"Calibrant": trainer}, _settings(job), own, job)
            if not job.recipe.uses_own_code:
                settings = asked.recipe.model_dump_json().encode()
                yield _key(then | {"Calibrant": FIRST_TRAINER}, settings, own, job)

    return [list(keys(*pair)) for pair in zip(jobs, resolved, strict=True)]

"""The key of a trained network: it changes whenever training could give another result."""

import hashlib
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import torch

from calibrant.training.data import CPU, batches
from calibrant.training.networks import build
from calibrant.training.plugins import is_users_file, resolve
from calibrant.training.settings import Job, Recipe

_HERE = Path(__file__).parent
_TRAINING_CODE = [
    _HERE.parent / "heads.py",
    *(p for p in _HERE.glob("*.py") if p.stem not in ("ideal", "predict", "fingerprint")),
]


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.digest()


def _bytes_of(tensors: Iterable[torch.Tensor]) -> Iterable[bytes]:
    return (t.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes() for t in tensors)


def _network_code(name: str) -> list[Path]:
    """The network's module, and every loaded module of the user's own, such as its helpers."""
    resolve(name)
    files = {getattr(sys.modules[name.split(":")[0]], "__file__", None)}
    for key, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if path and is_users_file(path) and not key.startswith(("calibrant.", "__")):
            files.add(path)
    return [Path(path) for path in files if path and Path(path).is_file()]


def _own_parts(recipe: Recipe, seed: int) -> Iterable[bytes]:
    """What a user's code contributes. Hashing what it yields also covers the files it reads."""
    if recipe.train.is_own:
        yield from sorted(path.read_bytes() for path in _network_code(recipe.train.network))
        yield from _bytes_of(build(recipe.train, seed).state_dict().values())
    if recipe.data.source:
        for batch in islice(batches(recipe, seed, CPU, 1), recipe.train.steps):
            yield from _bytes_of(batch)


def code_version() -> str:
    return _digest(path.read_bytes() for path in sorted(_TRAINING_CODE)).hex()


def fingerprints(jobs: Sequence[Job]) -> dict[Job, str]:
    code = f"{code_version()} {torch.__version__}".encode()
    shared = {
        (recipe, seed): _digest(
            [code, recipe.model_dump_json().encode(), _digest(_own_parts(recipe, seed))]
        )
        for recipe, seed in dict.fromkeys((job.recipe, job.seed) for job in jobs)
    }
    return {
        job: _digest([shared[job.recipe, job.seed], str(job).encode()]).hex()[:32] for job in jobs
    }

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


_FIRST_SEEN: dict[Path, str] = {}


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.digest()


def _bytes_of(tensors: Iterable[torch.Tensor]) -> Iterable[bytes]:
    return (t.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes() for t in tensors)


def _version(path: Path) -> str:
    """A file edited since it was loaded gets a version of its own: either code may be running."""
    now = hashlib.sha256(path.read_bytes()).hexdigest()
    first = _FIRST_SEEN.setdefault(path, now)
    return now if now == first else f"{first} {now}"


def code_version() -> str:
    return _digest(_version(path).encode() for path in sorted(_TRAINING_CODE)).hex()


def code_of(recipe: Recipe) -> dict[str, str]:
    """The version of all code that this process would train the recipe with, by name.

    For a user's own study that includes every loaded module of theirs, such as helpers.
    """
    found = {"Calibrant": code_version(), "torch": torch.__version__.partition("+")[0]}
    own = [name for name in (recipe.train.network, recipe.data.source) if name and ":" in name]
    named = {name.split(":")[0]: resolve(name) for name in own}
    for key, module in list(sys.modules.items()) if own else ():
        path = getattr(module, "__dict__", {}).get("__file__") or ""
        theirs = is_users_file(path) and not key.startswith(("calibrant.", "__"))
        if (key in named or theirs) and Path(path).is_file():
            found[f"the module {key}"] = _version(Path(path))
    return found


def _own_parts(recipe: Recipe, seed: int) -> Iterable[bytes]:
    """What a user's code contributes. Hashing what it yields also covers the files it reads."""
    if recipe.train.is_own:
        yield from _bytes_of(build(recipe.train, seed).state_dict().values())
    if recipe.data.source:
        for batch in islice(batches(recipe, seed, CPU, 1), recipe.train.steps):
            yield from _bytes_of(batch)


def fingerprints(jobs: Sequence[Job]) -> dict[Job, str]:
    code = {r: repr(sorted(code_of(r).items())).encode() for r in {job.recipe for job in jobs}}
    shared = {
        (recipe, seed): _digest(
            [code[recipe], recipe.model_dump_json().encode(), _digest(_own_parts(recipe, seed))]
        )
        for recipe, seed in dict.fromkeys((job.recipe, job.seed) for job in jobs)
    }
    return {
        job: _digest([shared[job.recipe, job.seed], str(job).encode()]).hex()[:32] for job in jobs
    }


code_version()  # notes the files as they are now, when they are loaded

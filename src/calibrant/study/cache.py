"""Finished networks, kept under their keys. Each is one checksummed safetensors file."""

import hashlib
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from safetensors import SafetensorError, safe_open

from calibrant.conf.recipe import Job
from calibrant.files import replacing
from calibrant.runtime.store import Store

if TYPE_CHECKING:
    from calibrant.study.training.trainer import Trained

VERSION = "1"
DAY = 86_400


def _checksum(key: str, tensors: dict[str, Any]) -> str:
    from safetensors.torch import save

    return hashlib.sha256(key.encode() + save(tensors)).hexdigest()


class NetworkCache:
    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.root / "networks"

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.safetensors"

    def put(self, key: str, job: Job, trained: Trained) -> None:
        from safetensors.torch import save

        tensors = {
            f"{part}/{name}": t
            for part in ("weights", "history")
            for name, t in getattr(trained, part).items()
        }
        metadata = {
            "version": VERSION,
            "checksum": _checksum(key, tensors),
            "variant": job.variant,
            "seed": str(job.seed),
            "recipe": job.recipe.model_dump_json(),
            "device": trained.device,
            "precision": trained.precision,
        }
        self._store.folder(self._folder.name)
        with replacing(self._path(key)) as scratch:
            scratch.write_bytes(save(tensors, metadata))

    def get(self, key: str) -> Trained | None:
        """None if the entry is absent or damaged."""
        from calibrant.study.training.trainer import Trained

        try:
            with safe_open(self._path(key), "pt") as file:
                metadata, names = file.metadata() or {}, file.keys()
                tensors = {name: file.get_tensor(name).clone() for name in names}
            if metadata["version"] != VERSION or metadata["checksum"] != _checksum(key, tensors):
                return None
            weights, history = (
                {name.removeprefix(part): t for name, t in tensors.items() if name.startswith(part)}
                for part in ("weights/", "history/")
            )
            return Trained(weights, history, metadata["device"], metadata["precision"])
        except OSError, SafetensorError, KeyError:
            return None

    def touch(self, key: str) -> None:
        """Mark an entry as just used, which spares it from pruning."""
        self._path(key).touch()

    def table(self) -> pl.DataFrame:
        rows = []
        for path in sorted(self._folder.glob("*.safetensors"), key=lambda p: -p.stat().st_mtime):
            try:
                with safe_open(path, "np") as file:
                    metadata = file.metadata() or {}
                train = json.loads(metadata["recipe"])["train"]
                about = {
                    "variant": metadata["variant"],
                    "seed": int(metadata["seed"]),
                    "network": train["network"],
                    "steps": train["steps"],
                }
            except OSError, SafetensorError, KeyError, ValueError:
                about = {"variant": "(damaged)"}
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(path.stat().st_mtime))
            rows.append(
                {"key": path.stem[:12], **about, "bytes": path.stat().st_size, "last_used": used}
            )
        return pl.DataFrame(rows, infer_schema_length=None)

    def prune(self, days: float) -> int:
        """Remove what has not been used for this long, and return how many entries that was."""

        def older(pattern: str, days: float) -> list[Path]:
            return [
                p
                for p in self._folder.glob(pattern)
                if time.time() - p.stat().st_mtime >= days * DAY
            ]

        unused = older("*.safetensors", days)
        for path in unused + older(".*.partial", 1):
            path.unlink(missing_ok=True)
        return len(unused)

"""Files' figures, kept under a key of their content, their settings and the code."""

import hashlib
import json
import time
import zipfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from calibrant.analyses.logged import FILE
from calibrant.batch.evaluation import Evaluated
from calibrant.batch.plan import Item
from calibrant.batch.scoring import Scores
from calibrant.calibrators import METHODS
from calibrant.data.options import paths
from calibrant.errors import CalibrantError
from calibrant.files import replacing
from calibrant.formats.locations import list_files
from calibrant.formats.source import Source
from calibrant.formats.window import window_of
from calibrant.runtime.store import Store
from calibrant.runtime.versions import code_version
from calibrant.stats.noise import Noise

SUMMARY = "summary.json"
UNUSED_SECONDS = 90 * 86_400
PLAIN = ("curves", "cautions", "notes", "run_id")


class EvaluationCache:
    """`place` is where runs are logged, since an entry names the run that has its predictions.

    An entry that has not been logged yet holds those itself, and serves any place.
    """

    def __init__(self, store: Store, place: str = "", *, fresh: bool = False) -> None:
        self._place = hashlib.sha256(place.encode()).hexdigest()[:16]
        self._folder, self._fresh = store.folder("evaluations"), fresh
        self._digest = cache(_digest)  # many files may share one table of labels

    def key(self, item: Item, fitted_on: str) -> str:
        """Empty if it cannot be read. `fitted_on` is the key of its calibrator's file."""
        item = item.anchored()
        columns, calibrator, notes = item.settled
        try:
            contents = [self._digest(path) for path in (item.source, *paths(columns).values())]
            window = window_of(columns)
        except CalibrantError:
            return ""
        settings = (
            replace(item.options, rank="brier", fit=None),
            replace(columns, until=None),
            window,
        )
        fit = item.fits, fitted_on, item.problem, calibrator and calibrator.to_dict(), notes
        versions = code_version(), np.__version__, pl.__version__
        return hashlib.sha256(repr((contents, settings, fit, versions)).encode()).hexdigest()

    def put(self, found: Evaluated) -> None:
        if found.problem or not (found.key and found.scores):
            return
        scores = found.scores
        summary = {name: getattr(found, name) for name in PLAIN} | {
            "figures": scores.figures,
            "noise": {
                name: [parts.tolist(), *rest] for name, (parts, *rest) in scores.noise.items()
            },
            "about": [scores.cases, scores.has_ids, scores.question],
            "calibrator": found.calibrator and found.calibrator.to_dict(),
        }
        logged, unlogged = self._paths(found.key)
        path, left_out = (logged, {FILE}) if found.run_id else (unlogged, set())
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(SUMMARY, json.dumps(summary))
            for name in found.files.keys() - left_out:
                archive.writestr(name, found.files[name])
        if found.run_id:
            unlogged.unlink(missing_ok=True)

    def get(self, key: str) -> Evaluated | None:
        """None if the entry is absent or damaged."""
        path = next(filter(Path.exists, self._paths(key)), None)
        if self._fresh or not key or path is None:
            return None
        try:
            with zipfile.ZipFile(path) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            summary = json.loads(files.pop(SUMMARY))
            path.touch()
        except OSError, zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError:
            return None
        noise = {n: Noise(np.array(parts), *rest) for n, (parts, *rest) in summary["noise"].items()}
        saved = summary["calibrator"]
        return Evaluated(
            Scores(summary["figures"], noise, *summary["about"]),
            calibrator=saved and METHODS[saved["method"]].from_dict(saved),
            files=files,
            key=key,
            reused_from=summary["run_id"],
            **{name: summary[name] for name in PLAIN},
        )

    def prune(self) -> None:
        for path in self._folder.iterdir():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                    path.unlink()

    @property
    def is_empty(self) -> bool:
        return not any(self._folder.iterdir())

    def _paths(self, key: str) -> tuple[Path, Path]:
        return self._folder / f"{key}-{self._place}.zip", self._folder / f"{key}.unlogged"


def _digest(path: str) -> str:
    return repr([(source.name, _of_file(source)) for source in list_files(path).sources])


def _of_file(source: Source) -> str:
    """To fetch a file from an object store would cost much, so its time of writing serves."""
    with source.reading():
        if source.store:
            about = source.store.get_file_info(source.path)
            return f"{about.size} {about.mtime_ns}"
        with Path(source.path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

"""Telling one build of Calibrant from another, even between releases."""

import hashlib
from functools import cache
from pathlib import Path

ELSEWHERE = ("cli", "conf", "flows", "tasks", "study", "examples")
"""The packages that play no part in a file's figures."""


@cache
def code_version() -> str:
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        if path.relative_to(root).parts[0] not in ELSEWHERE:
            digest.update(path.read_bytes())
    return digest.hexdigest()

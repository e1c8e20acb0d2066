"""calibrant example"""

from pathlib import Path
from typing import Literal

from calibrant.cli.output import command
from calibrant.errors import InputError
from calibrant.files import replacing

COLUMNS = "--score prob --label label"
TO_TRY = {
    "audit": f"audit preds.csv {COLUMNS}",
    "calibrate": f"calibrate validation.csv {COLUMNS}",
    "evaluate": f"evaluate 'preds/{{model}}/{{seed}}/{{split}}.parquet' {COLUMNS} --fit split=val",
    "monitor": f"audit log {COLUMNS} --truth labels --id id --time day --every 1d --delay 2d",
}


def example(job: Literal["audit", "calibrate", "evaluate", "monitor"] = "audit", /) -> None:
    """Write simulated predictions into this folder, to try a job on. It replaces nothing.

    Parameters
    ----------
    job
        The page of the manual that they are for.
    """
    from calibrant.examples import files

    tables = dict(getattr(files, job)())
    names = list(dict.fromkeys("".join(name.partition("/")[:2]) for name in tables))
    if taken := [name for name in names if Path(name).exists(follow_symlinks=False)]:
        raise InputError(f"There is already a {taken[0]} here. Try this in another folder.")
    for name, table in tables.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(name)) as scratch:
            (table.write_csv if name.endswith(".csv") else table.write_parquet)(scratch)
    print(f"Wrote {' and '.join(names)}. Try:\n  {command()} {TO_TRY[job]}")

"""calibrant networks"""

from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.output import Json, console
from calibrant.errors import InputError, count
from calibrant.files import to_json


def networks(
    *, prune: Annotated[float | None, Parameter(name="--prune")] = None, json: Json = False
) -> None:
    """List the trained networks that are kept for reuse.

    Parameters
    ----------
    prune
        First remove those unused for this many days; 0 removes all. MLflow keeps its own copies.
    """
    from calibrant.report.page import Page, Table
    from calibrant.report.text import show
    from calibrant.runtime.store import Store
    from calibrant.study.cache import NetworkCache

    if prune is not None and not prune >= 0:
        raise InputError(f"--prune takes a number of days from 0 up, not {prune}.")
    kept = NetworkCache(store := Store())
    removed = 0 if prune is None else kept.prune(prune)
    table = kept.table()
    if json:
        print(to_json({"removed": removed, "networks": table}))
        return
    lead = f"{count(table.height, 'network')} kept" + (
        "." if prune is None else f", {removed:,} removed."
    )
    show(Page(str(store.root), [lead], [Table("Most recently used first", table)]), console())

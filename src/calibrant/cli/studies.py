"""Commands that run and inspect studies."""

import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.output import Json, Output, console, give_flow
from calibrant.core.errors import InputError, count
from calibrant.core.files import to_json

if TYPE_CHECKING:
    from calibrant.conf.schema import Config

Arguments = Annotated[
    str,
    Parameter(
        name="CONFIG", help="A preset or a YAML file, then overrides: train.steps=500 seeds=[0,1]."
    ),
]
Fresh = Annotated[bool, Parameter(help="Retrain networks that are already kept.")]
Scheduler = Annotated[str | None, Parameter(help="Train on the workers of this Dask scheduler.")]
TERMINAL = Output()


def _launch(config: "Config", fresh: bool, scheduler: str | None, output: Output) -> None:
    from calibrant.flows.launch import run
    from calibrant.flows.options import Options

    output.check(getattr(config, "file", None))
    give_flow(lambda: run(config, Options(fresh=fresh, scheduler=scheduler)), output)


def run(
    *arguments: Arguments,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
    output: Output = TERMINAL,
) -> None:
    """Run a study or an audit configuration, and log it to MLflow."""
    from calibrant.conf.loader import load

    _launch(load(arguments), fresh, scheduler, output)


def sweep(
    *arguments: Arguments,
    dry_run: bool = False,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
    output: Output = TERMINAL,
) -> None:
    """Run a study at every combination of values, as in: sweep quick data.noise=0.1,0.2.

    Parameters
    ----------
    dry_run
        Only show the points, and how many networks need training.
    """
    from calibrant.conf.loader import expand, load

    config = load(arguments, axes=True)
    if config.kind != "study":
        raise InputError(f"Only a study can be swept. For {config.name}, use calibrant run.")
    if not dry_run:
        return _launch(config, fresh, scheduler, output)
    from calibrant.core.store import Store
    from calibrant.study.kept import Kept
    from calibrant.study.planning import check, plan

    check(config, local=not scheduler)
    points = expand(config)
    keys, missing = plan(points, Kept(Store()), fresh=fresh)
    counts = {"trained": 0, "to_train": len(missing), "reused": len(keys) - len(missing)}
    total = (
        f"{count(len(points), 'point')}: {count(len(missing), 'network')} to train, "
        f"{counts['reused']:,} to reuse."
    )
    document = counts | {
        "points": [{"overrides": point.overrides, "variants": {}} for point in points]
    }
    print(
        to_json(document) if output.json else "\n".join([*(point.label for point in points), total])
    )
    return None


def presets(*, json: Json = False) -> None:
    """List the presets."""
    from calibrant.conf.loader import load, preset_names

    known = {name: load([name]).description for name in preset_names()}
    print(
        to_json(known) if json else "\n".join(f"{name:<19}{text}" for name, text in known.items())
    )


def config(*arguments: Arguments, json: Json = False) -> None:
    """Print a configuration with every value resolved."""
    import yaml

    from calibrant.conf.loader import anchored, load

    resolved = anchored(load(arguments, axes=True)).model_dump(mode="json")
    if json:
        print(to_json(resolved))
    else:
        yaml.safe_dump(resolved, sys.stdout, sort_keys=False, allow_unicode=True)


def networks(
    *, prune: Annotated[float | None, Parameter(name="--prune")] = None, json: Json = False
) -> None:
    """List the trained networks that are kept for reuse.

    Parameters
    ----------
    prune
        First remove those unused for this many days; 0 removes all. MLflow keeps its own copies.
    """
    from calibrant.core.store import Store
    from calibrant.report.page import Page, Table
    from calibrant.report.text import show
    from calibrant.study.kept import Kept

    if prune is not None and not prune >= 0:
        raise InputError(f"--prune takes a number of days from 0 up, not {prune}.")
    kept = Kept(store := Store())
    removed = 0 if prune is None else kept.prune(prune)
    table = kept.table()
    if json:
        print(to_json({"removed": removed, "networks": table}))
        return
    lead = f"{count(table.height, 'network')} kept" + (
        "." if prune is None else f", {removed:,} removed."
    )
    show(Page(str(store.root), [lead], [Table("Most recently used first", table)]), console())

"""calibrant schedule"""

import re
import sys
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from cyclopts import Parameter

from calibrant.cli.output import Json, command
from calibrant.cli.run import Arguments, Scheduler, quiet_prefect
from calibrant.errors import InputError, printable, suggest
from calibrant.files import to_json
lazy from calibrant.runtime.prefect_server import is_shared, prefect_api

if TYPE_CHECKING:
    from calibrant.runtime.store import Store

UNITS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}


def _interval(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)\s*([smhd]?)", text.strip().lower())
    if not match or (seconds := float(match[1]) * UNITS[match[2]]) < 1:
        raise InputError(
            f'--every takes a time of at least a second, such as 90s, 15m, 6h or 1d, not "{text}".'
        )
    return timedelta(seconds=seconds)


def _check_zone(timezone: str) -> None:
    from zoneinfo import available_timezones

    if timezone not in (known := available_timezones() | {"UTC"}):
        raise InputError(
            f'"{timezone}" is not a time zone, such as Europe/Paris.{suggest(timezone, known)}'
        )


def _described(entry: dict[str, Any]) -> str:
    last = "{ended}, {result}. {finding}".format(**entry["last"]) if entry["last"] else "none yet"
    head = "{name}: {kind}, {when}".format(**entry)
    head += f", on the pool {entry['pool']}" if is_shared() else ""
    return printable(f"{head}\n  Last run: {last}\n  Next run: {entry['next'] or 'none is due'}")


def _tell(name: str, outcome: dict[str, str], file: TextIO) -> None:
    print(
        printable("{ended}  {0} {result}. {finding}".format(name, **outcome)), file=file, flush=True
    )


def _is_served(store: Store) -> bool:
    from filelock import Timeout

    try:
        with store.lock("schedules").acquire(blocking=False):
            return False
    except Timeout:
        return True


def schedule(
    *arguments: Arguments,
    cron: str | None = None,
    every: Annotated[str | None, Parameter(alias="--interval")] = None,
    timezone: str = "UTC",
    name: str | None = None,
    same_seeds: bool = False,
    scheduler: Scheduler = None,
    pool: str | None = None,
    port: int = 4200,
    show: Annotated[bool, Parameter(name="--list")] = False,
    remove: str | None = None,
    json: Json = False,
) -> None:
    """Run a study or an analysis on a schedule. With no arguments, serve those already made.

    Parameters
    ----------
    cron
        When to run, as in '0 3 * * *'.
    every
        Or how often, as in 90s, 15m, 6h or 1d.
    timezone
        The zone that --cron is read in.
    name
        The schedule's name, by default the configuration's. One of the same name is replaced.
    same_seeds
        Keep the configured seeds, instead of drawing new ones for each run.
    pool
        Hand the runs to this Prefect work pool, and exit. Needs PREFECT_API_URL.
    port
        The local Prefect server's port, when PREFECT_API_URL is not set; 0 picks a free one.
    show
        List the schedules, each with its last result and its next run, and exit.
    remove
        Remove the schedule of this name, and exit.
    """
    from filelock import Timeout

    from calibrant.conf.loader import load
    from calibrant.conf.schema import Study
    from calibrant.flows.launch import check
    from calibrant.flows.options import Options
    from calibrant.runtime.store import Store

    adding, managing = bool(arguments or cron or every or pool), bool(show or remove)
    if adding and (managing or (cron is None) == (every is None)):
        raise InputError(
            "To add a schedule, pass one of --cron and --every, and neither --list nor --remove."
        )
    if pool and not is_shared():
        raise InputError("--pool needs PREFECT_API_URL: the server that the pool's workers use.")
    config = load(arguments, axes=True) if adding else None
    interval = None if every is None else _interval(every)
    _check_zone(timezone)
    if name and not re.fullmatch(r"[\w .-]{1,100}", name):
        raise InputError("--name may hold letters, digits, spaces, dots and hyphens.")
    store = Store()
    quiet_prefect()
    serving = store.lock("schedules")
    if not (managing or pool):
        try:
            serving.acquire(blocking=False)
        except Timeout:
            print("Another command is already serving this store's schedules.", file=sys.stderr)
    serves = serving.is_locked

    with prefect_api(store, port if serves else None) as ready:
        from calibrant.flows import schedules

        if config:
            when = schedules.timetable(cron, interval, timezone)
            options = Options(
                # A store that is served here is found through the environment, so it may be moved.
                store=str(store.root) if pool else None,
                scheduler=scheduler,
                new_seeds=not same_seeds,
                schedule=name or re.sub(r"[^\w .-]", "-", config.name),
            )
            check(config, options)
        if isinstance(config, Study):
            from calibrant.study import hardware, planning

            planning.check(config, None if scheduler or pool else hardware.hardware_for(config))
        url = ready()
        if remove:
            schedules.remove(store, remove)
            print(printable(f"Removed {remove}."), file=sys.stderr)
        if config:
            schedules.add(store, config, options, when, pool or schedules.own_pool(store))
        known = schedules.listed(store)
        text = "\n".join(map(_described, known)) or "There are no schedules."
        print(to_json({"schedules": known}) if json else text, flush=True)
        if serves and known:
            place = url.removesuffix("/api")
            print(f"Serving. Runs and parameters are at {place}. Ctrl-C stops it.", file=sys.stderr)
            schedules.serve(store, url, partial(_tell, file=sys.stderr if json else sys.stdout))
        elif show and known and not is_shared() and not _is_served(store):
            print(f"None will run until they are served: {command()} schedule", file=sys.stderr)

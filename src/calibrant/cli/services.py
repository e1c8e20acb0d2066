"""Commands that keep running until they are stopped."""

import os
import re
import sys
from datetime import timedelta
from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.output import Json, quiet_prefect
from calibrant.cli.studies import Arguments, Scheduler
from calibrant.core.errors import InputError, suggest
from calibrant.core.files import to_json

UNITS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}


def ui(
    *, port: int = 5000, browser: Annotated[bool, Parameter(negative="--no-browser")] = True
) -> None:
    """Open MLflow's UI on the runs table.

    Parameters
    ----------
    port
        The port on 127.0.0.1; 0 picks a free one.
    browser
        Open the link in a browser, if this is a terminal.
    """
    import webbrowser

    from calibrant.core.interrupts import interruptible
    from calibrant.core.store import Store

    def announce(link: str) -> None:
        print(link, flush=True)
        has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if browser and has_screen and sys.stdout.isatty():
            webbrowser.open(link)

    def serve() -> None:
        from calibrant.tracking.tracker import Tracker
        from calibrant.tracking.ui import runs_link, serving

        (tracker := Tracker(Store())).close_dead_runs()
        if tracker.uri.startswith("http"):
            return announce(runs_link(tracker, re.sub("//[^/]*@", "//", tracker.uri)))
        with serving(tracker, port) as (server, link):
            announce(link)
            print("Serving MLflow. Ctrl-C stops it.", file=sys.stderr)
            return server.wait()

    interruptible(serve)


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
    """Run a study or an audit on a schedule. With no arguments, serve the schedules already made.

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
        List the schedules, and exit.
    remove
        Remove the schedule of this name, and exit.
    """
    from filelock import Timeout

    from calibrant.conf.loader import load
    from calibrant.core.interrupts import interruptible
    from calibrant.core.privacy import without_password
    from calibrant.core.store import Store
    from calibrant.flows.options import Options
    from calibrant.flows.server import prefect_api

    adding, managing = bool(arguments or cron or every or pool), bool(show or remove)
    if adding and (managing or (cron is None) == (every is None)):
        raise InputError(
            "To add a schedule, pass one of --cron and --every, and neither --list nor --remove."
        )
    if pool and not os.environ.get("PREFECT_API_URL"):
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

    def serve() -> None:
        with prefect_api(store, port if serves else None) as ready:
            from calibrant.flows import schedules

            when = schedules.timetable(cron, interval, timezone) if config else None
            if config and config.kind == "study":
                from calibrant.study.planning import check

                check(config, local=not (scheduler or pool))
            url = ready()
            if remove:
                schedules.remove(remove)
            if config and when:
                label = name or re.sub(r"[^\w .-]", "-", config.name)
                # A store that is served here is found through the environment, so it may be moved.
                home = str(store.root) if pool else None
                options = Options(
                    store=home, scheduler=scheduler, new_seeds=not same_seeds, schedule=label
                )
                schedules.add(label, config, options, when, pool or schedules.own_pool(store))
            known = schedules.listed()
            lines = [
                f"{entry['name']}: {entry['kind']}, {entry['when']}, on the pool {entry['pool']}"
                for entry in known
            ]
            print(
                to_json({"schedules": known})
                if json
                else "\n".join(lines) or "There are no schedules.",
                flush=True,
            )
            if not (serves and known):
                return
            address = without_password(url).removesuffix("/api")
            print(
                f"Serving. Runs and parameters are at {address}. Ctrl-C stops it.", file=sys.stderr
            )
            schedules.serve(store, url)

    interruptible(serve)


def worker(
    address: str = "", /, *, host: str = "127.0.0.1", port: int = 8786, cpus: int = 0
) -> None:
    """Start Dask workers for training: one for each GPU, or CPU workers where there is none.

    Parameters
    ----------
    address
        The scheduler to join. Without one, a scheduler is started too.
    host
        The address to listen on. Whoever can reach it can run code on this machine.
    port
        The new scheduler's port; 0 picks a free one.
    cpus
        The number of CPU workers; 0 is one for each core.
    """
    from calibrant.core.children import child, listen
    from calibrant.core.interrupts import interruptible

    if not 0 <= cpus <= 1_024:
        raise InputError(f"--cpus must be from 0 to 1,024, not {cpus}.")
    listen(0 if address else port, host).close()

    def serve() -> None:
        with child(
            "The workers", "calibrant.flows.workers:serve", [address, host, port, cpus]
        ) as running:
            running.wait()

    interruptible(serve)

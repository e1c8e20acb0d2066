"""A Prefect server of the store's own, for when PREFECT_API_URL names none.

Prefect's ephemeral server is not used: it outlives a killed owner, times out under load, and
never fires a schedule. Running one's own takes some of the inner parts of Prefect.
"""

import asyncio
import logging
import os
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from calibrant.errors import CalibrantError
from calibrant.runtime import addresses
from calibrant.runtime.children import LOOPBACK, Child, child, listen
from calibrant.runtime.environment import local_only, unset, variables
from calibrant.runtime.store import Store
from calibrant.runtime.tuning import importing, take_over_process

VARIABLE = "PREFECT_API_URL"


def is_shared() -> bool:
    """Whether the user named a server, which other stores may use too."""
    return bool(os.environ.get(VARIABLE))


def _without_credentials(url: str) -> dict[str, str]:
    """The URL, with any credentials moved to Prefect's own settings."""
    address = addresses.parse(url, VARIABLE)
    settings = {VARIABLE: address.for_client}
    if address.user or address.password:
        settings["PREFECT_API_AUTH_STRING"] = f"{address.user}:{address.password or ''}"
    return settings


@contextmanager
def prefect_api(store: Store, port: int | None = None) -> Iterator[Callable[[], str]]:
    """Yields a function that waits for the API and returns its URL. Work can go on meanwhile.

    With a `port`, the server has its UI and its scheduler. Without, it only records runs.
    """
    with ExitStack() as stack:
        stack.enter_context(local_only())
        url, server, settings = os.environ.get(VARIABLE), None, {}
        if url:
            settings = _without_credentials(url)
            stack.enter_context(variables(settings))
            url = settings[VARIABLE]
        else:
            stack.enter_context(variables(unset({"PREFECT_HOME": str(store.folder("prefect"))})))
            # It is the same installation, and the answer would wait for every route to be built.
            settings = {"PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false"}
            with listen(port or 0) as listener:
                number, fd = listener.getsockname()[1], listener.fileno()
                url = f"http://{LOOPBACK}:{number}/api"
                arguments = [store.root, fd, "full" if port is not None else "bare"]
                log = store.folder("logs") / "prefect.log"
                env = _environment(store, number)
                server = stack.enter_context(
                    child(
                        "Prefect's server",
                        f"{__name__}:_main",
                        arguments,
                        env=env,
                        log=log,
                        fds=[fd],
                    )
                )

        def ready() -> str:
            from prefect import get_client
            from prefect.settings import temporary_settings

            if server:
                server.wait_until_serving(number, "/api/health")
            stack.enter_context(temporary_settings(settings | {VARIABLE: url}))  # type: ignore[arg-type]
            stack.callback(_finish, server)
            with get_client(sync_client=True) as client:
                if error := client.api_healthcheck():
                    raise CalibrantError(f"Cannot reach Prefect at {url}: {error}.")
            return url

        yield ready


@contextmanager
def quiet_console() -> Iterator[None]:
    """Prefect must have been imported, which is when it sets up its logging."""
    loggers = map(logging.getLogger, (None, "prefect"))
    levels = {h: h.level for logger in loggers for h in logger.handlers if h.name == "console"}
    try:
        for handler in levels:
            handler.setLevel(logging.CRITICAL)
        yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)


def _finish(server: Child | None) -> None:
    """Deliver the last logs and task states while there is still a server to take them."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=5)
    EventsWorker.drain_all(timeout=5)
    if server:
        server.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.process.wait(3)


def _environment(store: Store, port: int) -> dict[str, str]:
    home = store.folder("prefect")
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": addresses.sqlite_uri(
            home / "prefect.db", "sqlite+aiosqlite"
        ),
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        # By default any web page could call this API, and so start programs on its worker.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}:{port}",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
    }


def _main(root: str, fd: str, kind: str) -> None:
    take_over_process()
    with importing():
        import uvicorn
        from prefect.server.api.server import create_app
        from prefect.server.database import provide_database_interface
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        app = create_app(ephemeral=kind == "bare", final=True)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])

    store = Store(root)

    async def serve() -> None:
        with store.setting_up(store.folder("prefect") / "prefect.db"):
            await provide_database_interface().create_db()
        config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)
        await uvicorn.Server(config).serve([socket.socket(fileno=int(fd))])

    asyncio.run(serve())

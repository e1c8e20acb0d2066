"""Servers and workers that end with the process that started them, even after SIGKILL.

A child gets a session of its own, so that Ctrl-C reaches only its owner, and a pipe from that
owner. When the pipe closes, for whatever reason, the child kills all that it started, and itself.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path

import psutil

from calibrant.errors import CalibrantError, InputError

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path | None

    def failure(self, what: str = "stopped") -> CalibrantError:
        lines = self.log.read_text(errors="replace").strip().splitlines() if self.log else []
        said = f": {lines[-1][:300]} (see {self.log})" if lines else "."
        return CalibrantError(f"{self.name} {what}{said}")

    def wait_until_serving(self, port: int, path: str, seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            connection = HTTPConnection(LOOPBACK, port, timeout=2)
            with suppress(OSError):
                connection.request("GET", path)
                if connection.getresponse().status == 200:
                    return connection.close()
            connection.close()
            time.sleep(0.05)
        raise self.failure("did not start")

    def stop(self) -> None:
        if self.process.poll() is None:
            _kill_family(self.process.pid)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)  # whatever it left behind by dying first

    def wait(self) -> None:
        """For a child that should run until its owner is stopped."""
        self.process.wait()
        raise self.failure()


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    """Port 0 picks a free one."""
    try:
        return socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Pass another --port."
        ) from error


@contextmanager
def child(
    name: str,
    target: str,
    arguments: Sequence[object] = (),
    *,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    fds: Sequence[int] = (),
) -> Iterator[Child]:
    """Run the function `module:name` in a new process, for as long as the block lasts."""
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600) if log else os.dup(2)
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, target, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **(env or {})},
            pass_fds=fds,
            start_new_session=True,
        )
    finally:
        os.close(output)
    with process:
        try:
            yield (running := Child(name, process, log))
        finally:
            running.stop()


def _kill_family(leader: int) -> None:
    """Descendants first: Prefect's worker gives each run a session of its own."""
    with suppress(psutil.Error):
        for member in psutil.Process(leader).children(recursive=True):
            with suppress(psutil.Error):
                member.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _serve(target: str, *arguments: str) -> None:
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        os.read(pipe, 1)
        _kill_family(os.getpid())

    threading.Thread(target=watch, daemon=True).start()
    module, name = target.split(":")
    function: Callable[..., None] = getattr(import_module(module), name)
    function(*arguments)


if __name__ == "__main__":
    _serve(*sys.argv[1:])

"""calibrant ui"""

import os
import sys
from typing import Annotated

from cyclopts import Parameter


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

    from calibrant.runtime.store import Store
    from calibrant.tracking.tracker import connect
    from calibrant.tracking.ui import serving, shared_link

    def announce(link: str) -> None:
        print(link, flush=True)
        has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if browser and has_screen and sys.stdout.isatty():
            webbrowser.open(link)

    with connect(Store()) as tracker:
        tracker.close_dead_runs()
        if tracker.location.address.is_http:
            announce(shared_link(tracker))
            print(
                'To keep its columns after a reload, click "Override saved view".', file=sys.stderr
            )
            return
        with serving(tracker, port) as (server, link):
            announce(link)
            print("Serving MLflow. Ctrl-C stops it.", file=sys.stderr)
            server.wait()

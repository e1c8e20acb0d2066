"""calibrant config"""

import sys

from calibrant.cli.output import Json
from calibrant.cli.run import Arguments
from calibrant.files import to_json


def config(*arguments: Arguments, json: Json = False) -> None:
    """Print a configuration with every value resolved."""
    from calibrant.conf.documents import dump
    from calibrant.conf.loader import anchored, load

    resolved = anchored(load(arguments, axes=True)).model_dump(mode="json")
    if json:
        print(to_json(resolved))
    else:
        dump(resolved, sys.stdout)

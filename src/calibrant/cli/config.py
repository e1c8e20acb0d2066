"""calibrant config"""

from calibrant.cli.output import Json
from calibrant.cli.run import Arguments
from calibrant.files import to_json


def config(*arguments: Arguments, json: Json = False) -> None:
    """Print a configuration with every value resolved, and say what each setting does."""
    from calibrant.conf.explained import explained
    from calibrant.conf.loader import anchored, load

    resolved = anchored(load(arguments, axes=True))
    print(to_json(resolved.model_dump(mode="json")) if json else explained(resolved))

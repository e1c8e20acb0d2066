"""calibrant presets"""

from calibrant.cli.output import Json
from calibrant.files import to_json


def presets(*, json: Json = False) -> None:
    """List the presets."""
    from calibrant.conf.loader import load, preset_names

    known = {name: load([name]).description for name in preset_names()}
    print(
        to_json(known) if json else "\n".join(f"{name:<19}{text}" for name, text in known.items())
    )

"""A trained network, back from the MLflow run that logged it."""

from safetensors.torch import load
from torch import nn

from calibrant.conf.logged import settings_in
from calibrant.conf.recipe import Train
from calibrant.errors import InputError, listing
from calibrant.study.training.networks import build
from calibrant.study.training.plugins import blaming
from calibrant.tracking import runs
from calibrant.tracking.opening import opened

WEIGHTS = "weights.safetensors"


def load_network(run: str, *, variant: str | None = None, seed: int | None = None) -> nn.Module:
    """A network that a study trained, on the CPU and in evaluation mode.

    It maps images (n, 1, 32, 32), to positions and scores. `scores[:, 0]` is the confidence's
    logit, except with the variants `product` and `spread`. Your own network comes back as it is,
    and its module must be importable.

    Args:
        run: The id, or its start, of a network's run, or of its study's.
        variant, seed: Which of a study's networks, if it has several.
    """
    asked = {n: str(v) for n, v in (("variant", variant), ("seed", seed)) if v is not None}
    with opened() as client:
        named = runs.find(client, run)
        family = [named] if "variant" in named.data.params else list(runs.children(client, named))
        family = [member for member in family if "variant" in member.data.params]
        found = [member for member in family if asked.items() <= member.data.params.items()]
        if len(found) > 1 or (family and not found):
            narrower = "" if len(asked) == 2 else "a variant and a seed, or "
            raise InputError(
                f"{runs.describe(named)} has {len(found) or 'no'} such networks. Give {narrower}"
                f"one of: {listing(map(runs.describe, found or family), 9)}."
            )
        if not found or (weights := runs.artifact(client, found[0], WEIGHTS)) is None:
            raise InputError(f"{runs.describe(found[0] if found else named)} holds no network.")
        settings = settings_in(client, found[0])
    train = Train(**settings["train"])
    network = build(train, int(found[0].data.params["seed"]), settings.get("params", {}))
    with blaming(train.network):
        network.load_state_dict(load(weights))
    return network.eval()

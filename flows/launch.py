"""Running a configuration as a flow, with a Prefect server that comes and goes with it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.conf.schema import Config, Study
from calibrant.core import progress
from calibrant.core.startup import importing
from calibrant.core.store import Store
from calibrant.flows.options import Options, Outcome
from calibrant.flows.server import prefect_api

if TYPE_CHECKING:
    from prefect import Flow


def flow_for(config: Config) -> "Flow[..., Outcome]":
    module: Any = import_module(
        "calibrant.flows.study" if isinstance(config, Study) else "calibrant.flows.audit"
    )
    return getattr(module, config.kind)


def run(config: Config, options: Options | None = None) -> Outcome:
    """If a network fails or a gate trips, this raises a `CalibrantError` that has the `outcome`."""
    options = options or Options()
    store = Store(options.store)
    if isinstance(config, Study) and config.train.device == "cuda" and not options.scheduler:
        from calibrant.study.planning import check

        check(config, local=True)  # the flow would too, but only after the server's start
    progress.stage("Starting")
    with prefect_api(store) as ready:
        with importing():  # this takes seconds, as the server's start does
            flow = flow_for(config)
        ready()
        return flow(config, options.model_copy(update={"store": str(store.root)}))

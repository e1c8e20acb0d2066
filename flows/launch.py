"""Running a configuration as a flow, with a Prefect server that comes and goes with it."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, cast

from calibrant import progress
from calibrant.batch import Evaluate
from calibrant.conf.loader import expand, spelled
from calibrant.conf.schema import AnalysisJob, BatchJob, Config, Study
from calibrant.errors import InputError
from calibrant.flows.options import DEFAULTS, Options
from calibrant.runtime.prefect_server import is_shared, prefect_api, quiet_console
from calibrant.runtime.store import Store
from calibrant.runtime.tuning import importing

if TYPE_CHECKING:
    from prefect import Flow

    from calibrant.analyses.outcome import Outcome
    from calibrant.batch.plan import Plan

LATER = (
    "bs4",
    "calibrant.report.html",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "scipy.optimize",
)
"""What a flow will need, which can load while it waits for the server."""
LATER_FOR_MANY = ("scipy.stats",)


def flow_for(config: Config) -> Flow[..., Outcome]:
    module = {"study": "study", Evaluate.kind: "batch"}.get(config.kind, "analysis")
    return getattr(import_module(f"calibrant.flows.{module}"), config.kind)


def plan_of(job: BatchJob, store: Store) -> Plan:
    from calibrant.batch.plan import Point, plan

    points = [
        Point(
            {k: spelled(v) for k, v in overrides.items()}, cast(Evaluate, own.analysis), own.columns
        )
        for overrides, own in expand(job)
    ]
    return plan(job.files[0], points, store)


def check(config: Config, options: Options) -> None:
    """What can be refused at once, without waiting for a server to start."""
    if not isinstance(config, Study | BatchJob) and options.fresh:
        raise InputError(f"--fresh applies to work that is kept, and {config.name} has none.")
    if not isinstance(config, Study | AnalysisJob) and options.scheduler:
        raise InputError(f"{config.name} neither trains nor reads files, so it needs no scheduler.")
    if isinstance(config, AnalysisJob):
        config.analysis.check(config.columns)


def run(config: Config, options: Options | None = None, *, quiet: bool = False) -> Outcome:
    """Run a configuration from `calibrant.conf.loader.load`, as `calibrant run` does.

    Returns the outcome: its `result`, and the `document` that `--json` prints. If a network fails
    or a gate trips, this raises a `CalibrantError` that has the `outcome`. If `quiet`, Prefect's
    log goes only to its server.
    """
    options = options or DEFAULTS
    check(config, options)
    if isinstance(config, Study) and config.train.device == "cuda" and not options.scheduler:
        from calibrant.study import hardware, planning

        planning.check_devices(config, hardware.this_machine())
    store = Store(options.store)
    progress.stage("Starting")
    with prefect_api(store) as ready, ExitStack() as stack:
        with importing():  # this takes seconds, as the server's start does
            flow = flow_for(config)
            for module in LATER + (LATER_FOR_MANY if isinstance(config, BatchJob | Study) else ()):
                import_module(module)
        stack.enter_context(_training_early(config, options, store))
        with _meanwhile(config, options, store):
            _set_up_mlflow(store)
            ready()
        with quiet_console() if quiet else nullcontext():
            return flow(config, options.model_copy(update={"store": str(store.root)}))


def _training_early(config: Config, options: Options, store: Store) -> AbstractContextManager[None]:
    if not isinstance(config, Study) or options.scheduler or options.new_seeds:
        return nullcontext()
    from calibrant.flows.head_start import head_start

    return head_start(config, store, fresh=options.fresh)


def _meanwhile(config: Config, options: Options, store: Store) -> AbstractContextManager[None]:
    if not isinstance(config, BatchJob):
        return nullcontext()
    from calibrant.batch.head_start import head_start

    plan = plan_of(config, store)
    plan.check_readable()
    is_local = not (options.scheduler or is_shared())
    return head_start(plan, store) if is_local and not options.fresh else nullcontext()


def _set_up_mlflow(store: Store) -> None:
    """A new store's database takes seconds to make, which can pass while the server starts."""
    from calibrant.tracking.location import locate
    from calibrant.tracking.opening import opened

    if locate(store).home:
        with opened(store):
            pass

"""The flows that train nothing: one for each analysis, and the sharpening demonstration."""

from functools import cache

from prefect import Flow, flow

from calibrant.analyses import ANALYSES
from calibrant.analyses.outcome import Outcome
from calibrant.conf.schema import JOBS, AnalysisJob, Sharpening
from calibrant.flows.lifecycle import history_of, main_run, on_schedule, tracking
from calibrant.flows.options import DEFAULTS, Options
from calibrant.study.sharpening import SharpeningResult
from calibrant.tasks.analyse import analyse, read, sharpen
from calibrant.tasks.log import log, log_result


@cache
def flow_of(kind: str) -> Flow[..., Outcome]:
    def steps(config: AnalysisJob, options: Options = DEFAULTS) -> Outcome:
        config.analysis.check(config.columns)
        config = on_schedule(config, options)
        with tracking(options) as tracker:
            history = history_of(config, options, tracker)
            datasets = read(config, options.scheduler, tracker.store)
            result = analyse(config, datasets)
            with main_run(tracker, config, options) as run_id:
                outcome = log_result(tracker, run_id, config, result, history)
        outcome.enforce()
        return outcome

    # Prefect checks the parameters by their types, and a deployment finds its flow by name.
    steps.__annotations__["config"], steps.__name__ = JOBS[kind], kind
    return flow(name=f"calibrant-{kind}", description=JOBS[kind].__doc__, persist_result=False)(
        steps
    )


def __getattr__(kind: str) -> Flow[..., Outcome]:
    """An analysis's flow is made only when it is asked for, since each takes a while."""
    if kind not in [analysis.kind for analysis in ANALYSES]:
        raise AttributeError(f"There is no flow {kind}.")
    return flow_of(kind)


@flow(name="calibrant-sharpening", persist_result=False)
def sharpening(config: Sharpening, options: Options = DEFAULTS) -> Outcome:
    """Sharpen calibrated probabilities to each strength, and audit them."""
    with tracking(options) as tracker, main_run(tracker, config, options) as run_id:
        result = SharpeningResult([sharpen(config, strength) for strength in config.strengths])
        for entry in result.strengths:
            with tracker.run(f"strength {entry.strength:g}", run_id) as child:
                log(tracker, child, entry.record())
        return log_result(tracker, run_id, config, result, history_of(config, options, tracker))

"""The study flow. A sweep is the same flow with more than one point."""

import secrets
import time

from prefect import flow, unmapped
from prefect.task_runners import ThreadPoolTaskRunner

from calibrant import progress
from calibrant.analyses.outcome import Outcome
from calibrant.conf.loader import expand
from calibrant.conf.schema import Study
from calibrant.flows.lifecycle import history_of, tracking
from calibrant.flows.options import DEFAULTS, Options
from calibrant.flows.workers import Workers, training_workers
from calibrant.numerics.arrays import cores
from calibrant.runtime.store import Store
from calibrant.study import planning
from calibrant.study.cache import NetworkCache
from calibrant.study.evaluation import Findings
from calibrant.study.training.devices import restoring_torch
from calibrant.tasks.evaluate import Evaluated, evaluate
from calibrant.tasks.generate import generate
from calibrant.tasks.log import log, log_result
from calibrant.tasks.predict import predict
from calibrant.tasks.summarise import summarise
from calibrant.tasks.train import Kept, keep
from calibrant.tracking.tracker import Tracker

THREADS = ThreadPoolTaskRunner[Outcome](min(cores(), 4))


@flow(name="calibrant-study", persist_result=False, task_runner=THREADS)
def study(config: Study, options: Options = DEFAULTS) -> Outcome:
    """Train what is not yet kept, evaluate every network, and log it all to MLflow."""
    config = _with_new_seeds(config) if options.new_seeds else config
    cache, findings = NetworkCache(Store(options.store)), []
    with (
        restoring_torch(),
        tracking(options) as tracker,
        training_workers(options.scheduler) as workers,
    ):
        history = history_of(config, options, tracker)
        plan = planning.plan(expand(config), workers.hardware, cache, fresh=options.fresh)
        with tracker.run(config.name) as run_id:
            # Training draws its own images. Held-out ones come later, so only one set is in memory.
            kept, work = _train(plan, workers, cache)
            progress.stage("Evaluating and logging", len(plan.networks))
            for point, rounds in plan.by_images():
                images = unmapped(generate(point.config))
                for networks in rounds:
                    stacks = [kept.get(network.key) for network in networks]
                    predictions = predict.map(networks, stacks, unmapped(cache), images)
                    evaluations = evaluate.map(networks, predictions, images)
                    predictions.result()  # an error here would leave its evaluation pending
                    findings += [_log(tracker, run_id, done.result()) for done in evaluations]
                del images
            progress.stage("Writing the report")
            result = summarise(config, findings, work)
            outcome = log_result(tracker, run_id, config, result, history)
            outcome.enforce(with_gates=False)  # a tripped gate fails the flow, but its run is whole
    outcome.enforce()
    return outcome


def _with_new_seeds(config: Study) -> Study:
    seeds = secrets.SystemRandom().sample(range(2**31), len(config.seeds))
    return config.model_copy(update={"seeds": seeds})


def _train(
    plan: planning.Plan, workers: Workers, cache: NetworkCache
) -> tuple[dict[str, Kept], dict[str, float]]:
    """Each network's stack by key, and the work done. A stack is kept as soon as it ends."""
    started, kept = time.perf_counter(), dict[str, Kept]()
    for stack, networks in workers.train(plan):
        kept |= dict.fromkeys(stack, keep(cache, stack, networks))
    trained = sum(key not in stack.failures for key, stack in kept.items())
    seconds = time.perf_counter() - started
    return kept, {"trained": trained, "reused": plan.reused, "train_seconds": seconds}


def _log(tracker: Tracker, parent: str, evaluated: Evaluated) -> Findings:
    found = evaluated.findings
    with tracker.run(found.network.name, parent, failure=found.failure) as run_id:
        log(tracker, run_id, evaluated.record)
    progress.advance()
    return found

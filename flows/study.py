"""The study flow. A sweep is the same flow with more than one point."""

import secrets
from collections.abc import Iterator

from prefect import flow, unmapped
from prefect.task_runners import ThreadPoolTaskRunner

from calibrant import progress
from calibrant.analyses.outcome import Outcome
from calibrant.conf.schema import Study
from calibrant.flows.head_start import announce, plan_for
from calibrant.flows.lifecycle import history_of, main_run, tracking
from calibrant.flows.options import DEFAULTS, Options
from calibrant.flows.workers import Training, training_workers
from calibrant.numerics.arrays import cores
from calibrant.runtime.store import Store
from calibrant.study import planning
from calibrant.study.cache import NetworkCache
from calibrant.study.evaluation import Findings
from calibrant.study.planning import Network
from calibrant.study.training.devices import restoring_torch
from calibrant.tasks.evaluate import Evaluated, evaluate
from calibrant.tasks.generate import generate
from calibrant.tasks.log import log, log_result
from calibrant.tasks.predict import predict
from calibrant.tasks.summarise import summarise
from calibrant.tasks.train import Kept, keep
from calibrant.tracking.tracker import Tracker

ROUND = 12  # networks evaluated together, which bounds the memory
THREADS = ThreadPoolTaskRunner[Outcome](min(cores(), 4))


@flow(name="calibrant-study", persist_result=False, task_runner=THREADS)
def study(config: Study, options: Options = DEFAULTS) -> Outcome:
    """Train what is not yet kept, evaluate every network, and log it all to MLflow."""
    config = _with_new_seeds(config) if options.new_seeds else config
    store = Store(options.store)
    cache, findings = NetworkCache(store), dict[str, Findings]()
    with (
        restoring_torch(),
        tracking(options, planning.users_modules(config)) as tracker,
        training_workers(config, options.scheduler) as workers,
    ):
        history = history_of(config, options, tracker)
        plan = plan_for(config, workers.hardware, store, fresh=options.fresh)
        with main_run(tracker, config, options, plan.swept) as run_id:
            announce(plan)
            training, kept, is_training = Training(plan, workers), dict[str, Kept](), True
            for settings, members in plan.by_images():  # only one set of images is in memory
                images = unmapped(generate(settings))
                for networks in _as_trained(members, training, kept, cache):
                    if is_training and not training.keys:
                        is_training = False
                        progress.stage("Evaluating and logging", len(plan.networks) - len(findings))
                    stacks = [kept.get(network.key) for network in networks]
                    predictions = predict.map(networks, stacks, unmapped(cache), images)
                    evaluations = evaluate.map(networks, predictions, images)
                    predictions.result()  # an error here would leave its evaluation pending
                    for network, done in zip(networks, evaluations, strict=True):
                        findings[network.name] = _log(tracker, run_id, done.result())
                        progress.advance(0 if is_training else 1)
                del images
            progress.stage("Writing the report")
            trained = sum(key not in stack.failures for key, stack in kept.items())
            work = {"trained": trained, "reused": plan.reused, "train_seconds": training.seconds}
            in_order = [findings[network.name] for network in plan.networks]
            result = summarise(config, in_order, work, workers.hardware.gpu_fault)
            outcome = log_result(tracker, run_id, config, result, history)
            outcome.enforce(with_gates=False)  # a tripped gate fails the flow, but its run is whole
    outcome.enforce()
    return outcome


def _with_new_seeds(config: Study) -> Study:
    seeds = secrets.SystemRandom().sample(range(2**31), len(config.seeds))
    return config.model_copy(update={"seeds": seeds})


def _as_trained(
    waiting: list[Network], training: Training, kept: dict[str, Kept], cache: NetworkCache
) -> Iterator[list[Network]]:
    """The networks in rounds, each as soon as it is kept. `kept` gains their stacks, by key."""
    while waiting:
        for stack, results in training.ended(wait=all(n.key in training.keys for n in waiting)):
            kept |= dict.fromkeys(stack, keep(cache, stack, results))
        if ready := [network for network in waiting if network.key not in training.keys][:ROUND]:
            names = {network.name for network in ready}
            waiting = [network for network in waiting if network.name not in names]
            yield ready


def _log(tracker: Tracker, parent: str, evaluated: Evaluated) -> Findings:
    found = evaluated.findings
    with tracker.run(found.network.name, parent, failure=found.failure) as run_id:
        log(tracker, run_id, evaluated.record)
    return found

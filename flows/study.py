"""The study flow. A sweep is the same flow with more than one point."""

import secrets
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from calibrant.conf.loader import Point, expand
from calibrant.conf.schema import Study
from calibrant.core import progress
from calibrant.core.arrays import cores
from calibrant.core.errors import CalibrantError
from calibrant.flows.lifecycle import begin, conclude
from calibrant.flows.options import Options, Outcome
from calibrant.flows.training import train_and_keep
from calibrant.study.images import images_key
from calibrant.study.kept import Kept
from calibrant.study.planning import check, plan
from calibrant.study.summary import Results
from calibrant.tasks.log import log_child
from calibrant.tasks.study import evaluate_network, generate_images
from calibrant.tracking.tracker import Tracker
from calibrant.training.settings import Job


@flow(name="calibrant-study", persist_result=False)
def study(config: Study, options: Options = Options()) -> Outcome:  # noqa: B008
    """Train what is not yet kept, evaluate every network, and log it all to MLflow."""
    if options.new_seeds:
        config = config.model_copy(
            update={"seeds": secrets.SystemRandom().sample(range(2**31), len(config.seeds))}
        )
    results = Results(config, expand(config))
    check(config, local=not options.scheduler)
    tracker = begin(options)
    kept = Kept(tracker.store)
    keys, missing = plan(results.points, kept, fresh=options.fresh)

    with tracker.run(config.name) as run_id, tracker.record(config.name) as record:
        started = time.perf_counter()
        failed = train_and_keep(missing, kept, options.scheduler)
        work = {
            "trained": len(missing) - len(failed),
            "reused": len(keys) - len(missing),
            "train_seconds": time.perf_counter() - started,
        }
        _evaluate_and_log(results, keys, failed, kept, tracker, run_id)

        progress.stage("Writing the report")
        record.metrics |= work
        record.add_table("networks.csv", results.networks)
        draft = Outcome(work | results.document(), results.page(), results.reasons())
        outcome = conclude(tracker, run_id, record, config, options, draft, results.gated())
        # A tripped gate fails the flow, but its run is whole.
        replace(outcome, tripped=[]).enforce()
    outcome.enforce()
    return outcome


def _evaluate_and_log(
    results: Results,
    keys: Mapping[Job, str],
    failed: Mapping[Job, str],
    kept: Kept,
    tracker: Tracker,
    parent: str,
) -> None:
    """Networks are evaluated a few ahead of the one being logged, so memory stays flat."""
    progress.stage(
        "Evaluating and logging", sum(len(point.study.jobs()) for point in results.points)
    )
    ahead = min(cores(), 4)
    waiting: deque[tuple[Point, Job, Any, Any, ExitStack]] = deque()

    def fail(point: Point, job: Job, reason: str) -> None:
        results.fail(point, f"{job} failed: {reason}")
        tracker.failed(_name(point, job), parent, reason)
        progress.advance()

    def log_next() -> None:
        point, job, future, record, scratch = waiting.popleft()
        with scratch:
            try:
                results.add(future.result())
            except CalibrantError as error:
                return fail(point, job, str(error))
            log_child(tracker, parent, record)
            progress.advance()

    with ThreadPoolTaskRunner[Any](ahead) as runner:
        images, key = None, None
        for point in results.points:
            for job in point.study.jobs():
                if job in failed:
                    fail(point, job, failed[job])
                    continue
                if key != (key := images_key(point.study)):
                    images = None  # freed before the next set is drawn
                    images = generate_images(point.study)
                record = (scratch := ExitStack()).enter_context(tracker.record(_name(point, job)))
                parameters = {
                    "point": point,
                    "job": job,
                    "kept": kept,
                    "key": keys[job],
                    "held_out": images,
                    "record": record,
                }
                waiting.append(
                    (point, job, runner.submit(evaluate_network, parameters), record, scratch)
                )
                if len(waiting) > ahead:
                    log_next()
        while waiting:
            log_next()


def _name(point: Point, job: Job) -> str:
    return f"{job}, {point.label}" if point.overrides else str(job)

"""The batch flow: many files of a user's predictions, with one run for each and a leaderboard."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from prefect import flow
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote

from calibrant import progress
from calibrant.analyses.outcome import Outcome
from calibrant.batch.cache import EvaluationCache
from calibrant.batch.plan import ROUND_FILES, Item, rounds
from calibrant.conf.loader import expand, settings_of
from calibrant.conf.schema import Evaluation
from calibrant.errors import count
from calibrant.flows.launch import plan_of
from calibrant.flows.lifecycle import history_of, main_run, on_schedule, tracking
from calibrant.flows.options import DEFAULTS, Options
from calibrant.numerics.arrays import cores
from calibrant.numerics.threads import MOST_THREADS
from calibrant.runtime.tuning import keep_freed_memory
from calibrant.tasks.batch import Found, evaluate_files, log_files, rank
from calibrant.tasks.log import log_result
from calibrant.tracking.tracker import Tracker

THREADS = max(1, min(cores() - 1, MOST_THREADS))  # the flow's own thread logs meanwhile


@flow(
    name="calibrant-evaluate",
    persist_result=False,
    task_runner=ThreadPoolTaskRunner[Outcome](THREADS),
)
def evaluate(config: Evaluation, options: Options = DEFAULTS) -> Outcome:
    """Audit each file that has changed, rank the models, and log it all to MLflow."""
    config, found = on_schedule(config, options), Found()
    settings = [settings_of(point.config, without=("seed",)) for point in expand(config)]
    with tracking(options) as tracker:
        history, plan = history_of(config, options, tracker), plan_of(config, tracker.store)
        cache = EvaluationCache(tracker.store, tracker.place, fresh=options.fresh)
        keep_freed_memory()
        with main_run(tracker, config, options, plan.fields) as run_id:
            progress.stage(f"Evaluating {count(len(plan.items), 'file')}", len(plan.items))
            for items in plan.stages:
                for future in _evaluating(items, found, cache, options.scheduler):
                    done = future.result()
                    _log(tracker, run_id, done, found, settings, cache)
                    found.by_item |= done.by_item
            progress.stage("Writing the report")
            result = rank(config.name, run_id, quote(plan), found)  # type: ignore[call-overload]
            outcome = log_result(tracker, run_id, config, result, history)
            cache.prune()
            outcome.enforce(with_gates=False)  # a tripped gate fails the flow, but its run is whole
    outcome.enforce()
    return outcome


def _evaluating(
    items: Sequence[Item], fitted: Found, cache: EvaluationCache, scheduler: str | None
) -> Iterator[PrefectFuture[Found]]:
    """Each round in turn, with only a few begun ahead, so that memory stays flat."""
    pending = deque[PrefectFuture[Found]]()
    for some in rounds(items, 8 * ROUND_FILES if scheduler else ROUND_FILES):
        pending.append(evaluate_files.submit(quote(some), fitted, cache, scheduler))
        if len(pending) > THREADS + 1:
            yield pending.popleft()
    yield from pending


def _log(
    tracker: Tracker,
    parent: str,
    found: Found,
    fitted: Found,
    settings: list[dict[str, str]],
    cache: EvaluationCache,
) -> None:
    with ExitStack() as runs:
        for item, evaluated in found.by_item.items():
            run = tracker.run(item.name, parent, failure=evaluated.problem, tags=evaluated.tags)
            evaluated.run_id = runs.enter_context(run)
        log_files(tracker, found, fitted, quote(settings), cache)
    for evaluated in found.by_item.values():
        evaluated.files = {}
    progress.advance(len(found.by_item))

"""The steps of a batch. Each takes a round of files, since a task costs more than a small file."""

from collections.abc import Mapping, Sequence

from calibrant.batch import evaluation
from calibrant.batch.cache import EvaluationCache
from calibrant.batch.evaluation import Evaluated
from calibrant.batch.plan import Item, Plan
from calibrant.batch.result import BatchResult
from calibrant.runtime.cluster import in_order_on
from calibrant.tasks.steps import io_step, step
from calibrant.tracking.tracker import Tracker

DIED = "Each Dask worker that took it died, perhaps for want of memory."


class Found:
    """Some files' figures. It is no dict, for the reason in `tasks.steps`."""

    def __init__(self, by_item: Mapping[Item, Evaluated] | None = None) -> None:
        self.by_item = dict(by_item or {})


@step
def evaluate_files(
    items: Sequence[Item], fitted: Found, cache: EvaluationCache, scheduler: str | None
) -> Found:
    """`fitted` has the files that fit these files' calibrators."""
    fits = {
        item: fitted.by_item[item.fitted_on] if item.fitted_on else Evaluated() for item in items
    }
    keys = {item: cache.key(item, fits[item].key) for item in items}
    found = {item: kept for item in items if (kept := cache.get(keys[item]))}
    missing = [item for item in items if item not in found]
    work = [(item.anchored() if scheduler else item, fits[item].calibrator) for item in missing]
    if scheduler and work:
        done = in_order_on(scheduler, evaluation.evaluate, work, lambda: Evaluated(problem=DIED))
    else:
        done = map(evaluation.evaluate, work)
    for item, evaluated in zip(missing, done, strict=True):
        found[item], evaluated.key = evaluated, keys[item]
    return Found({item: found[item] for item in items})


@io_step
def log_files(
    tracker: Tracker,
    found: Found,
    fitted: Found,
    settings: Sequence[dict[str, str]],
    cache: EvaluationCache,
) -> None:
    """Each into its own run, with the `settings` of its point. A file is kept once it is logged."""
    for item, evaluated in found.by_item.items():
        fitting_run = fitted.by_item[item.fitted_on].run_id if item.fitted_on else ""
        record = evaluated.record(item, settings[item.point], fitting_run)
        tracker.client.write(evaluated.run_id, record)
        if not evaluated.reused_from:
            cache.put(evaluated)


@step
def rank(name: str, run_id: str, plan: Plan, found: Found) -> BatchResult:
    return BatchResult.of(name, run_id, plan, found.by_item)

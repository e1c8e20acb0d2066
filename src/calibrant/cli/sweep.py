"""calibrant sweep"""

from typing import TYPE_CHECKING

from calibrant.cli.output import TERMINAL, Output
from calibrant.cli.run import Arguments, Fresh, Scheduler, launch
from calibrant.errors import InputError, count
from calibrant.files import to_json

if TYPE_CHECKING:
    from calibrant.conf.schema import BatchJob, Study


def sweep(
    *arguments: Arguments,
    dry_run: bool = False,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
    output: Output = TERMINAL,
) -> None:
    """Run a study or an evaluation at each combination, as in: sweep quick data.noise=0.1,0.2.

    Parameters
    ----------
    dry_run
        Only show the points, and how many networks they would train or files they would read.
    """
    from calibrant.conf.loader import load, source_and_overrides
    from calibrant.conf.schema import BatchJob, Study, Swept
    from calibrant.flows.options import Options

    config = load(arguments, axes=True)
    if not isinstance(config, Swept):
        raise InputError(
            f"Only a study or an evaluation can be swept. For {config.name}, use calibrant run."
        )
    if not dry_run:
        overrides = source_and_overrides(arguments)[1]
        launch(config, Options(fresh=fresh, scheduler=scheduler, overrides=overrides), output)
        return
    if output.report or output.table or output.plot:
        raise InputError("--dry-run makes no report, table or plot.")
    if isinstance(config, Study):
        _show_study(config, fresh, scheduler, output)
    elif isinstance(config, BatchJob):
        _show_batch(config, output)


def _show_batch(config: BatchJob, output: Output) -> None:
    from calibrant.conf.loader import expand
    from calibrant.flows.launch import plan_of
    from calibrant.runtime.store import Store

    points = expand(config)
    files = len(plan_of(config, Store()).items) // len(points)
    if output.json:
        print(to_json({"files": files, "points": [{"overrides": p.overrides} for p in points]}))
    else:
        total = f"{count(len(points), 'point')}, each of {count(files, 'file')}."
        print(*(point.label for point in points), total, sep="\n")


def _show_study(config: Study, fresh: bool, scheduler: str | None, output: Output) -> None:
    from calibrant.conf.loader import expand
    from calibrant.runtime.store import Store
    from calibrant.study import planning
    from calibrant.study.cache import NetworkCache
    from calibrant.study.hardware import hardware_for

    if scheduler:
        from calibrant.flows.workers import training_workers

        with training_workers(config, scheduler) as workers:
            hardware = workers.hardware
    else:
        hardware = hardware_for(config)
    points, plan = (
        expand(config),
        planning.plan(config, hardware, NetworkCache(Store()), fresh=fresh),
    )
    if output.json:
        listed = [{"overrides": point.overrides, "variants": {}} for point in points]
        counts = {"trained": 0, "to_train": plan.to_train, "reused": plan.reused}
        print(to_json(counts | {"points": listed}))
    else:
        work = f"{count(plan.to_train, 'network')} to train, {plan.reused:,} to reuse"
        print(*(p.label for p in points), f"{count(len(points), 'point')}: {work}.", sep="\n")

"""calibrant sweep"""

from calibrant.cli.output import TERMINAL, Output
from calibrant.cli.run import Arguments, Fresh, Scheduler, launch
from calibrant.errors import InputError, count
from calibrant.files import to_json


def sweep(
    *arguments: Arguments,
    dry_run: bool = False,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
    output: Output = TERMINAL,
) -> None:
    """Run a study at every combination of values, as in: sweep quick data.noise=0.1,0.2.

    Parameters
    ----------
    dry_run
        Only show the points, and how many networks need training.
    """
    from calibrant.conf.loader import expand, load
    from calibrant.conf.schema import Study
    from calibrant.flows.options import Options

    config = load(arguments, axes=True)
    if not isinstance(config, Study):
        raise InputError(f"Only a study can be swept. For {config.name}, use calibrant run.")
    if not dry_run:
        launch(config, Options(fresh=fresh, scheduler=scheduler), output)
        return
    if output.report:
        raise InputError("--dry-run makes no report.")
    from calibrant.runtime.store import Store
    from calibrant.study import planning
    from calibrant.study.cache import NetworkCache
    from calibrant.study.hardware import this_machine

    points, hardware = expand(config), this_machine()
    if scheduler:
        from calibrant.flows.workers import training_workers

        with training_workers(scheduler) as workers:
            hardware = workers.hardware
    plan = planning.plan(points, hardware, NetworkCache(Store()), fresh=fresh)
    if output.json:
        listed = [{"overrides": point.overrides, "variants": {}} for point in points]
        counts = {"trained": 0, "to_train": plan.to_train, "reused": plan.reused}
        print(to_json(counts | {"points": listed}))
    else:
        work = f"{count(plan.to_train, 'network')} to train, {plan.reused:,} to reuse"
        print(*(p.label for p in points), f"{count(len(points), 'point')}: {work}.", sep="\n")

"""calibrant runs"""

from calibrant.cli.output import TERMINAL, Output, console
from calibrant.errors import count
from calibrant.files import to_json


def runs(
    parent: str | None = None,
    /,
    *,
    where: tuple[str, ...] = (),
    rank: str | None = None,
    limit: int = 40,
    output: Output = TERMINAL,
) -> None:
    """List MLflow's runs, newest first. --where and --rank also search each file's and network's.

    Parameters
    ----------
    parent
        A run's id, or its start: list its files or networks.
    where
        A condition on a metric, a field or a setting, as in 'ece<0.05', split=test, status=tripped
        or 'started>2027-01-31'. May be repeated.
    rank
        Put first the runs that are best by this metric, such as brier or calibrated/ece.
    limit
        The most runs to list.
    """
    from calibrant.batch.runs import as_frame, listed
    from calibrant.report.page import Page, Table
    from calibrant.report.text import show
    from calibrant.runtime.store import Store
    from calibrant.tracking.opening import opened
    from calibrant.tracking.runs import SHORT

    output.check()
    with opened(Store()) as client:
        rows, names = listed(client, parent, where, rank, limit + 1 if limit > 0 else limit)
    if len(rows) > limit:
        rows, lead = rows[:limit], f"The first {count(limit, 'run')}. Raise --limit for more."
    elif rows:
        lead = f"{count(len(rows), 'run')}."
    else:
        lead = "No run matches." if where or rank or parent else "There are no runs."
    values = as_frame([{name: row.get(name) for name in names} for row in rows])
    shown = values.with_columns(values["run_id"].str.head(SHORT)) if rows else values
    title = f"Best {rank} first" if rank else "Newest first (UTC)"
    page = Page(client.location.address.shown, [lead], [Table(title, shown, values=values)])
    output.write(page)
    if output.json:
        print(to_json({"runs": rows}))
    else:
        show(page, console(), most=limit)

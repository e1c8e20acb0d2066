"""A command for each analysis, made from its options."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from calibrant.analyses import Analysis
from calibrant.batch import Evaluate
from calibrant.cli import usage
from calibrant.cli.output import TERMINAL, File, Output
from calibrant.cli.progress import progress_bar
from calibrant.cli.run import Fresh, launch
from calibrant.data.columns import ScoreColumns
from calibrant.errors import InputError
from calibrant.files import RUN_URI
from calibrant.runtime.tuning import keep_freed_memory, take_over_process

Track = Annotated[bool, Parameter(group=usage.USUAL, help="Run as a flow, and log to MLflow.")]
Scheduler = Annotated[
    str | None,
    Parameter(help="Share the work among this Dask scheduler's workers."),
]
Pattern = Annotated[
    str, Parameter(help="In quotes, as in 'preds/{model}/{seed}/{split}.parquet'. Also a URL.")
]
Baseline = Annotated[
    str | None,
    Parameter(
        group=usage.OUTPUT,
        help="Track, and compare with this run, for gates such as 'change.ece>0.02'.",
    ),
]
FailIf = Annotated[
    tuple[str, ...],
    Parameter(
        group=usage.USUAL,
        help="Exit 3 if this holds, as in fault or 'ece>0.05'. May be repeated.",
        show_default=False,
    ),
]


def _keyword(name: str, kind: Any, default: Any) -> inspect.Parameter:
    default = inspect.Parameter.empty if default is MISSING else default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _flags(options: Any, analysis: type[Analysis]) -> Iterator[inspect.Parameter]:
    for entry in fields(options):
        if is_dataclass(entry.type):
            yield from _flags(entry.type, analysis)
        else:
            group = usage.group_of(entry.name, analysis)
            metavar = "COL" if entry.metadata["names"] == "column or file" else None
            text = analysis.column_help.get(entry.name, entry.metadata["help"])
            described = Parameter(help=text, group=group, metavar=metavar)
            yield _keyword(entry.name, Annotated[entry.type, described], entry.default)


def _built(options: Any, given: dict[str, Any]) -> Any:
    nested = {e.name: _built(e.type, given) for e in fields(options) if is_dataclass(e.type)}
    return options(**nested, **{e.name: given[e.name] for e in fields(options) if e.name in given})


def _source(file: str) -> str:
    is_run = re.fullmatch("[0-9a-f]{8,32}", file) and not Path(file).exists()
    return RUN_URI + file if is_run else file


def command_for(analysis: type[Analysis]) -> Callable[..., None]:
    def command(
        *files: str,
        fail_if: tuple[str, ...] = (),
        baseline: str | None = None,
        track: bool = False,
        scheduler: str | None = None,
        fresh: bool = False,
        output: Output = TERMINAL,
        **given: Any,
    ) -> None:
        options, columns = _built(analysis, given), _built(ScoreColumns, given)
        files = tuple(map(_source, files))
        if baseline == "last":
            raise InputError("Only a schedule has a last run. Give --baseline a run's id.")
        if track or baseline or options.needs_tracking:
            gates = {"fail_if": list(fail_if), "baseline": baseline}
            _as_flow(options, files, columns, gates, output, scheduler=scheduler, fresh=fresh)
        else:
            _directly(options, files, columns, fail_if, output, scheduler)

    is_batch = analysis is Evaluate
    source: Any = Annotated[Pattern if is_batch else File, Parameter(group=usage.INPUT)]
    only_by_place = inspect.Parameter.POSITIONAL_ONLY
    parameters = [
        *(inspect.Parameter(name, only_by_place, annotation=source) for name in analysis.inputs),
        *(flag for flag in _flags(ScoreColumns, analysis) if not hasattr(analysis, flag.name)),
        *_flags(analysis, analysis),
        _keyword("scheduler", Annotated[Scheduler, Parameter(group=usage.OWN)], None),
        *(
            [_keyword("fresh", Annotated[Fresh, Parameter(group=usage.OWN)], False)]
            if is_batch
            else []
        ),
        _keyword("fail_if", FailIf, ()),
        _keyword("baseline", Baseline, None),
        _keyword("track", Annotated[Track, Parameter(show=not analysis.always_tracked)], False),
        _keyword("output", Annotated[Output, Parameter(group=usage.OUTPUT)], TERMINAL),
    ]
    command.__name__, command.__doc__ = analysis.kind, analysis.__doc__
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


def _directly(
    analysis: Analysis,
    files: tuple[str, ...],
    columns: ScoreColumns,
    fail_if: tuple[str, ...],
    output: Output,
    scheduler: str | None,
) -> None:
    take_over_process()  # before NumPy starts its threads
    keep_freed_memory()
    from calibrant.analyses import gates
    from calibrant.analyses.outcome import Outcome

    if any(text.strip().startswith(gates.CHANGE) for text in fail_if):
        raise InputError("A gate on a change needs --baseline, with the run to compare with.")
    conditions = gates.parse(fail_if, analysis.gate_names())
    output.check()
    analysis.check(columns)
    with progress_bar():
        result = analysis.run(*analysis.read(files, columns, scheduler))
    outcome = Outcome.of(result, conditions)
    output.show(outcome)
    outcome.enforce()


def _as_flow(
    analysis: Analysis,
    files: tuple[str, ...],
    columns: ScoreColumns,
    gates: dict[str, Any],
    output: Output,
    **options: Any,
) -> None:
    from calibrant.conf.loader import job_for
    from calibrant.flows.options import Options

    launch(job_for(analysis, files, columns, **gates), Options(**options), output)

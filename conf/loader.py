"""From a preset or a file, and dotted overrides, to a checked configuration."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from pydantic import BaseModel, ValidationError

from calibrant import limits
from calibrant.analyses import Analysis
from calibrant.batch import Evaluate
from calibrant.conf.documents import parse
from calibrant.conf.recipe import Train
from calibrant.conf.schema import JOBS, KINDS, AnalysisJob, Config, Study, Swept
from calibrant.data.columns import SEVERAL, IntervalColumns, ScoreColumns
from calibrant.data.options import Names, as_typed, is_path
from calibrant.errors import InputError, listing, shorten, suggest
from calibrant.files import is_url

PRESETS = Path(__file__).with_name("presets")
WHOLE = ("sweep", "points")  # their keys are data, so they are replaced whole and never merged
FIXED = (*WHOLE, "kind", "name", "description", "fail_if", "baseline")
OF_A_WHOLE_BATCH = ("pattern", "fit", "rank", "eval.rank")


class Point[Sweep: Swept](NamedTuple):
    overrides: dict[str, Any]
    config: Sweep

    @property
    def label(self) -> str:
        return (
            " ".join(f"{key}={spelled(value)}" for key, value in self.overrides.items()) or "base"
        )


def spelled(value: Any) -> str:
    """A value as it would be typed in an override."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested and dotted keys alike, as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in document.items():
        nested = isinstance(value, dict) and prefix + key not in WHOLE
        for name, item in (
            flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
        ).items():
            if name in flat:
                raise InputError(f'The key "{shorten(name)}" is repeated.')
            flat[name] = item
    return flat


def _keys(model: type, prefix: str = "") -> Iterator[str]:
    kinds = (
        {n: f.annotation for n, f in model.model_fields.items()}
        if issubclass(model, BaseModel)
        else get_type_hints(model)
    )
    for name, kind in kinds.items():
        if isinstance(kind, type) and (
            issubclass(kind, BaseModel) or hasattr(kind, "__dataclass_fields__")
        ):
            yield from _keys(kind, f"{prefix}{name}.")
        else:
            yield prefix + name


def _add_param(params: dict[str, Any], key: str, value: Any, source: str) -> None:
    if key == "params" and value is None:  # an empty section
        return
    if not (name := key.removeprefix("params").removeprefix(".")).isidentifier():
        raise InputError(
            f'{source}: "{shorten(key)}" must be params.NAME, with a number, a text or a list.'
        )
    params[name] = value


def _validate[Model: BaseModel](model: type[Model], flat: Mapping[str, Any], source: str) -> Model:
    known, nested = list(_keys(model)), dict[str, Any]()
    for key, value in flat.items():
        if "params" in known and key.partition(".")[0] == "params":
            _add_param(nested.setdefault("params", {}), key, value, source)
            continue
        if within := [name for name in known if name.startswith(f"{key}.")]:
            if value is None:  # an empty section
                continue
            raise InputError(f'{source}: "{key}" is a section. Set {listing(within, 4)}.')
        if key not in known:
            same_end = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
            hint = f' Did you mean "{same_end[0]}"?' if same_end else suggest(key, known)
            raise InputError(
                f'{source}: there is no setting "{shorten(key)}".{hint or " See calibrant config."}'
            )
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        return model.model_validate(nested)
    except ValidationError as error:
        raise InputError(
            "\n".join(f"{source}: {_explain(fault)}" for fault in error.errors()[:5])
        ) from None


def _explain(fault: Any) -> str:
    key = ".".join(str(part) for part in fault["loc"] if not isinstance(part, int))
    rule = fault["msg"].removeprefix("Value error, ").replace("Input should", "it must").rstrip(".")
    if fault["type"] == "missing":
        return f'"{key}" is needed.'
    if isinstance(fault["input"], dict):
        sentence = rule if rule.endswith("?") else f"{rule}."
        return f"{key}: {sentence}" if key else sentence
    hint = ""
    if fault["type"] == "literal_error":
        hint = suggest(str(fault["input"]), fault["ctx"]["expected"].split("'")[1::2])
    if fault["type"] == "string_pattern_mismatch":
        builtin = ["cnn", "filter"] if key == "train.network" else []
        rule, hint = (
            f"it must be {' or '.join([*builtin, 'module:callable'])}",
            suggest(fault["input"], builtin),
        )
    stop = "" if rule.endswith("?") else "."
    return (
        f"{key} is {shorten(spelled(fault['input']))}, but {rule[0].lower()}{rule[1:]}{stop}{hint}"
    )


def _with_paths_from(folder: Path, flat: Mapping[str, Any]) -> dict[str, Any]:
    """With each relative path taken to start from `folder`."""
    kinds: dict[str, Names | None] = {}
    for job in JOBS.values():
        kinds |= dict.fromkeys(job.ANALYSIS.inputs, "file")
        sections = {"": job.ANALYSIS, "columns.": ScoreColumns, "intervals.": IntervalColumns}
        for section, options in sections.items():
            kinds |= {section + e.name: e.metadata.get("names") for e in fields(options)}
    paths = {k: v for k, v in flat.items() if is_path(kinds.get(k), v) and not is_url(v)}
    moved: dict[str, Any] = {key: str(folder / path) for key, path in paths.items()}
    if isinstance(axes := flat.get("sweep"), dict):
        moved["sweep"] = {
            key: [_with_paths_from(folder, {key: v})[key] for v in values]
            if isinstance(values, list)
            else values
            for key, values in flatten(axes).items()
        }
    if isinstance(points := flat.get("points"), list):
        moved["points"] = [
            _with_paths_from(folder, flatten(p)) if isinstance(p, dict) else p for p in points
        ]
    return {**flat, **moved}


def _read(name: str, folder: Path = Path(), depth: int = 0) -> dict[str, Any]:
    path = PRESETS / f"{name}.yaml" if name in preset_names() else folder / name
    try:
        with path.open("rb") as file:
            text = file.read(limits.CONFIG_BYTES + 1)
    except (OSError, ValueError) as error:
        hint = suggest(name, preset_names()) or f" The presets are: {listing(preset_names())}."
        raise InputError(
            f'"{shorten(name)}" is neither a preset nor a readable file.{hint}'
        ) from error
    limits.at_most(len(text), limits.CONFIG_BYTES, f"or more bytes in {name}")
    document = parse(text, name)
    if not isinstance(document, dict | None):
        raise InputError(f"{name} must hold settings, as key: value.")
    flat = {"name": path.stem, "description": ""} | flatten(document or {})
    flat = _with_paths_from(path.parent, flat)
    if (parent := flat.pop("extends", None)) is None:
        return flat
    if depth > 10:
        raise InputError(f"{name} extends itself.")
    return _read(str(parent), path.parent, depth + 1) | flat


def _listed_as_text(flat: Mapping[str, Any]) -> dict[str, Any]:
    """A list of columns, as the command line would give it."""
    keys = (
        "by",
        "search",
        "cost",
        "id",
        "columns.ignore",
        *(f"columns.{name}" for name in SEVERAL),
    )
    return {k: as_typed(v) if k in keys and isinstance(v, list) else v for k, v in flat.items()}


def load(arguments: Sequence[str] = (), *, axes: bool = False) -> Config:
    """`arguments` are a preset or a file, if any, then key=value. With `axes`, commas make axes."""
    source, overrides = source_and_overrides(arguments)
    return configured(_read(source), overrides, source, axes=axes)


def source_and_overrides(arguments: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    if arguments and ("=" not in arguments[0] or arguments[0].endswith((".yaml", ".yml"))):
        return arguments[0], tuple(arguments[1:])
    return "default", tuple(arguments)


def configured(
    settings: Mapping[str, Any], overrides: Sequence[str], source: str, *, axes: bool = False
) -> Config:
    """Nested or dotted settings, then key=value. `source` names them in an error."""
    flat = flatten(settings)
    sweep = flat.pop("sweep", None) or {}
    if not isinstance(sweep, dict):
        raise InputError(f"{source}: sweep must map each key to a list of values.")
    sweep, overridden = flatten(sweep), set()
    for argument in overrides:
        key, equals, text = argument.partition("=")
        if not equals:
            raise InputError(
                f'"{shorten(argument)}" is no override. Write key=value, as in train.steps=500.'
            )
        if key in overridden:
            raise InputError(f'The key "{shorten(key)}" is repeated.')
        overridden.add(key)
        values = parse(f"[{text}]", shorten(argument))
        if not isinstance(values, list) or not values:
            raise InputError(f"{shorten(key)} needs a value.")
        if len(values) > 1 and not axes:
            raise InputError(
                f"{shorten(argument)} has several values. "
                f"Write {key}=[{shorten(text)}] for a list, or use calibrant sweep."
            )
        sweep.pop(key, None)
        if len(values) > 1:
            sweep[key] = values
        else:
            flat[key] = values[0]
    usual = "audit" if "file" in flat else "evaluate" if "pattern" in flat else "study"
    if (kind := str(flat.get("kind", usual))) not in KINDS:
        raise InputError(f"{source}: kind must be one of {listing(KINDS)}.{suggest(kind, KINDS)}")
    flat = _listed_as_text(flat)
    if sweep and not issubclass(KINDS[kind], Swept):
        raise InputError(
            f"Only a study or an evaluation can be swept, and {source} is of the kind {kind}."
        )
    config: Config = _validate(KINDS[kind], {"sweep": sweep} | flat if sweep else flat, source)
    if isinstance(config, Swept):
        expand(config)
    return config


def expand[Sweep: Swept](config: Sweep) -> list[Point[Sweep]]:
    """Every point of a sweep, each checked. A plain run is a sweep of one point."""
    extras = [flatten(point) for point in config.points] or [{}]
    size = len(extras) * math.prod(map(len, config.sweep.values()))
    limits.at_most(min(size, 10**18), limits.SWEEP_POINTS, "sweep points")
    base = flatten(config.model_dump(exclude={*WHOLE, "fail_if"}))
    if (
        isinstance(config, Study)
        and config.train.width == Train(network=config.train.network).width
    ):
        del base["train.width"]  # its default follows the network, which may be swept
    points: dict[str, Point[Sweep]] = {}
    for extra, values in product(extras, product(*config.sweep.values())):
        if twice := extra.keys() & config.sweep.keys():
            raise InputError(f'"{twice.pop()}" is set both by an axis and by a point.')
        given = extra | dict(zip(config.sweep, values, strict=True))
        if fixed := given.keys() & {*FIXED, *OF_A_WHOLE_BATCH}:
            raise InputError(f'"{fixed.pop()}" cannot be swept.')
        checked = _validate(
            type(config),
            base | _listed_as_text(given),
            f"At the point {shorten(Point(given, config).label, 120)}",
        )
        resolved = flatten(checked.model_dump())
        point = Point({key: resolved[key] for key in given if key in resolved}, checked)
        if points.setdefault(point.label, point) is not point:
            raise InputError(f"The point {point.label} is repeated.")
    return list(points.values())


def anchored(config: Config) -> Config:
    """With absolute paths, for a worker that starts in another folder."""
    if not isinstance(config, AnalysisJob):
        return config
    return job_of(_with_paths_from(Path.cwd(), flatten(config.model_dump())))


def settings_of(config: Config, without: Sequence[str] = ()) -> dict[str, str]:
    """A configuration as MLflow's flat parameters."""
    flat = flatten(config.model_dump(exclude={"description", *without}))
    flat |= config.sweep if isinstance(config, Swept) else {}  # no point has the plain value
    return {key: spelled(value) for key, value in flat.items() if value not in (None, [], (), {})}


def job_of(settings: Mapping[str, Any]) -> AnalysisJob:
    """The job of the `kind` that the settings name."""
    return _validate(JOBS[settings["kind"]], flatten(settings), settings["kind"])


def job_for(
    analysis: Analysis, files: Sequence[str], columns: ScoreColumns, **more: Any
) -> AnalysisJob:
    """The job of an analysis that was asked for directly, named after its files."""
    for file in files:
        is_url(file)  # before any of it is put in the run's name
    shown = files if isinstance(analysis, Evaluate) else (Path(file).name for file in files)
    settings = {"kind": analysis.kind, "name": shorten(" ".join([analysis.kind, *shown]), 200)}
    settings |= dict(zip(analysis.inputs, files, strict=True))
    return job_of(settings | asdict(analysis) | {"columns": asdict(columns)} | more)

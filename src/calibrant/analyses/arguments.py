"""From the arguments of a public function to a dataset."""

from functools import partial
from typing import Any

import numpy as np

from calibrant import limits
from calibrant.analyses import reading
from calibrant.data import checks, maps, roles
from calibrant.data.attributes import columns_of
from calibrant.data.classes import column_names
from calibrant.data.columns import Columns, column_options
from calibrant.data.dataset import Dataset
from calibrant.data.options import as_typed, check_bounds
from calibrant.data.written import Ragged, Written, maybe_ragged
from calibrant.errors import InputError
from calibrant.formats.attributes import given_in_python
from calibrant.formats.stream import Stream
from calibrant.tallies.tally import Tally

PARTS = ("by", "search", "bands")


class Arguments(dict[str, Any]):
    """A call's arrays, as a source."""


def dataset_of(y_true: Any, y_prob: Any, **options: Any) -> Dataset:
    """The dataset of a call's arguments. With a dataset, options may name columns of its source."""
    ignore = options.pop("ignore", None)
    read_as = {
        "ignore": None if ignore is None else as_typed(ignore),
        "multilabel": options.pop("multilabel", False),
    }
    if isinstance(y_true, Dataset | Tally) and (stray := [k for k, v in read_as.items() if v]):
        raise InputError(f"{stray[0]} goes with arrays. For a dataset, see calibrant.read.")
    if isinstance(y_true, Tally):
        y_true, unasked = y_true.dataset(), ("probability", None)
        given = options | {"y_prob": y_prob}
        if stray := [
            k for k, v in given.items() if not (isinstance(v, str | None) and v in unasked)
        ]:
            raise InputError(f"{stray[0]} goes with arrays. A tally has what it was given.")
    parts = {name: options.pop(name, None) for name in PARTS}
    if not isinstance(y_true, Dataset):
        if y_prob is None:
            raise InputError("Give the labels and the scores, or a dataset from calibrant.read.")
        are_maps = len(getattr(y_prob, "shape", ())) > 2 or maps.are_masks(y_prob, y_true)
        if are_maps or any(read_as.values()):
            return _as_a_source(y_true, y_prob, options | parts, read_as)
        classes = options.pop("classes", None)
        names = () if classes is None else [str(name) for name in classes]
        counts = options.pop("counts", None)
        written, scores = Written(options.pop("scale", "probability")), maybe_ragged(y_prob)
        if written.scale == "log" or isinstance(scores, Ragged):
            options["columns"] = names or column_names(y_prob)
            rows = roles.with_scores(partial(roles.from_labels, y_true, **options), scores, written)
        else:
            rows = roles.from_labels(y_true, y_prob, columns=names, scale=written.scale, **options)
        return divided(rows, **parts).counted(counts)
    if options.pop("scale", None) not in ("probability", None, (y_true.written or y_true).scale):
        raise InputError("A dataset has its own scale. Pass scale to calibrant.read.")
    asked = {k: v for k, v in (options | {"y_prob": y_prob}).items() if v is not None}
    renamed = {"groups": "group", "weights": "weight", "counts": "count", "id": "id"}
    named: dict[str, Any] = {
        renamed[k]: v for k, v in asked.items() if k in renamed and isinstance(v, str)
    }
    if stray := [name for name in asked if renamed.get(name) not in named]:
        raise InputError(f"{stray[0]} goes with arrays. For a dataset, see calibrant.read.")
    named |= {
        role: as_typed(parts.pop(role))
        for role in ("by", "search")
        if names_columns(parts[role], y_true)
    }
    if parts.get("by") is None and parts["bands"] is not None:
        named["bands"] = parts.pop("bands")
    if named:
        y_true = reading.again(y_true, **named)
    return divided(y_true, **parts)


def _as_a_source(
    y_true: Any, y_prob: Any, options: dict[str, Any], read_as: dict[str, Any]
) -> Dataset:
    """Arrays whose rows are not yet the dataset's are read as a file's would be."""
    classes, source, roles = options.pop("classes", None), Arguments(), dict[str, Any]()
    if classes is not None and np.ndim(y_prob) == 2 and not column_names(y_prob):
        y_prob = dict(zip(map(str, classes), checks.to_numpy(y_prob, "score").T, strict=True))
    elif classes is not None:
        raise InputError("classes goes with an array that has a column for each.")
    outcome = "correct" if options.pop("question", None) == "correct" else "label"
    given = {"score": ("y_prob", y_prob), outcome: ("y_true", y_true)}
    given |= {
        role: (f"{role}s", options.pop(f"{role}s", None)) for role in ("group", "weight", "count")
    }
    for role, (name, values) in given.items():
        if names := column_names(values):
            names = names if role == "score" else [f"{name} {own}" for own in names]
            source |= zip(names, columns_of(values).values(), strict=True)
            roles[role] = as_typed(names)
        elif values is not None:
            source[name], roles[role] = values, name
    for role in ("by", "search"):
        if (values := options.pop(role, None)) is not None:
            columns = columns_of(values) or {role: values}
            source |= columns
            roles[role] = as_typed(list(columns))
    return reading.read(source, column_options(Columns, roles | options | read_as))


def names_columns(given: Any, dataset: Dataset) -> bool:
    """Whether this names columns, and is not a value for each row."""
    if not isinstance(given, list | tuple) or len(given) > limits.SEARCHED:
        return isinstance(given, str)
    are_words = all(isinstance(name, str) for name in given)
    return are_words and (isinstance(dataset, Stream) or len(given) != len(dataset))


def divided(rows: Dataset, by: Any = None, search: Any = None, bands: int | None = None) -> Dataset:
    """With the slices and the columns to search that were given as values."""
    check_bounds(Columns(bands=bands))
    if bands and by is None:
        raise InputError("bands needs by, which gives the numbers to cut.")
    for role, given in (("by", by), ("search", search)):
        if given is not None:
            rows = given_in_python(
                rows.in_memory() if isinstance(rows, Stream) else rows, role, given, bands
            )
    return rows

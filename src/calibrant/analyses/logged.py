"""The predictions that an MLflow run holds: writing them, and reading them back as a dataset."""

import io
from dataclasses import replace
from typing import Any

import polars as pl

from calibrant import formats
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset, Origin
from calibrant.data.identity import Identity, digest_of
from calibrant.errors import InputError
from calibrant.files import RUN_URI
from calibrant.runtime.store import Store
from calibrant.tracking.record import PREDICTIONS_KEY, PREDICTIONS_VERSION, Record
from calibrant.tracking.tags import FILES_TAG

FILE = "predictions.parquet"
ROLES = ("weight", "group", "count")
TOP_CLASS = (
    "A run keeps only the top class's score, so the Brier score and the log loss here are "
    "those of that confidence. For all classes', give the files."
)


def add_predictions(record: Record, dataset: Dataset, identity: Identity) -> None:
    """Scores and outcomes alone: the source's other columns are not copied anywhere."""
    frame = dataset.to_frame()
    kept = frame.select(name for name in ("score", "outcome", *ROLES) if name in frame)
    if identity.order is not None:
        kept = kept.with_columns(case=identity.order)
    about = {"question": dataset.question, "cases": identity.digest}
    record.add_predictions(FILE, kept.rename({"score": dataset.scale}), about)


def read_run(uri: str, columns: Columns, store: Store | None) -> Dataset:
    from calibrant.tracking import opening, runs

    columns.allow_only((), "a run's predictions, whose columns have their roles already")
    with opening.opened(store) as client:
        run = holder = runs.find(client, uri)
        if earlier := run.data.tags.get(FILES_TAG):
            try:
                holder = runs.find(client, earlier)
            except InputError:
                raise InputError(
                    f"The predictions of {runs.describe(run)} were in a run that is gone. "
                    "Evaluate the file again, with --fresh."
                ) from None
        name, short = runs.describe(run), run.info.run_id[: runs.SHORT]
        if (data := runs.artifact(client, holder, FILE)) is None:
            has_children = next(runs.children(client, run, page=1), None)
            advice = f" Name one of its children, which calibrant runs {short} lists."
            raise InputError(f"{name} holds no predictions.{advice if has_children else ''}")
    about = pl.read_parquet_metadata(io.BytesIO(data))
    if about.get(PREDICTIONS_KEY) != PREDICTIONS_VERSION:
        raise InputError(f"The predictions of {name} are in another format. Upgrade Calibrant.")
    frame, settings = pl.read_parquet(io.BytesIO(data)), run.data.params
    if "error" in frame or "label" in frame:
        rows = of_network(frame, float(settings["eval.good_within"]))
    else:
        rows = _of_audit(frame, about.get("calibrant.question") or _first_question(settings))
    if cases := about.get("calibrant.cases") or rows.origin.cases:
        order = frame["case"] if "case" in frame else pl.int_range(frame.height, eager=True)
        rows = rows.with_columns(order.cast(pl.Int64).alias("id"))
    origin = Origin(name, RUN_URI + run.info.run_id, format=RUN_URI, cases=cases)
    return replace(rows, origin=origin, score_columns=())


def of_network(table: pl.DataFrame, within: float) -> Dataset:
    """The dataset of a study's table of predictions: a classifier's, or of points."""
    if "label" in table:
        columns, truth = Columns(score="logit_*", scale="logit", label="label"), table[["label"]]
    else:
        has_keypoints = "keypoint" in table
        columns = Columns(
            score="logit",
            scale="logit",
            error="error",
            within=within,
            visible="visible",
            present="present" if "present" in table else None,
            group="image" if has_keypoints else None,
            by="keypoint" if has_keypoints else None,
        )
        truth = table.select("^true_.*$", "visible")
    rows = formats.read(table, columns)
    cases = digest_of(*(column.to_numpy() for column in truth))
    return replace(rows, origin=replace(rows.origin, cases=cases))


def _of_audit(frame: pl.DataFrame, question: str) -> Dataset:
    roles: dict[str, Any] = {role: role for role in ROLES if role in frame}
    roles["label" if question == "positive" else "correct"] = "outcome"
    scale: Any = frame.columns[0]
    rows = formats.read(frame, Columns(score=scale, scale=scale, exact=True, **roles))
    return replace(rows, cautions=(TOP_CLASS,) if question == "multiclass" else (), slip=False)


def _first_question(settings: dict[str, str]) -> str:
    """The first release's files do not say which question they answer, but its settings do."""
    score = settings.get("columns.score", "")
    if "*" in score or "," in score or settings.get("columns.label", "").endswith(".npy"):
        return "multiclass"
    is_positive = "columns.label" in settings and "columns.predicted" not in settings
    return "positive" if is_positive else "correct"

"""What an analysis must say about itself."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

from calibrant import limits
from calibrant.data.columns import Columns, ScoreColumns
from calibrant.data.options import check_bounds, option, option_of
from calibrant.errors import InputError

if TYPE_CHECKING:
    from calibrant.analyses.result import Result
    from calibrant.data.dataset import Dataset
    from calibrant.runtime.store import Store


def bins_option() -> int:
    return option(10, "The number of bins.", ge=1, le=limits.BINS)


def seed_option() -> int:
    return option(0, "Seeds the division of rows into folds.", ge=0)


def column_option(name: str, help: str | None = None) -> Any:
    """A column option that only some analyses take, and what it means to this one."""
    return option_of(Columns, name, help)


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """Typed options, and a run from datasets to a result. Its docstring is its command's help."""

    kind: ClassVar[str]
    """The command's name, and the `kind` in a YAML file."""
    inputs: ClassVar[tuple[str, ...]] = ("file",)
    """The names of the files that it reads."""
    common: ClassVar[tuple[str, ...]] = ()
    """Its options that most users need, which --help explains. It only names the others."""
    column_help: ClassVar[dict[str, str]] = {}
    """For the column options that mean something else to it."""
    always_tracked: ClassVar[bool] = False
    repeatable: ClassVar[bool] = True
    """Whether an old run may be made again."""
    for_each_tag: ClassVar[bool] = False
    """Whether it takes each tag of multi-label scores as a slice."""

    def __post_init__(self) -> None:
        check_bounds(self)

    def run(self, *datasets: Dataset) -> Result:
        """Import the heavy libraries inside it, so that `--help` stays instant."""
        raise NotImplementedError

    def result_type(self) -> type[Result]:
        """What `run` returns, whose `FIGURES` are the names that gates may use."""
        raise NotImplementedError

    def gate_names(self) -> list[str]:
        return list(self.result_type().FIGURES)

    def changing(self) -> list[str]:
        """Those of them whose change since a baseline is known."""
        return self.gate_names()

    @property
    def needs_tracking(self) -> bool:
        return self.always_tracked

    def on_schedule(self) -> Analysis:
        """The options for a run that will be repeated."""
        return self

    def check(self, shared: ScoreColumns) -> None:
        """Refuse, before any work, what would otherwise fail after it."""

    def columns(self, shared: ScoreColumns) -> Columns:
        """The column options that every analysis takes, with this one's own."""
        names = {entry.name for entry in fields(Columns)}
        own = {name: value for name, value in vars(self).items() if name in names and value}
        return Columns(**vars(shared) | own, by_tag=self.for_each_tag and shared.multilabel)

    def sources(self, files: Sequence[str], columns: Columns) -> list[tuple[str, Columns]]:
        return [(file, columns) for file in files]

    def read(
        self,
        files: Sequence[str],
        shared: ScoreColumns,
        scheduler: str | None = None,
        store: Store | None = None,
    ) -> list[Dataset]:
        from calibrant.analyses import reading

        columns = reading.at_this_time(self.columns(shared))
        if columns.id and len(self.inputs) == 1 and columns.is_coco:
            raise InputError(
                "To join a table of labels on --id, name its column with --label. "
                "COCO's annotations need no --id."
            )
        if columns.id and len(self.inputs) == 1 and not columns.truth:
            raise InputError(
                "--id joins the predictions to a table of labels, so it needs --truth."
            )
        sources = self.sources(files, columns)
        if not all(reading.is_run(file) for file, _ in sources):  # the options are for the files
            sources = [(f, Columns() if reading.is_run(f) else own) for f, own in sources]
        datasets = [reading.read(*source, scheduler, store) for source in sources]
        reading.refuse_unused(columns, datasets)
        return datasets

    def require_scores(self, *datasets: Dataset) -> None:
        if any(dataset.level is not None for dataset in datasets):
            raise InputError(f"Regression intervals can be audited, but {self.kind} needs scores.")

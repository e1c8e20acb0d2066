"""What can be configured. Settings that decide what a network learns are in `training.settings`."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from calibrant.core import gates, limits
from calibrant.core.columns import Columns, IntervalColumns
from calibrant.training.settings import (
    Data,
    Job,
    Margin,
    Noise,
    Pixels,
    Recipe,
    Seed,
    Settings,
    Share,
    Variant,
)

Bins = Annotated[int, Field(ge=1, le=limits.BINS)]
CHANGE = "change."
STUDY_FIGURES = (
    *("good_rate", "median_error_visible", "mean_error_removed", "confidence_visible"),
    *("confidence_removed", "auroc_visible", *gates.METRICS),
)


class Named(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Annotated[str, Field(min_length=1, max_length=200)] = "default"
    description: str = ""
    fail_if: list[str] = []
    """Conditions that fail the run. change.NAME is the change since a schedule's last run."""

    def gate_names(self) -> list[str]:
        raise NotImplementedError

    def gates(self) -> list[gates.Gate]:
        names = self.gate_names()
        words = ("verdict", "informative", "behaves_like")
        return gates.parse(
            self.fail_if, names + [CHANGE + n for n in names if not n.endswith(words)]
        )

    @field_validator("fail_if", "variants", "seeds", "strengths", mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @field_validator("variants", "seeds", "strengths", check_fields=False)
    @classmethod
    def _distinct(cls, values: list[Any]) -> list[Any]:
        if len(set(values)) < len(values):
            raise ValueError("an entry is repeated")
        return values

    @model_validator(mode="after")
    def _gates_parse(self) -> Self:
        self.gates()
        return self


class Eval(Settings):
    good_within: Pixels = 2.0
    """A prediction is good when its error is under this."""
    bins: Bins = 10
    images: Annotated[int, Field(ge=100, le=500_000)] = 20_000
    """The size of the calibration set, and of the test set."""
    ideal_images: Annotated[int, Field(ge=0, le=50_000)] = 2_000
    """How many test images the ideal observer sees. It knows only the dots; 0 leaves it out."""


class Shift(Settings):
    """How the test images differ from the training and calibration images."""

    removed_rate: Share | None = None
    noise: Noise | None = None
    faintest: Share | None = None
    brightest: Share | None = None
    margin: Margin | None = None


class Study(Recipe, Named):
    kind: Literal["study"] = "study"
    variants: Annotated[list[Variant], Field(min_length=1)] = ["present", "visible", "quality"]
    seeds: Annotated[list[Seed], Field(min_length=1, max_length=1_000)] = [0, 1, 2]
    eval: Eval = Eval()
    test: Shift = Shift()
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Axes, as dotted key: values. Every combination is run."""
    points: list[dict[str, Any]] = []
    """Sets of overrides to run one by one, each crossed with the axes."""

    @property
    def recipe(self) -> Recipe:
        return Recipe(data=self.data, target=self.target, train=self.train)

    @property
    def test_data(self) -> Data:
        return Data(**self.data.model_dump() | self.test.model_dump(exclude_none=True))

    def jobs(self) -> list[Job]:
        recipe = self.recipe
        return [Job(recipe, variant, seed) for variant in self.variants for seed in self.seeds]

    def gate_names(self) -> list[str]:
        return [f"{v}.{name}" for v in self.variants for name in (*STUDY_FIGURES, "verdict")]

    @model_validator(mode="after")
    def _shift_applies(self) -> Self:
        shifted = self.data.model_copy(update=self.test.model_dump(exclude_none=True))
        if self.data.source and shifted != self.data:
            raise ValueError("the test settings shape the dots, and have no effect on data.source")
        if shifted.faintest > shifted.brightest:
            raise ValueError("the test images' faintest exceeds their brightest")
        return self


class Sharpening(Named):
    """Calibrated probabilities, with their odds raised to each strength."""

    kind: Literal["sharpening"] = "sharpening"
    strengths: Annotated[
        list[Annotated[float, Field(ge=0.01, le=100)]], Field(min_length=1, max_length=20)
    ] = [1, 2, 0.5]
    rows: Annotated[int, Field(ge=100, le=10_000_000)] = 40_000
    seed: Seed = 2
    bins: Bins = 10

    def gate_names(self) -> list[str]:
        return []


class AuditJob(Named):
    """`calibrant audit`, written down so that it can be scheduled."""

    kind: Literal["audit"] = "audit"
    file: str
    columns: Columns
    intervals: IntervalColumns = IntervalColumns()
    by: str | None = None
    bins: Bins = 10
    binning: Literal["width", "mass"] = "width"
    tolerance: Annotated[float, Field(gt=0, lt=1)] | None = None
    seed: Seed = 0

    def gate_names(self) -> list[str]:
        return list(
            gates.AUDIT_NAMES if self.intervals == IntervalColumns() else gates.INTERVAL_NAMES
        )


Config = Study | Sharpening | AuditJob
KINDS: dict[str, type[Config]] = {"study": Study, "sharpening": Sharpening, "audit": AuditJob}

"""What can be configured. The settings that decide what a network learns are in `recipe`."""

import warnings
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    create_model,
    field_validator,
    model_validator,
)

from calibrant import limits
from calibrant.analyses import ANALYSES, Analysis
from calibrant.batch import Evaluate, check_rank
from calibrant.conf.recipe import (
    Data,
    Job,
    Margin,
    Noise,
    Pixels,
    Recipe,
    Seed,
    Settings,
    Share,
    VariantName,
    is_own,
)
from calibrant.data.columns import ScoreColumns
from calibrant.data.options import BOUNDS, paths
from calibrant.errors import listing, suggest
from calibrant.files import is_url
lazy from calibrant import calibrators  # it loads NumPy

if TYPE_CHECKING:
    from calibrant.analyses.gates import Gate

Bins = Annotated[int, Field(ge=1, le=limits.BINS)]
MOST_HELD_OUT = 500_000
STUDY_FIGURES = (
    "good_rate",
    "median_error_visible",
    "mean_error_removed",
    "confidence_visible",
    "confidence_removed",
    "auroc_visible",
)
"""A study's own figures, beside the audit's metrics."""


class Named(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Annotated[str, Field(min_length=1, max_length=200)] = "default"
    """The run's name in MLflow. By default that of the preset or the file."""
    description: str = ""
    """A line for people to read."""
    fail_if: list[str] = []
    """Conditions that fail the run. change.NAME is the change since the baseline."""
    baseline: str | None = None
    """A run's id. By default, a schedule's last run that tripped no gate; "last" is its last."""

    def gate_names(self) -> list[str]:
        raise NotImplementedError

    def changing(self) -> list[str]:
        return self.gate_names()

    def gates(self) -> list[Gate]:
        if not self.fail_if:
            return []
        from calibrant.analyses import gates  # it loads NumPy

        return gates.parse(self.fail_if, [*self.gate_names(), *gates.changes_of(self.changing())])

    @field_validator(
        "fail_if", "variants", "seeds", "strengths", "cutoff", mode="before", check_fields=False
    )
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


class Swept(Named):
    """A configuration that can be run at several points."""

    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """Axes, as dotted key: values. Every combination is run."""
    points: list[dict[str, Any]] = []
    """Sets of overrides to run one by one, each crossed with the axes."""

    @property
    def is_sweep(self) -> bool:
        return bool(self.sweep or self.points)

    @property
    def axes(self) -> list[str]:
        """The swept keys, if the points form a grid."""
        return [] if self.points else list(self.sweep)


def _known_method(name: str) -> str:
    if name != "auto" and name not in (known := ["auto", *calibrators.METHODS]):
        raise ValueError(f"it must be one of {listing(known)}.{suggest(name, known)}")
    return name


class Eval(Settings):
    good_within: Pixels = 2.0
    """A prediction is good when its error is under this."""
    bins: Bins = 10
    """How many bins of equal width the ECE and the plots have."""
    calibrator: Annotated[str, AfterValidator(_known_method)] = "auto"
    """The method behind the figures named calibrated/. auto chooses on the calibration set."""
    rank: Annotated[str, AfterValidator(check_rank)] = "ece"
    """What the leaderboard ranks the variants by."""
    images: Annotated[int, Field(ge=100, le=MOST_HELD_OUT)] = 20_000
    """The most items in the calibration set, and in the test set. By default all of a dataset."""
    ideal_images: Annotated[int, Field(ge=0, le=50_000)] = 2_000
    """How many test images the ideal observer sees. It knows only the dots; 0 leaves it out."""


class Shift(Settings):
    """How the test images differ from the training and calibration images."""

    removed_rate: Share | None = None
    """In place of data.removed_rate."""
    noise: Noise | None = None
    """In place of data.noise."""
    faintest: Share | None = None
    """In place of data.faintest."""
    brightest: Share | None = None
    """In place of data.brightest."""
    margin: Margin | None = None
    """In place of data.margin."""


class Study(Recipe, Swept):
    kind: Literal["study"] = "study"
    variants: Annotated[list[VariantName], Field(min_length=1)] = ["present", "visible", "quality"]
    """What to compare. For positions: present, visible, quality, hit, product, focal and spread.
    For a classifier: cross-entropy, smoothed and focal. Or your own, as module:callable."""
    seeds: Annotated[list[Seed], Field(min_length=1, max_length=1_000)] = [0, 1, 2]
    """Each variant trains a network for each."""
    eval: Eval = Eval()
    test: Shift = Shift()

    @property
    def recipe(self) -> Recipe:
        return Recipe(data=self.data, target=self.target, train=self.train, params=self.params)

    @property
    def callables(self) -> list[str]:
        return [*super().callables, *filter(is_own, self.variants)]

    @property
    def test_data(self) -> Data:
        return Data(**self.data.model_dump() | self.test.model_dump(exclude_none=True))

    def jobs(self) -> list[Job]:
        recipe = self.recipe
        return [Job(recipe, variant, seed) for variant in self.variants for seed in self.seeds]

    def gate_names(self) -> list[str]:
        from calibrant.stats.figures import METRICS

        names = (*STUDY_FIGURES, *METRICS, "verdict")
        return [f"{variant}.{name}" for variant in self.variants for name in names]

    @model_validator(mode="before")
    @classmethod
    def _all_of_a_dataset(cls, given: Any) -> Any:
        match given:
            case {"data": {"dataset": str()}} if isinstance(own := given.get("eval", {}), dict):
                return given | {"eval": {"images": MOST_HELD_OUT} | own}
        return given

    @model_validator(mode="after")
    def _shift_applies(self) -> Self:
        shifted = self.data.model_copy(update=self.test.model_dump(exclude_none=True))
        if self.data.own and shifted != self.data:
            raise ValueError(
                "the test settings shape the dots, and have no effect on your own data"
            )
        if shifted.faintest > shifted.brightest:
            raise ValueError("the test images' faintest exceeds their brightest")
        return self


class Sharpening(Named):
    """Calibrated probabilities, with their odds raised to each strength."""

    kind: Literal["sharpening"] = "sharpening"
    strengths: Annotated[
        list[Annotated[float, Field(ge=0.01, le=100)]], Field(min_length=1, max_length=20)
    ] = [1, 2, 0.5]
    """The powers. One over 1 makes the scores overconfident."""
    rows: Annotated[int, Field(ge=100, le=10_000_000)] = 40_000
    """How many probabilities to draw."""
    seed: Seed = 2
    """Of that draw."""
    bins: Bins = 10
    """How many bins of equal width the ECE and the plots have."""

    def gate_names(self) -> list[str]:
        return []


class AnalysisJob(Named):
    """An analysis of files, written down so that it can be tracked and scheduled."""

    ANALYSIS: ClassVar[type[Analysis]]

    kind: str
    columns: ScoreColumns = ScoreColumns()

    @property
    def analysis(self) -> Analysis:
        return self.ANALYSIS(**{e.name: getattr(self, e.name) for e in fields(self.ANALYSIS)})

    @property
    def files(self) -> list[str]:
        return [getattr(self, name) for name in self.ANALYSIS.inputs]

    @model_validator(mode="after")
    def _urls_hold_no_secret(self) -> Self:
        for path in (*self.files, *paths(self.columns).values(), *paths(self.analysis).values()):
            is_url(path)
        return self

    def gate_names(self) -> list[str]:
        return self.analysis.gate_names()

    def changing(self) -> list[str]:
        return self.analysis.changing()


class BatchJob(AnalysisJob, Swept):
    """An analysis of many files."""


def _job_for(analysis: type[Analysis], base: type[AnalysisJob] = AnalysisJob) -> type[AnalysisJob]:
    settings: dict[str, Any] = {"kind": (Literal[analysis.kind], analysis.kind)}
    settings |= {
        name: (str, Field(description="Where the predictions are.")) for name in analysis.inputs
    }
    for entry in fields(analysis):
        bounds = {k: v for k, v in entry.metadata.items() if k in BOUNDS}
        default = ... if entry.default is MISSING else entry.default
        settings[entry.name] = (
            entry.type,
            Field(default, description=entry.metadata["help"], **bounds),
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Field name "register"')  # every abstract class has one
        job = create_model(
            f"{analysis.__name__}Job", __base__=base, __doc__=analysis.__doc__, **settings
        )
    job.ANALYSIS = analysis
    return job


Config = Study | Sharpening | AnalysisJob
JOBS = {analysis.kind: _job_for(analysis) for analysis in ANALYSES}
JOBS[Evaluate.kind] = _job_for(Evaluate, BatchJob)
if TYPE_CHECKING:
    Evaluation = BatchJob
else:
    Evaluation = JOBS[Evaluate.kind]
KINDS: dict[str, type[Config]] = {"study": Study, "sharpening": Sharpening, **JOBS}

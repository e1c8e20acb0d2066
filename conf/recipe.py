"""Everything that decides what a network learns."""

import re
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from calibrant.errors import suggest

HeadName = Literal["present", "visible", "quality", "hit", "product", "focal", "spread"]
LossName = Literal["cross-entropy", "smoothed", "focal"]
HEADS: tuple[str, ...] = get_args(HeadName)
"""The variants of a network that gives positions."""
LOSSES: tuple[str, ...] = get_args(LossName)
"""The variants of a classifier."""
Share = Annotated[float, Field(ge=0, le=1)]
Noise = Annotated[float, Field(ge=0.01, le=10)]
Pixels = Annotated[float, Field(gt=0, le=1_000)]
Margin = Annotated[float, Field(ge=0, le=15)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
CALLABLE = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"
OwnCallable = Annotated[str, Field(pattern=f"^{CALLABLE}$")]
DOT_SETTINGS = ("removed_rate", "noise", "faintest", "brightest", "margin")
CNN_DEFAULTS = {"batch": 64, "rate": 4e-3, "width": 8}


def is_own(name: str) -> bool:
    """Whether a variant or a network is a user's callable."""
    return ":" in name


def _known_variant(name: str) -> str:
    known = list(dict.fromkeys(HEADS + LOSSES))
    if name not in known and not re.fullmatch(CALLABLE, name):
        raise ValueError(f"it must be {', '.join(known)} or module:callable.{suggest(name, known)}")
    return name


VariantName = Annotated[str, AfterValidator(_known_variant)]


class Settings(BaseModel):
    model_config = ConfigDict(
        defer_build=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_flag_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        flags = any(isinstance(v, bool) for v in (value if isinstance(value, list) else [value]))
        if flags and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("this is not a true-or-false setting")
        return value


class Data(Settings):
    removed_rate: Share = 0.4
    """The share of images that omit the dot but keep its coordinates."""
    noise: Noise = 0.23
    """The standard deviation of each pixel's noise."""
    faintest: Share = 0.1
    """The least brightness of a dot. Brightness is uniform from this to `brightest`."""
    brightest: Share = 1.0
    """The most brightness of a dot."""
    margin: Margin = 3.0
    """How far dots keep from the edge, in pixels."""
    train_images: Annotated[int, Field(ge=16, le=500_000)] | None = None
    """The size of a fixed training set. By default every step draws fresh images."""
    labelled_rate: Share = 1.0
    """The share of training images with a visibility label. The rest count as not visible."""
    mask_unlabelled: bool = False
    """Leave the unlabelled images out of the visibility loss instead."""
    source: OwnCallable | None = None
    """Your own items in place of the dots, as module:callable. It takes (count, rng, split)."""
    dataset: OwnCallable | None = None
    """Or a finite set of them, as a module:callable that returns each split's torch Dataset."""

    @property
    def own(self) -> str | None:
        """The user's callable, if the items are not the dots."""
        return self.source or self.dataset

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.faintest > self.brightest:
            raise ValueError(f"faintest ({self.faintest}) exceeds brightest ({self.brightest})")
        if self.source and self.dataset:
            raise ValueError("set source or dataset, not both")
        for name in DOT_SETTINGS:
            if self.own and getattr(self, name) != Data.model_fields[name].default:
                raise ValueError(f"{name} shapes the dots, and has no effect on your own source")
        return self


class Target(Settings):
    scale: Pixels = 1.5
    """s in the quality target exp(−e² / 2s²)."""
    within: Pixels = 2.0
    """The error under which `hit` and `spread` count a prediction as right."""
    noise: Share = 0.0
    """The standard deviation of noise added to the quality target, which stays in [0, 1]."""
    beta: Annotated[float, Field(ge=0, le=10)] = 2.0
    """The exponent of focal loss."""
    smoothing: Share = 0.1
    """The share of each label that `smoothed` spreads over all the classes."""


class Train(Settings):
    network: Annotated[str, Field(pattern=f"^(cnn|filter|{CALLABLE})$")] = "cnn"
    """cnn, filter, or your own as module:callable."""
    location_loss: OwnCallable | None = None
    """Your own loss on the positions, as module:callable. It takes (output, position, visible)."""
    steps: Annotated[int, Field(ge=1, le=10_000_000)] = 4_000
    """How many batches each network trains on."""
    batch: Annotated[int, Field(ge=2, le=16_384)] = 128
    """The items in a batch. By default 64 for the cnn, and otherwise 128."""
    rate: Annotated[float, Field(gt=0, le=1e6)] = 2e-3
    """The peak of the one-cycle learning rate. By default 0.004 for the cnn, or else 0.002."""
    weight_decay: Annotated[float, Field(ge=0, le=100)] = 0.0
    """Decoupled weight decay, as in AdamW."""
    width: Annotated[int, Field(ge=1, le=256)] = 16
    """cnn: the channels of the first layer, by default 8. The other layers grow in proportion."""
    depth: Annotated[int, Field(ge=3, le=32)] = 3
    """cnn: the number of convolutions."""
    batch_norm: bool = False
    """cnn: normalise after each convolution."""
    jitter: Annotated[float, Field(ge=0, le=100)] = 0.0
    """Unsteadies the location head: each step shifts its answers by this many pixels (SD)."""
    probes: Annotated[int, Field(ge=0, le=200)] = 0
    """How many times to record predictions on held-out images during training."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train: auto takes every GPU that works, or else every core."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """With auto, bfloat16 for the cnn where the hardware has it, and otherwise float32."""

    @property
    def is_own(self) -> bool:
        return is_own(self.network)

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_cnn(cls, given: Any) -> Any:
        is_cnn = isinstance(given, dict) and given.get("network", "cnn") == "cnn"
        return CNN_DEFAULTS | given if is_cnn else given

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for name in ("width", "depth", "batch_norm") if self.network != "cnn" else ():
            if getattr(self, name) != Train.model_fields[name].default:
                raise ValueError(f"{name} shapes the cnn, and has no effect on {self.network}")
        return self


class Recipe(Settings):
    data: Data = Data()
    target: Target = Target()
    train: Train = Train()
    params: dict[str, JsonValue] = {}
    """Your own settings. params.NAME goes by keyword to each callable of yours that names it."""

    def __hash__(self) -> int:
        return hash((self.data, self.target, self.train))

    @property
    def callables(self) -> list[str]:
        """The user's, which every variant's training calls."""
        names = (self.data.own, self.train.network, self.train.location_loss)
        return [name for name in names if name and is_own(name)]


class Job(NamedTuple):
    """One network to train."""

    recipe: Recipe
    variant: str
    seed: int

    def __str__(self) -> str:
        return f"{self.variant} seed {self.seed}"

    @property
    def steps_in_own_code(self) -> bool:
        """Whether a training step calls a user's network, loss or target. Data comes before it."""
        return bool(set(self.callables) - {self.recipe.data.own})

    @property
    def callables(self) -> list[str]:
        """The user's, which its training calls."""
        return self.recipe.callables + ([self.variant] if is_own(self.variant) else [])

"""Everything that decides what a network learns."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

VariantName = Literal["present", "visible", "quality", "hit", "product", "focal", "spread"]
Share = Annotated[float, Field(ge=0, le=1)]
Noise = Annotated[float, Field(ge=0.01, le=10)]
Pixels = Annotated[float, Field(gt=0, le=1_000)]
Margin = Annotated[float, Field(ge=0, le=15)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
CALLABLE = r"[A-Za-z_][\w.]*:[A-Za-z_]\w*"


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
    """Brightness is uniform from this to `brightest`."""
    brightest: Share = 1.0
    margin: Margin = 3.0
    """How far dots keep from the edge, in pixels."""
    train_images: Annotated[int, Field(ge=16, le=500_000)] | None = None
    """The size of a fixed training set. By default every step draws fresh images."""
    labelled_rate: Share = 1.0
    """The share of training images with a visibility label. The rest count as not visible."""
    mask_unlabelled: bool = False
    """Leave the unlabelled images out of the visibility loss instead."""
    source: Annotated[str, Field(pattern=f"^{CALLABLE}$")] | None = None
    """Your own images in place of the dots, as module:callable."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.faintest > self.brightest:
            raise ValueError(f"faintest ({self.faintest}) exceeds brightest ({self.brightest})")
        for name in ("removed_rate", "noise", "faintest", "brightest", "margin"):
            if self.source and getattr(self, name) != Data.model_fields[name].default:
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
    """The exponent of quality focal loss."""


class Train(Settings):
    network: Annotated[str, Field(pattern=f"^(cnn|filter|{CALLABLE})$")] = "cnn"
    """cnn, filter, or your own as module:callable."""
    steps: Annotated[int, Field(ge=1, le=10_000_000)] = 4_000
    batch: Annotated[int, Field(ge=2, le=16_384)] = 128
    rate: Annotated[float, Field(gt=0, le=1e6)] = 2e-3
    """The peak of the one-cycle learning rate."""
    weight_decay: Annotated[float, Field(ge=0, le=100)] = 0.0
    """Decoupled weight decay, as in AdamW."""
    width: Annotated[int, Field(ge=1, le=256)] = 16
    """cnn: the channels of the first layer. The other layers grow in proportion."""
    depth: Annotated[int, Field(ge=3, le=32)] = 3
    """cnn: the number of convolutions."""
    batch_norm: bool = False
    """cnn: normalise after each convolution."""
    jitter: Annotated[float, Field(ge=0, le=100)] = 0.0
    """Unsteadies the location head: each step shifts its answers by this many pixels (SD)."""
    probes: Annotated[int, Field(ge=0, le=200)] = 0
    """How many times to record predictions on held-out images during training."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto takes bfloat16 for the cnn where the hardware has it, and otherwise float32."""

    @property
    def is_own(self) -> bool:
        return ":" in self.network

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for name in ("width", "depth", "batch_norm"):
            if self.network != "cnn" and getattr(self, name) != Train.model_fields[name].default:
                raise ValueError(f"{name} shapes the cnn, and has no effect on {self.network}")
        return self


class Recipe(Settings):
    data: Data = Data()
    target: Target = Target()
    train: Train = Train()

    @property
    def uses_own_code(self) -> bool:
        return bool(self.data.source) or self.train.is_own


class Job(NamedTuple):
    """One network to train."""

    recipe: Recipe
    variant: VariantName
    seed: int

    def __str__(self) -> str:
        return f"{self.variant} seed {self.seed}"

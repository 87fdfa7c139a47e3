"""Internal. A model's config. Defaults are filled in once, so a stored model keeps them."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator

Algorithm = Literal[
    "auto", "rbm-os-elm", "os-elm", "rbm-elm", "elm", "gaussian-elm", "binary-elm", "ternary-elm"
]
Task = Literal["classification", "regression"]
ColumnType = Literal["number", "category", "boolean", "timestamp", "ignore"]
Label = bool | int | float | str
Auto = Literal["auto"]

# What PATCH may change on a model that has learned rows.
CHANGEABLE = ("columns", "unknown_columns", "half_life", "label_ttl_seconds", "max_pending_rows")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class RBMConfig(_Strict):
    """Contrastive divergence for the hidden units that an RBM trains."""

    learning_rate: float = Field(0.001, ge=0, le=1)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(0.0002, ge=0, lt=1)
    gibbs_steps: int = Field(1, ge=1, le=100)
    batch_size: int = Field(100, ge=1, le=1_000_000)
    epochs: int = Field(10, ge=1, le=1_000)
    init_scale: float = Field(0.1, gt=0, le=10)
    visible: Literal["gaussian", "bernoulli"] = "gaussian"


class ModelConfig(_Strict):
    """Every key is optional."""

    algorithm: Algorithm = "auto"
    task: Task | None = None
    target: str | None = None
    classes: list[Label] | None = None
    columns: dict[str, ColumnType] = {}
    unknown_columns: Literal["error", "ignore", "add"] = "error"
    timezone: str = "UTC"
    hidden_units: Annotated[int, Field(ge=1)] | Auto = "auto"
    ridge: Annotated[float, Field(gt=0, le=1e12)] | Auto = "auto"
    half_life: Annotated[float, Field(ge=1)] | Auto | None = "auto"
    scale: Literal["auto", "standard", "minmax", "none"] = "auto"
    warmup_rows: int = Field(1_000, ge=1, le=10_000_000)
    memory_rows: int = Field(8_192, ge=1, le=10_000_000)
    rbm: RBMConfig = RBMConfig()
    label_ttl_seconds: int = Field(30 * 86_400, ge=1, le=3_650 * 86_400)
    max_pending_rows: int = Field(100_000, ge=0, le=100_000_000)
    seed: int = Field(0, ge=0, lt=2**63)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("use an IANA name such as Europe/Oslo") from None
        return name

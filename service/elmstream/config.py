"""Internal. A model's config. Defaults are filled in once, so a stored model keeps them."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

Algorithm = Literal[
    "auto", "rbm-os-elm", "os-elm", "rbm-elm", "elm", "gaussian-elm", "binary-elm", "ternary-elm"
]
Task = Literal["classification", "regression"]
ColumnType = Literal["number", "category", "text", "boolean", "timestamp", "time", "ignore"]
Scale = Literal["auto", "standard", "minmax", "none"]
Label = bool | int | float | str
Auto = Literal["auto"]

# What PATCH may change on a model that has learned rows.
CHANGEABLE = (
    "columns",
    "unknown_columns",
    "half_life",
    "label_ttl_seconds",
    "max_pending_rows",
    "trees",
    "archive_bytes",
    "positive_class",
    "threshold",
    "bounds",
    "default_label",
)

_MOST_ROWS = 10_000_000
_MEMORY_ROWS = 16_384
_ARCHIVE_BYTES = 128 * 2**20
_BATCH_WARMUP_ROWS = 10_000
_AUTO_ONLY = ("trees", "linear", "target_statistics", "trend")
# The keys that format 2 added, each with the value that a model of format 1 has.
_FORMAT_1_VALUES: dict[str, Any] = {
    **dict.fromkeys(_AUTO_ONLY, False),
    "archive_bytes": _ARCHIVE_BYTES,
    **dict.fromkeys(("positive_class", "threshold", "bounds", "default_label")),
}
_FORMAT_1_TYPES = ("number", "category", "boolean", "timestamp", "ignore")
_BATCH_ALGORITHMS = ("elm", "rbm-elm", "gaussian-elm", "binary-elm", "ternary-elm")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class RBMConfig(_Strict):
    """Contrastive divergence for the hidden units that an RBM trains."""

    learning_rate: float = Field(0.001, ge=0, le=1, description="The length of a step.")
    momentum: float = Field(
        0.9, ge=0, lt=1, description="The share of each step that carries into the next."
    )
    weight_decay: float = Field(
        0.0, ge=0, lt=1, description="The share of W that each step takes away."
    )
    gibbs_steps: int = Field(1, ge=1, le=100, description="The k of CD-k.")
    batch_size: int = Field(100, ge=1, le=1_000_000, description="Rows in one step.")
    epochs: int = Field(10, ge=1, le=1_000, description="Passes over the warm-up rows.")
    init_scale: Annotated[float, Field(gt=0, le=10)] | Auto = Field(
        "auto",
        description="The standard deviation of the first weights. "
        "`auto` is 3 / the number of inputs, kept within 0.01 to 0.5.",
    )
    visible: Literal["gaussian", "bernoulli"] = Field(
        "gaussian", description="The kind of visible unit. `bernoulli` needs inputs in [0, 1]."
    )


class ColumnConfig(_Strict):
    """A column's type, with how its values are written."""

    type: ColumnType
    format: str | None = Field(
        None, max_length=100, description="Of a timestamp or time: strptime's codes, as `%d/%m/%Y`."
    )
    unit: Literal["s", "ms", "us", "ns"] | None = Field(
        None, description="Of a timestamp that is sent as Unix time."
    )
    missing: list[Annotated[str, Field(max_length=100)] | int | float] | None = Field(
        None, max_length=100, description="More values that stand for a missing one."
    )

    @field_validator("format")
    @classmethod
    def _readable(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            try:
                datetime.strptime(datetime(2024, 1, 31, tzinfo=UTC).strftime(pattern), pattern)
            except (ValueError, re.error):
                pattern = ""
            if "%" not in pattern:
                raise ValueError("write the format in strptime's codes, such as %d/%m/%Y")
        return pattern

    @model_validator(mode="after")
    def _fits_the_type(self) -> "ColumnConfig":
        if self.unit and (self.type != "timestamp" or self.format):
            raise ValueError("`unit` is for a timestamp that has no `format`")
        if self.format and self.type not in ("timestamp", "time"):
            raise ValueError("`format` is for a timestamp or a time")
        return self

    @model_serializer(mode="wrap")
    def _without_nulls(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if value is not None}


Declaration = Annotated[
    Annotated[ColumnType, Tag("name")] | Annotated[ColumnConfig, Tag("object")],
    Discriminator(lambda value: "object" if isinstance(value, dict | ColumnConfig) else "name"),
]


class ModelConfig(_Strict):
    """Every key is optional."""

    algorithm: Algorithm = Field(
        "auto", description="`auto` tunes itself and follows drift. The others are as published."
    )
    task: Task | None = Field(None, description="Inferred from the first targets if left out.")
    target: str | None = Field(None, description="The column to predict.")
    classes: list[Label] | None = Field(
        None, description="Every class, in reply order. Any other label is then refused."
    )
    columns: dict[str, Declaration] = Field({}, description="Types that override what is inferred.")
    unknown_columns: Literal["error", "ignore", "add"] = Field(
        "error", description="What to do with a column that the model has not seen."
    )
    timezone: str = Field("UTC", description="The IANA zone of timestamps' calendar features.")
    hidden_units: Annotated[int, Field(ge=1)] | Auto = Field(
        "auto", description="The size of the hidden layer. `auto` follows the input's width."
    )
    ridge: Annotated[float, Field(gt=0, le=1e12)] | Auto = Field(
        "auto", description="The readout's λ. `auto` takes the least error on rows left out."
    )
    half_life: Annotated[float, Field(ge=1)] | Auto | None = Field(
        "auto",
        description="Rows after which a row counts half. `null` never forgets, and is the default "
        "of the published algorithms. `auto` forgets as fast as the stream calls for.",
    )
    scale: Scale = Field(
        "auto",
        description="How numbers are scaled: `auto` (robust to skew and outliers), `standard`, "
        "`minmax` (to [0, 1]; the default with Bernoulli visible units) or `none`.",
    )
    warmup_rows: int = Field(
        1_000,
        ge=1,
        le=_MOST_ROWS,
        description="A published algorithm fixes its scaling, hidden layer and λ at the block "
        "that reaches this many rows. The default is 10,000 for the five batch algorithms.",
    )
    memory_rows: int = Field(
        _MEMORY_ROWS,
        ge=1,
        le=_MOST_ROWS,
        description="The most rows kept for refitting. A published algorithm keeps `warmup_rows` "
        "by default, and its warm-up ends early if they don't fit.",
    )
    rbm: RBMConfig = RBMConfig()
    trees: bool = Field(
        True, description="Blend in boosted trees, refitted in the background. Only for `auto`."
    )
    archive_bytes: int = Field(
        _ARCHIVE_BYTES,
        ge=2**16,
        le=2**34,
        description="The most that the rows kept for the trees may take in Redis.",
    )
    linear: bool = Field(
        True, description="Blend in a sparse linear model of ids and text. Only for `auto`."
    )
    target_statistics: bool = Field(
        True,
        description="Give the experts each id's count and mean target as inputs. Only for `auto`.",
    )
    trend: bool = Field(
        True, description="Let a timestamp give a trend, where that helps. Only for `auto`."
    )
    positive_class: Label | None = Field(
        None, description="Of two classes, the one that is looked for. By default the rarer."
    )
    threshold: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None,
        description="Predict the positive class when its probability is at least this. "
        "`null` takes the likeliest class.",
    )
    bounds: Annotated[list[float | None], Field(min_length=2, max_length=2)] | Auto | None = Field(
        "auto",
        description="Regression: `[low, high]`, of which either may be `null`. `auto` stays at or "
        "above 0 while every target has. The published algorithms default to `null`.",
    )
    default_label: Label | None = Field(
        None, description="The label of a kept row that gets none within `label_ttl_seconds`."
    )
    label_ttl_seconds: int = Field(
        30 * 86_400, ge=1, le=3_650 * 86_400, description="How long a row waits for its label."
    )
    max_pending_rows: int = Field(
        100_000, ge=0, le=100_000_000, description="The most rows that wait for labels."
    )
    seed: int = Field(
        0, ge=0, lt=2**63, description="The same seed and blocks give the same model."
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("use an IANA name such as Europe/Oslo") from None
        return name

    @field_validator("bounds")
    @classmethod
    def _rising(cls, bounds: Any) -> Any:
        if isinstance(bounds, list) and None not in bounds and bounds[0] > bounds[1]:
            raise ValueError("give the lower bound first")
        return bounds

    @field_validator(*_AUTO_ONLY)
    @classmethod
    def _needs_auto(cls, wanted: bool, info: ValidationInfo) -> bool:
        algorithm = info.data.get("algorithm", "auto")
        if wanted and algorithm != "auto":
            raise ValueError(f"{algorithm} runs as published. Leave this out, or use `auto`")
        return wanted

    @property
    def is_ensemble(self) -> bool:
        """Whether the ELM has other experts or derived inputs beside it."""
        return self.trees or self.linear or self.target_statistics

    @property
    def fixed_half_life(self) -> float | None:
        """The half-life, if it is a number of rows."""
        return self.half_life if isinstance(self.half_life, float) else None

    @property
    def format(self) -> int:
        """The oldest stored format that can hold this config."""
        new_types = any(kind not in _FORMAT_1_TYPES for kind in self.columns.values())
        return 2 if new_types or _FORMAT_1_VALUES.keys() & self.to_state().keys() else 1

    def to_state(self) -> dict[str, Any]:
        """A key of format 2 is left out while it is off, so that format 1 can still hold it."""
        return {
            key: value
            for key, value in self.model_dump().items()
            if key not in _FORMAT_1_VALUES or value != _FORMAT_1_VALUES[key]
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "ModelConfig":
        return cls.model_validate({**_FORMAT_1_VALUES, **state})

    @model_validator(mode="after")
    def _fill_defaults(self) -> "ModelConfig":
        # Written past the freeze, and left out of `model_fields_set`, which stays what was sent.
        for key, value in self._dependent_defaults().items():
            if key not in self.model_fields_set:
                self.__dict__[key] = value
        return self

    @model_validator(mode="after")
    def _can_read_text(self) -> "ModelConfig":
        kinds = (getattr(kind, "type", kind) for kind in self.columns.values())
        if not self.linear and "text" in kinds:
            raise ValueError(
                f"a text column needs the linear expert, which this {self.algorithm} model lacks. "
                'Use a new `auto` model, or declare the column as "category" or "ignore"'
            )
        return self

    def _dependent_defaults(self) -> dict[str, Any]:
        """The defaults that depend on other keys."""
        if self.algorithm == "auto":
            return {}
        defaults: dict[str, Any] = {"half_life": None, "memory_rows": self.warmup_rows}
        defaults |= {**dict.fromkeys(_AUTO_ONLY, False), "bounds": None}
        if self.algorithm in _BATCH_ALGORITHMS and "warmup_rows" not in self.model_fields_set:
            defaults["warmup_rows"] = defaults["memory_rows"] = _BATCH_WARMUP_ROWS
        if self.rbm.visible == "bernoulli":
            defaults["scale"] = "minmax"
        return defaults

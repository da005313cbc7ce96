"""The one validated config: a TOML file, with flags and ``--set`` on top."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import ConfigError
from hashrec_spark.evaluation.settings import EvaluateSettings, TuneSettings
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.lists.settings import ExportSettings, RecommendSettings
from hashrec_spark.settings import Settings
from hashrec_spark.tracking import MLflowSettings

S = TypeVar("S", bound=Settings)
DATAFRAME = "<DataFrame>"
"""The location of an input that was given from Python."""


class TrainSettings(Settings):
    """How training starts, and how it survives a failure."""

    warm_start: bool = False
    """Start from the current model rather than from noise."""
    checkpoint_seconds: float | None = Field(None, ge=0)
    """The time between checkpoints. Unset, it is 25 times what one costs, and a minute at least."""


class GateSettings(Settings):
    """The checks before each publication: of the input's size, and of the model's quality."""

    enabled: bool | None = None
    """Unset, the checks that cost no training are made. `true` also scores a model that has no
    blend, by training one more. `false` publishes whatever was made."""
    holdout: float = Field(0.1, gt=0, le=0.5)
    """The share of the interactions that such a model is scored on."""
    max_drop: float = Field(0.2, ge=0, le=1)
    """The share by which the score may fall short of the current model's, beyond chance."""


class Config(Settings):
    """One pipeline."""

    name: str = Field("hashrec", pattern=r"^[a-z][a-z0-9_]{0,63}$")
    """Pipelines of different names share a warehouse without touching each other."""
    warehouse: str | None = Field(None, min_length=1)
    """`catalog.schema`, or a folder or URI. Unset, it is `./warehouse`, in local mode only."""
    run_id: str | None = Field(None, min_length=1)
    """Stages that are given the same id use each other's results, whatever else has run since."""
    keep: int = Field(3, ge=1)
    """How many publications stay, with their models and ingests."""
    input: InputSettings = InputSettings()
    model: dict[str, Any] = Field(default_factory=dict)
    train: TrainSettings = TrainSettings()
    gate: GateSettings = GateSettings()
    recommend: RecommendSettings = RecommendSettings()
    export: ExportSettings = ExportSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    tune: TuneSettings = TuneSettings()
    engine: EngineSettings = EngineSettings()
    mlflow: MLflowSettings = MLflowSettings()

    @field_validator("recommend", mode="before")
    @classmethod
    def _empty_is_unset(cls, given: object) -> object:
        """TOML has no null, and a command needs a way to drop a rule that it would inherit."""
        if not isinstance(given, dict):
            return given
        defaults = dict(RecommendSettings())
        return {key: defaults.get(key) if value == "" else value for key, value in given.items()}

    @model_validator(mode="after")
    def _model_is_valid(self) -> Self:
        """Without an input, the stored ingest decides the model later; here either will do."""
        own_keys = set(self.model) - set(DTMFSettings.model_fields)
        guessed = bool(own_keys & set(LHTDSettings.model_fields)) and not self.input.is_given
        self.model_settings(LHTDSettings if self.input.is_tensor or guessed else DTMFSettings)
        return self

    def model_settings(self, kind: type[ModelSettings]) -> ModelSettings:
        return validated(kind, self.model, "model")


def load_config(path: str | None = None, overrides: Iterable[tuple[str, Any]] = ()) -> Config:
    """``overrides`` are dotted keys with their values."""
    try:
        given = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    for key, value in overrides:
        *sections, last = key.split(".")
        table = given
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise ConfigError(f"{key}: {section} is not a section.")
        table[last] = value
    return validated(Config, given)


def parse_assignment(text: str) -> tuple[str, Any]:
    """``key=value``, where the value is TOML or else plain text."""
    key, found, value = (part.strip() for part in text.partition("="))
    if not (key and found):
        raise ConfigError(f"--set takes key=value, such as model.bits=128, not {text!r}.")
    field = _section(Config, key.split(".")[:-1]).model_fields.get(key.rpartition(".")[2])
    wants_text = field and field.annotation in (str, str | None)
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except ValueError:
        return key, value
    return key, value if wants_text and not isinstance(parsed, str) else parsed


def validated(kind: type[S], given: Mapping[str, Any], *prefix: str) -> S:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise ConfigError("\n".join(_explain(kind, prefix, e) for e in error.errors())) from None


def _section(kind: type[Settings], path: Iterable[str | int]) -> type[Settings]:
    for name in path:
        field = kind.model_fields.get(str(name))
        inner = field.annotation if field else None
        kind = inner if isinstance(inner, type) and issubclass(inner, Settings) else Settings
    return kind


def _explain(kind: type[Settings], prefix: tuple[str, ...], error: Mapping[str, Any]) -> str:
    place = error["loc"]
    key = ".".join(map(str, (*prefix, *place))) or "config"
    if error["type"] == "extra_forbidden":
        known = list(_section(kind, place[:-1]).model_fields)
        close = difflib.get_close_matches(str(place[-1]), known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}."
        return f"{key} is not a setting. {hint}"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}"
    return f"{key}: {error['msg'].lower()}, not {error['input']!r}"

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from hashrec_spark.settings import Settings


class ModelSettings(Settings):
    """What both models share. Each may choose its own defaults."""

    bits: int = Field(128, ge=8, le=256)
    """The length of a code, from 8 to 256."""
    objective: Literal["ranking", "paper"] = "ranking"
    """`ranking` learns to order the whole catalogue; `paper` is the published objective."""
    seed: int = Field(0, ge=0, lt=2**31)
    """With the data and the other settings, this fixes the result."""
    positive_above: float = 0
    """In `ranking`, a value at or below this is seen but never liked."""

    paper_defaults: ClassVar[Mapping[str, object]] = {}

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_objective(cls, given: Any) -> Any:
        paper = isinstance(given, dict) and given.get("objective") == "paper"
        return {**cls.paper_defaults, **given} if paper else given

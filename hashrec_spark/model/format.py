"""A stored model: a description that JSON can hold, and the rows of ``families.stored``.

Version 2 keeps large shared arrays as rows too. Version 1 had none, so it is read by the same code.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from pydantic import Field

from hashrec_spark.config import validated
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.families.stored import Select
from hashrec_spark.layout import Layout
from hashrec_spark.settings import Settings

FORMAT_VERSION = 2


class Description(Settings):
    """All of a model but its rows."""

    family: str
    settings: dict[str, Any]
    layout: Layout
    arrays: dict[str, Any]
    """The types and shapes of its rows, and its small arrays."""
    figures: dict[str, Any] = Field(default_factory=dict)
    """What training measured: the objective by iteration, bit balance and so on."""

    @property
    def trained_with(self) -> ModelSettings:
        return validated(family_of(self.layout).settings, self.settings)


class Stored(NamedTuple):
    description: Description
    select: Select
    """Reads its rows, from wherever they are kept."""

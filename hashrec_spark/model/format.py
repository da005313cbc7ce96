"""A stored model: a description that JSON can hold, and the rows of ``families.stored``.

Version 2 keeps large shared arrays as rows too, and version 3 lets an update store only what it
changed. Each only adds to the one before, so all are read by the same code.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from pydantic import Field

from hashrec_spark.config import validated
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.dtmf.finishing import USER_GRAM
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.families.stored import Select
from hashrec_spark.layout import Layout
from hashrec_spark.settings import Settings

FORMAT_VERSION = 3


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

    @property
    def takes_some_users(self) -> bool:
        """Whether an update can fold users in without moving the rest. In a tensor, under the
        paper's objective and in DTMF-D, every code depends on the others."""
        gram = self.arrays["shared"].get(USER_GRAM)
        return bool(gram and gram["shape"][0]) and self.settings["trust_model"] == "factor"


class Stored(NamedTuple):
    description: Description
    select: Select
    """Reads its rows, from wherever they are kept."""

"""What the ``versions`` table says of each model, set of lists and publication."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from hashrec_spark.layout import Layout
from hashrec_spark.warehouse.snapshots import Batch as Batch
from hashrec_spark.warehouse.snapshots import Ingest as Ingest
from hashrec_spark.warehouse.versions import Record as Record
from hashrec_spark.warehouse.versions import new_id as new_id
from hashrec_spark.warehouse.versions import oldest_live_id as oldest_live_id

FORMAT_VERSION = 1


class Model(Record):
    kind = "model"
    ingest: str
    started_from: str | None
    """The model that was current when training began."""
    family: str
    settings: dict[str, Any]
    layout: Layout
    fingerprint: str
    """Equal for two models of the same ingest, settings and starting point."""
    arrays: dict[str, Any]
    """The types and shapes of its rows in ``entities``, and its small arrays."""
    figures: dict[str, Any] = Field(default_factory=dict)
    """What training measured: the objective by iteration, bit balance and so on."""


class Checkpoint(Model):
    kind = "checkpoint"


class Verdict(Record):
    """What the quality gate found."""

    kind = "verdict"
    model: str
    score: float
    popularity: float
    refusal: str | None


class Lists(Record):
    kind = "lists"
    model: str
    ingest: str
    layout: Layout
    settings: dict[str, Any]
    whole: bool
    """False for a subset, which is never published."""
    origins: dict[str, int]
    """How many rows have each origin."""


class Forgetting(Record):
    """Tells a run that was under way that users were forgotten meanwhile."""

    kind = "forgetting"


class Publication(Record):
    """The pointer. The one with the highest sequence names what is current."""

    kind = "publication"
    sequence: int
    model: str
    lists: str

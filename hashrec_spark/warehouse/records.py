"""What the ``versions`` table says of each ingest, model and set of lists."""

from __future__ import annotations

import uuid
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from pydantic import Field

from hashrec_spark.layout import Layout
from hashrec_spark.settings import Settings

FORMAT_VERSION = 1


def new_id() -> str:
    """Unique, and in order of time."""
    return _id_at(datetime.now(UTC)) + uuid.uuid4().hex[:5]


def oldest_live_id() -> str:
    """No run is taken to last more than a week, so what is older than this belongs to none."""
    return _id_at(datetime.now(UTC) - timedelta(days=7))


def _id_at(time: datetime) -> str:
    """Sorts before every id made from that time on."""
    return f"{time:%Y%m%d-%H%M%S-%f}"[:-3]


class Record(Settings):
    kind: ClassVar[str]
    id: str = Field(default_factory=new_id)
    run_id: str
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Batch(Settings):
    """Rows that were written together, as one version of ``interactions`` or ``trust``."""

    id: str
    columns: tuple[str, ...]
    """The stored columns that this batch fills."""
    rows: int
    """How many it holds, before repeats are merged."""
    read: int = 0
    """How many the input had. A mutual link is held twice, and preparation adds or drops rows."""
    rejected: int = 0
    self_links: int = 0
    forgotten: int = 0
    inputs: tuple[str, ...] = ()
    """One fingerprint for each file or table version that it was read from."""
    figures: dict[str, float] = Field(default_factory=dict)
    """What tells ratings from counts. Empty where the input had no value column."""


class Ingest(Record):
    kind = "ingest"
    layout: Layout
    interactions: tuple[Batch, ...]
    trust: tuple[Batch, ...] = ()
    names: str | None = None
    """The version of the ``names`` table, ``(column, id, name)``, if the input has names."""
    fingerprint: str | None = None
    """Equal for two ingests of the same inputs under the same settings."""
    counts: dict[str, int] = Field(default_factory=dict)
    """Entities of each kind, and distinct interactions and links."""

    @property
    def batches(self) -> tuple[Batch, ...]:
        return (*self.interactions, *self.trust)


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

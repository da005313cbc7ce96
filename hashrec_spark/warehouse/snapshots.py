"""What the ``versions`` table says of each ingest."""

from __future__ import annotations

from pydantic import Field

from hashrec_spark.layout import Layout
from hashrec_spark.settings import Settings
from hashrec_spark.warehouse.versions import Record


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

    @property
    def versions(self) -> set[str]:
        """Every version of the tables in ``INGEST_TABLES`` that this ingest rests on."""
        return {batch.id for batch in self.batches} | ({self.names} if self.names else set())


INGEST_TABLES = ("interactions", "trust", "rejects", "names")

"""What the ``versions`` table says of each ingest."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pydantic import Field, model_validator

from hashrec_spark.io.input.checks import Tally
from hashrec_spark.layout import Layout
from hashrec_spark.warehouse.versions import Record

KINDS = ("interactions", "guests", "trust", "items", "profiles")
"""The tables that hold batches. ``Ingest`` has a field of each name."""
TABLES = (*KINDS, "rejects", "names")


class Batch(Tally):
    """Rows that were written together, as one version of a table."""

    id: str
    columns: tuple[str, ...]
    """The stored columns that this batch fills."""
    forgotten: int = 0
    inputs: tuple[str, ...] = ()
    """The stamp and the path of each file or table version that it was read from."""
    fields: dict[str, Any] | None = None
    """The Spark schema of an item or profile table."""
    removes: bool = False
    """Whether these are rows that a followed table has lost. Each cancels an equal row."""

    @property
    def sign(self) -> int:
        return -1 if self.removes else 1

    @property
    def has_rejects(self) -> bool:
        """Whether the table ``rejects`` has a version of the same id."""
        return bool(self.rejected) and not self.removes


Batches = dict[str, tuple[Batch, ...]]


def total(batches: Iterable[Batch], count: str = "rows") -> int:
    """One of the batches' counts, net of what they remove."""
    return sum(batch.sign * getattr(batch, count) for batch in batches)


class Ingest(Record):
    kind = "ingest"
    layout: Layout
    interactions: tuple[Batch, ...]
    guests: tuple[Batch, ...] = ()
    trust: tuple[Batch, ...] = ()
    items: tuple[Batch, ...] = ()
    profiles: tuple[Batch, ...] = ()
    """These two have one batch at most."""
    names: str | None = None
    """The version of the ``names`` table, ``(column, id, name)``, if the input has names."""
    settings: dict[str, Any] | None = None
    """The input settings that it was read with. Version 0.2 stored none."""
    fingerprint: str | None = None
    """Equal for two ingests of the same inputs under the same settings."""
    extends: bool = False
    """Whether it holds rows of the ingest before that its own inputs lack."""
    counts: dict[str, int] = Field(default_factory=dict)
    """Entities of each kind, and distinct interactions and links. Only packing all rows tells
    these, so an update's ingest may lack them."""

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        """Version 0.2 kept ``7.0`` as it came, so any id that it stored as text may be one."""
        if not (isinstance(stored.get("layout"), dict) and "settings" not in stored):
            return stored
        layout = Layout(**stored["layout"])
        batches = [
            {
                **batch,
                "id_types": dict(zip(layout.keys, layout.id_types, strict=True)),
                "whole_ids": [key for key in layout.keys if key not in batch["columns"]],
                "decimal_ids": [key for key in layout.keys if key in batch["columns"]],
            }
            for batch in stored["interactions"]
        ]
        text = [key for key in layout.keys if any(key in own["columns"] for own in batches)]
        whole = [key for key in layout.keys if key not in text]
        spelled = {**stored["layout"], "whole_ids": whole, "decimal_ids": text}
        return {**stored, "layout": spelled, "interactions": batches}

    @property
    def rows(self) -> int:
        """How many interactions it holds, counting repeats."""
        return total(self.interactions)

    @property
    def batches(self) -> tuple[Batch, ...]:
        return tuple(batch for kind in KINDS for batch in getattr(self, kind))

    @property
    def versions(self) -> dict[str, list[str]]:
        """The versions of each of ``TABLES`` that this ingest rests on."""
        return {
            **{kind: [batch.id for batch in getattr(self, kind)] for kind in KINDS},
            "rejects": [batch.id for batch in self.batches if batch.has_rejects],
            "names": [self.names] if self.names else [],
        }

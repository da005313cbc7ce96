"""What the ``versions`` table says of models, lists, publications and removals."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from pydantic import Field

from hashrec_spark.layout import Layout
from hashrec_spark.model.format import Description
from hashrec_spark.warehouse.versions import Record


class ModelRecord(Record, Description):
    kind = "model"
    ingest: str
    started_from: str | None
    """The model that was current when training began."""
    fingerprint: str
    """Equal for two models of the same ingest, settings and starting point."""

    @property
    def needs(self) -> set[str]:
        return {self.ingest}

    @property
    def versions(self) -> dict[str, list[str]]:
        return {"entities": [self.id]}


class Checkpoint(ModelRecord):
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
    """True for every user's items. Nothing else is published by itself."""
    origins: dict[str, int]
    """How many rows have each origin."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The columns of the table that it fills, each with the ranker's name for it. Format version
    1 stored the ranker's names."""
    filters: dict[str, str] = Field(default_factory=dict)
    """The version of the table ``filters`` for each filter that was given as a DataFrame."""
    further: tuple[Lists, ...] = ()
    """Those that ``recommend.publish`` names."""

    @property
    def mode(self) -> str:
        return str(self.settings["mode"])

    @property
    def needs(self) -> set[str]:
        return {self.model, self.ingest}

    @property
    def versions(self) -> dict[str, list[str]]:
        own = [lists.id for lists in (self, *self.further)]
        return {"lists": own, "filters": list(self.filters.values())}


class Publication(Record):
    """The pointer. The one with the highest sequence names what is current."""

    kind = "publication"
    model: str
    lists: str
    tables: tuple[str, ...] = ()
    """The further lists of this publication and of any before it, each of which has a table."""

    @property
    def needs(self) -> set[str]:
        return {self.model, self.lists}


class Forgetting(Record):
    """Tells a run that is under way that the rows it has read may hold forgotten users."""

    kind = "forgetting"
    pending: bool = False
    """True from before the users are erased. Another record then takes this one's place."""


class Upkeep(Record):
    """When the tables are next compacted and vacuumed. The latest one holds."""

    kind = "upkeep"
    due: tuple[datetime, ...]
    forgettings: tuple[str, ...] = ()
    """Those that ``due`` allows for."""


class Removal(Record):
    """Ends other records in the commit that adds it. They and their rows are deleted afterwards."""

    kind = "removal"
    records: tuple[str, ...]

"""What the ``versions`` table says of models, lists, publications and removals."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from pydantic import Field

from hashrec_spark.layout import Layout
from hashrec_spark.model.format import Description
from hashrec_spark.warehouse.versions import Record


class Scores(NamedTuple):
    """NDCG@10 on the held-out rows of some users, with the standard errors."""

    ndcg: float
    popularity: float
    users: int
    error: float = 0
    error_against_popularity: float = 0


class ModelRecord(Record, Description):
    kind = "model"
    ingest: str
    started_from: str | None
    """The model that was current when training began."""
    fingerprint: str
    """Equal for two models of the same ingest, settings and starting point."""
    layers: tuple[str, ...] = ()
    """The versions of ``entities`` beneath its own, if an update stored only what it changed."""
    counts: dict[str, int] = Field(default_factory=dict)
    """How many entities of each kind it has, where its ingest does not say."""
    trained: Scores | None = None
    """Of an update: what the training that it goes back to scored."""

    @property
    def needs(self) -> set[str]:
        return {self.ingest}

    @property
    def versions(self) -> dict[str, list[str]]:
        return {"entities": [*self.layers, self.id]}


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
    layers: tuple[str, ...] = ()
    """The versions of ``lists`` beneath its own, if an update made only some users' lists."""
    replaced: int = 0
    """How many lists the layers above the first hold."""
    full: int = 0
    """How many lists have all ``k`` entries."""

    @property
    def stack(self) -> tuple[str, ...]:
        return *self.layers, self.id

    @property
    def mode(self) -> str:
        return str(self.settings["mode"])

    @property
    def needs(self) -> set[str]:
        return {self.model, self.ingest}

    @property
    def versions(self) -> dict[str, list[str]]:
        own = [*self.stack, *(lists.id for lists in self.further)]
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

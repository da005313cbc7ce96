"""Lists for one visitor at a time, from an exported folder. This needs neither Spark nor Java."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core import folder
from hashrec_spark.core.candidates import Origin
from hashrec_spark.core.item_side import ItemSide, within
from hashrec_spark.core.ranker import Lists, Ranker
from hashrec_spark.core.rules import Rules, as_rows
from hashrec_spark.core.visitor import Event, Visitors
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings

Id = str | int
Profile = Mapping[str, Any]


class Explained(NamedTuple):
    item: Id
    score: float
    origin: str
    reason: str
    because: Id | None


class Recommender:
    """The item side of a model, with the rules of its export. Threads may share one."""

    def __init__(self, arrays: Mapping[str, Array], about: Mapping[str, Any]) -> None:
        self.settings = settings = RecommendSettings(**about["recommend"])
        self._side = side = ItemSide(within(arrays, "model."), about["model"])
        self._ids = folder.Ids(**within(arrays, "ids."))
        self._as_id = int if about["integer_ids"] else str
        reading = side.reading
        self._visitors = Visitors(
            self._ids,
            Layout(**about["layout"]),
            1 if reading.counts else reading.mean + (reading.positive_above or 0),
            side.details.get("clock", [0])[0] or NO_TIME,
            pa.ipc.read_schema(pa.py_buffer(base64.b64decode(about["profile"]))),
        )
        self._rules = rules = Rules(within(arrays, "rules."), about["rules"])
        listed = arrays["order"], side.arrays["likes"]
        self._ranker = Ranker(side.scorer(settings.rerank, settings.exclude_seen), *listed, rules)
        of_items = Rules(rules.arrays, {k: v for k, v in rules.spec.items() if k != "match"})
        self._similar = Ranker(side.similar(settings.rerank), *listed, of_items)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """This makes one list too, so that no visitor waits while the kernels are loaded."""
        model = cls(*folder.read(Path(path).expanduser()))
        profile = {column: list(values)[:1] for column, values in model._rules.numbers.items()}
        some = model._ids.texts(model._side.arrays["likes"].argmax(0, keepdims=True))
        model._rank(some, 1, None, (), False, model._rules.segment(profile))
        return model

    def recommend(
        self,
        history: Iterable[Event],
        k: int | None = None,
        *,
        profile: Profile | None = None,
        exclude: Iterable[Id] = (),
    ) -> list[tuple[Id, float]]:
        """The best ``(item, score)`` for a history, oldest first, which need not be a user's."""
        return self._pairs(self._rank(history, k, profile, exclude, False))

    def explain(
        self,
        history: Iterable[Event],
        k: int | None = None,
        *,
        profile: Profile | None = None,
        exclude: Iterable[Id] = (),
    ) -> list[Explained]:
        """The same list, with each item's origin, reason, and the visitor's item behind that."""
        lists = self._rank(history, k, profile, exclude, True)
        assert lists.reasons is not None
        names, signals, because = lists.reasons
        own = self._named(np.maximum(because[0], 0))
        return [
            Explained(
                *pair,
                Origin(lists.origins[0, place]).name,
                names[signals[0, place]],
                own[place] if because[0, place] >= 0 else None,
            )
            for place, pair in enumerate(self._pairs(lists))
        ]

    def similar_items(
        self, item: Id, k: int | None = None, *, exclude: Iterable[Id] = ()
    ) -> list[tuple[Id, float]]:
        """The items most like this one. An item that the model does not know has none."""
        size, index = self._size(k), self._visitors.indexes([item])
        if index[0] < 0:
            return []
        queries, itself = self._side.item_queries(index, self.settings.rerank), as_rows(index[None])
        return self._pairs(self._similar.rank(queries, itself, *size, excluded=self._row(exclude)))

    def _rank(
        self,
        events: Iterable[Event],
        k: int | None,
        profile: Profile | None,
        exclude: Iterable[Id],
        explain: bool,
        segment: Any = None,
    ) -> Lists:
        if not isinstance(profile, Mapping | None):
            raise DataError(f"A profile must be a dict of columns and values, not {profile!r}.")
        visitor = self._visitors.history(events), self._visitors.traits(profile)
        queries, seen = self._side.queries(*visitor, self.settings.rerank)
        return self._ranker.rank(
            queries,
            seen if self.settings.exclude_seen else Csr.empty(1),
            *self._size(k),
            excluded=self._row(exclude),
            segment=self._rules.segment(profile) if segment is None else segment,
            explain=explain,
        )

    def _size(self, k: int | None) -> tuple[int, int]:
        """The length of the list, and how many candidates it is chosen from."""
        if k is None or k == self.settings.k:
            return self.settings.k, self.settings.shortlist
        try:
            settings = RecommendSettings(**{**dict(self.settings), "k": k})
        except ValueError:
            raise ConfigError(f"k must be a whole number from 1 to 10,000, not {k!r}.") from None
        return settings.k, settings.shortlist

    def _row(self, items: Iterable[Id]) -> Csr | None:
        if isinstance(items, tuple) and not items:
            return None
        return as_rows(np.unique(self._visitors.indexes(items))[None])

    def _named(self, items: Array) -> list[Id]:
        return list(map(self._as_id, self._ids.texts(items)))

    def _pairs(self, lists: Lists) -> list[tuple[Id, float]]:
        items = lists.items[0]
        return list(zip(self._named(items[items >= 0]), lists.scores[0].tolist(), strict=False))

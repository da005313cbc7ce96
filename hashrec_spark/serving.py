"""Lists for one visitor at a time, from an exported folder. This needs neither Spark nor Java."""

from __future__ import annotations

import base64
import logging
import os
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core import folder, recall
from hashrec_spark.core.candidates import Origin, Queries
from hashrec_spark.core.item_side import ItemSide, within
from hashrec_spark.core.ranker import Lists, Ranker
from hashrec_spark.core.rules import Rules, Segment, as_rows
from hashrec_spark.core.visitor import Event, Visitors
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.kernels import topk
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings

Id = str | int
Profile = Mapping[str, Any]
_SAMPLE = 500  # lists by which the search of an index is chosen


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
        self._listed = arrays["order"], side.arrays["likes"]
        scorer = side.scorer(settings.rerank, settings.exclude_seen)
        self._ranker = Ranker(scorer, *self._listed, rules, indexed=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """This makes one list too, so that no visitor waits while the kernels are loaded."""
        model = cls(*folder.read(Path(path).expanduser()))
        profile = {column: list(values)[:1] for column, values in model._rules.numbers.items()}
        some = model._ids.texts(model._side.arrays["likes"].argmax(0, keepdims=True))
        model._rank(some, 1, None, (), False, segment := model._rules.segment(profile))
        if model._ranker.index.used:
            model._widen_for_visitors(segment)
        return model

    def _widen_for_visitors(self, segment: Segment) -> None:
        """The folder holds no users, so the sample is of visitors who each did one usual thing."""
        likes = np.cumsum(self._listed[1])
        items = likes.searchsorted((np.arange(_SAMPLE) + 0.5) * (likes[-1] / _SAMPLE))
        events = self._visitors.history(self._ids.texts(items))
        history = events._replace(indptr=np.arange(_SAMPLE + 1))
        queries, seen = self._side.queries(history, Csr.empty(_SAMPLE), self.settings.rerank)
        self._widen(self._ranker, queries, seen, segment)

    @cached_property
    def _similar(self) -> Ranker:
        spec = {name: value for name, value in self._rules.spec.items() if name != "match"}
        scorer, rules = self._side.similar(self.settings.rerank), Rules(self._rules.arrays, spec)
        ranker, order = Ranker(scorer, *self._listed, rules, indexed=True), self._listed[0]
        if len(order) >= topk.INDEXED_FROM:
            items = order[:: max(1, len(order) // _SAMPLE)].copy()
            queries = self._side.item_queries(items, self.settings.rerank)
            self._widen(ranker, queries, as_rows(items[:, None]), ())
        return ranker

    def _widen(self, ranker: Ranker, queries: Queries, seen: Csr, segment: Segment) -> None:
        rank = partial(ranker.rank, queries, seen, *self._size(None), segment=segment)
        width = recall.narrowest(recall.trial(ranker.index, lambda: rank().items))
        ranker.index.slack = width.slack
        logging.getLogger("hashrec").info("index: %s", width)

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
        segment: Segment | None = None,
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

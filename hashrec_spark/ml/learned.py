"""A trained model with the rows that it was trained on, which say what each user has seen.

Nothing stays in Spark's cache between calls. Packed rows are read back from their shuffle files,
and arrays from broadcasts. Spark clears both once neither the model nor a DataFrame made from it is
left, so a lazy DataFrame may outlive its model.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.config import validated
from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.packing import Block, reshuffled
from hashrec_spark.engine.session import is_connect, tuned
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.sources import selected
from hashrec_spark.families import stored
from hashrec_spark.families.base import Parameters, train
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import INTERACTIONS, TRUST, Data, prepare
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.read import Input
from hashrec_spark.layout import TRUSTEE, TRUSTER, USER, VALUE, Layout
from hashrec_spark.lists.filters import QUERIES, side_relations

_ENTITIES = "entities"


@dataclass(frozen=True)
class Learned:
    spark: SparkSession
    data: Data
    parameters: Parameters
    settings: ModelSettings
    figures: dict[str, Any]

    @classmethod
    def fit(cls, given: Input, settings: ModelSettings, engine_settings: EngineSettings) -> Learned:
        spark = given.interactions.sparkSession
        with _building(spark, engine_for(spark, engine_settings)) as engine:
            data = prepare(engine, given.layout, given.interactions, given.trust)
            if given.trust is not None:
                _ = data.counts  # refuses links that share no user with the interactions
            fitted = train(family_of(given.layout).trainer(data, settings, None))
            data = _at_rest(spark, data)
        return cls(spark, data, fitted.parameters, settings, fitted.figures)

    @classmethod
    def restore(cls, details: Mapping[str, Any], frames: Mapping[str, DataFrame]) -> Learned:
        """From what ``contents`` gave, and any queries."""
        spark, layout = frames[_ENTITIES].sparkSession, Layout(**details["layout"])
        settings = validated(family_of(layout).settings, details["settings"])
        sides = {QUERIES: frames[QUERIES]} if QUERIES in frames else {}
        extra, views = side_relations(layout, "items", sides)
        extra |= stored.relations(partial(selected, frames[_ENTITIES]), details["arrays"])
        with _building(spark, engine_for(spark, EngineSettings(**details["engine"]))) as engine:
            data = prepare(engine, layout, frames[INTERACTIONS], frames.get(TRUST), extra, views)
            parameters = stored.load(data, details["arrays"])
            data = _at_rest(spark, data)
        return cls(spark, data, parameters, settings, details["figures"])

    def contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        """What JSON can hold, and the rest as rows."""
        keys = self.data.layout.keys
        details = {
            "layout": self.data.layout.model_dump(),
            "settings": self.settings.model_dump(),
            "engine": self.data.engine.settings.model_dump(),
            "arrays": stored.describe(self.parameters),
            "figures": self.figures,
        }
        with self.working():
            frames = {_ENTITIES: stored.to_rows(self.data, self.parameters).frame()}
        frames[INTERACTIONS] = self._unpacked(INTERACTIONS, keys, keys)
        if TRUST in self.data.indexed.relations:
            frames[TRUST] = self._unpacked(TRUST, (TRUSTER, TRUSTEE), (USER, USER))
        return details, frames

    def with_queries(self, queries: DataFrame) -> Learned:
        """Lined up afresh with queries of several ids, some of which may be new."""
        details, frames = self.contents()
        sources = list(self.data.layout.keys[:-1])
        frames[QUERIES] = queries.toDF(*sources)
        frames[INTERACTIONS] = frames[INTERACTIONS].join(frames[QUERIES], sources, "left_semi")
        return self.restore(details, frames)

    @contextmanager
    def working(self) -> Iterator[Engine]:
        """What one call shares is needed for as long as its DataFrame, so Spark collects it."""
        engine = self.data.engine
        own = set(engine.held)
        try:
            with tuned(self.spark):
                yield engine
        finally:
            engine.uncache()
            engine.held &= own

    def _unpacked(self, part: str, columns: tuple[str, ...], spaces: tuple[str, ...]) -> DataFrame:
        rows = partial(_rows, part, columns, [self.data.spaces[name].ids for name in spaces])
        schema = ", ".join([*(f"`{name}` string" for name in columns), f"{VALUE} double"])
        return self.data.blocks.frame(rows, schema)


@contextmanager
def _building(spark: SparkSession, engine: Engine) -> Iterator[Engine]:
    """After a failure no DataFrame can need what the engine holds, so all of it goes."""
    try:
        with tuned(spark):
            yield engine
    except BaseException:
        engine.close()
        raise
    engine.uncache()


def _at_rest(spark: SparkSession, data: Data) -> Data:
    if is_connect(spark):  # where blocks are checkpoints already
        return data
    return replace(data, blocks=reshuffled(data.blocks, data.spaces[data.layout.keys[0]]))


def _rows(
    part: str, names: tuple[str, ...], ids: list[Sharded], block: Block
) -> Iterator[pa.RecordBatch]:
    entries = block.part(part)
    if count := len(entries.values):
        indexes = [entries.rows + block.span.start, *entries.columns.reshape(count, -1).T]
        columns = [own.take(at).cast(pa.string()) for own, at in zip(ids, indexes, strict=True)]
        yield pa.record_batch([*columns, entries.values.astype(np.float64)], [*names, VALUE])

"""A ``Model`` in a user's session, where it lives as long as something refers to it.

Nothing stays in Spark's cache between calls. Packed rows are read back from their shuffle files,
and arrays from broadcasts. Spark clears both once neither the model nor a DataFrame made from it is
left, so a lazy DataFrame may outlive its model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame

from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.packing import reshuffled
from hashrec_spark.engine.session import is_connect, tuned
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sources import selected
from hashrec_spark.families.data import GUESTS, INTERACTIONS, ITEMS_TABLE, PROFILES, prepare
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.read import Input
from hashrec_spark.layout import BASKET
from hashrec_spark.lists.filters import QUERIES, side_relations
from hashrec_spark.model.format import Stored
from hashrec_spark.model.model import Model, Pack

Frames = Mapping[str, DataFrame]
"""Checked rows, by the name of their relation."""


@dataclass(frozen=True)
class Fitted:
    model: Model
    given: Input
    rater_settings: ModelSettings | None = None

    @classmethod
    def of(
        cls,
        make: Callable[[Pack], Model],
        given: Input,
        settings: EngineSettings,
        rater_settings: ModelSettings | None = None,
    ) -> Fitted:
        """``make`` trains a model, or loads one."""
        spark = given.interactions.sparkSession
        engine = engine_for(spark, settings)
        try:
            with tuned(spark):
                model = make(_packer(engine, given))
                if not is_connect(spark):  # where blocks are checkpoints already
                    blocks = reshuffled(model.data.blocks, model.data.spaces[model.layout.keys[0]])
                    model = replace(model, data=replace(model.data, blocks=blocks))
        except BaseException:
            engine.close()
            raise
        engine.uncache()
        return cls(model, given, rater_settings)

    @cached_property
    def rater(self) -> Model:
        """The model that ``transform`` asks. A second one is never saved, but made again."""
        if self.rater_settings is None:
            return self.model
        with tuned(self.given.interactions.sparkSession):
            rater = Model.fit(self.model.data, self.rater_settings)
        self.model.data.engine.uncache()
        return rater

    @contextmanager
    def working(self) -> Iterator[Model]:
        """What one call shares is needed for as long as its DataFrame, so Spark collects it."""
        engine = self.model.data.engine
        own = set(engine.held)
        try:
            with tuned(self.given.interactions.sparkSession):
                yield self.model
        finally:
            engine.uncache()
            engine.held &= own

    def rows(self) -> dict[str, DataFrame]:
        """What was packed, as DataFrames again. Only the rows as they were given have baskets."""
        given, rows = self.given, self.model.data.rows()
        rows |= {INTERACTIONS: given.interactions} if BASKET in given.interactions.columns else {}
        return rows if given.guests is None else {**rows, GUESTS: given.guests}

    def lined_up(self, mode: str, tables: Frames, sides: Frames) -> Model:
        """With these tables, queries and filters. Only pairs or new tables cost a packing."""
        model, packed = self.model, {ITEMS_TABLE: self.given.items, PROFILES: self.given.profiles}
        relations, views = side_relations(model.layout, mode, sides)
        paired = {name: relations.pop(name) for name in views}
        if paired or any(tables.get(name) is not table for name, table in packed.items()):
            given = Input.of(model.layout, {**tables, **self.rows()}.get)
            if QUERIES in paired:
                sources = list(model.layout.keys[:-1])
                own = given.interactions.join(sides[QUERIES].toDF(*sources), sources, "left_semi")
                given = given._replace(interactions=own)
            stored = Stored(model.describe(), partial(selected, model.rows().frame()))
            model = Model.load(_packer(model.data.engine, given), stored, paired, views)
        return model.marking(relations)


def _packer(engine: Engine, given: Input) -> Pack:
    rows = given.layout, given.interactions, given.trust
    return partial(
        prepare, engine, *rows, items=given.items, profiles=given.profiles, guests=given.guests
    )

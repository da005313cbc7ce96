"""What ``fit`` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

from pyspark import ml
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sources import selected
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import ITEMS_TABLE, PROFILES
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.ids import plain, to_id
from hashrec_spark.io.input.read import Input, read_entities
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.layout import BASKET, ITEM, USER, Layout
from hashrec_spark.lists import tables
from hashrec_spark.lists.filters import ALLOW, DENY, EXCLUDE, QUERIES, axes
from hashrec_spark.lists.settings import Mode, RecommendSettings
from hashrec_spark.locations import quote
from hashrec_spark.ml.fitted import Fitted
from hashrec_spark.ml.list_params import FILTERS, ListParams
from hashrec_spark.ml.nested import nested
from hashrec_spark.ml.params import Columns, Context, with_params
from hashrec_spark.ml.saving import Saved
from hashrec_spark.model.format import Description, Stored
from hashrec_spark.model.model import Model
from hashrec_spark.progress import log

_ENTITIES = "entities"


class RecommenderModel(ListParams, Saved, ml.Model):
    """Lists have MLlib's shape: the query's columns, and ``recommendations`` of (id, rating)."""

    _fitted: Fitted
    _layout: Layout

    @property
    def settings(self) -> ModelSettings:
        """What the model was trained with."""
        return self._fitted.model.settings

    @property
    def summary(self) -> dict[str, Any]:
        """What training measured, and in ``values`` and ``goal`` how it read the rows."""
        model = self._fitted.model
        return {**model.figures, "values": model.layout.values, "goal": list(model.layout.goal)}

    @property
    def userCodes(self) -> DataFrame:
        """``id``, and ``code`` as packed bytes."""
        return self._entities(Model.codes, 0)

    @property
    def itemCodes(self) -> DataFrame:
        """``id``, and ``code`` as packed bytes."""
        return self._entities(Model.codes, -1)

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        """The best items for each user; in LHTD, for each query that the training rows hold."""
        return self._recommend(numItems, "items")

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """The same for the users in ``dataset``; in LHTD, for its users with their context."""
        return self._recommend(numItems, "items", dataset)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        """The best users for each item. LHTD has no such lists."""
        return self._recommend(numUsers, "users")

    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        """The same for the items in ``dataset``."""
        return self._recommend(numUsers, "users", dataset)

    def similarItems(self, numItems: int, dataset: DataFrame | None = None) -> DataFrame:
        """The nearest other items for each item, or for those in ``dataset``."""
        return self._recommend(numItems, "similar_items", dataset)

    @classmethod
    def fromWarehouse(cls, warehouse: str, name: str = "hashrec") -> Self:
        """A pipeline's current model, with the rules and filters of its published lists."""
        from hashrec_spark.ml import exchange  # which loads Delta

        exchange.load(model := cls(), warehouse, name)
        return model

    def publish(self, warehouse: str, name: str = "hashrec", **settings: Any) -> DataFrame:
        """Make this a pipeline's current model, with its rows, rules and filters.

        ``settings`` are as for ``BatchRecommender.recommend``. This returns the published lists.
        """
        from hashrec_spark.ml import exchange

        return exchange.publish(self, warehouse, name, settings)

    def release(self) -> None:
        """Free the broadcasts now. The model, and DataFrames made from it, stop working."""
        self._fitted.model.data.engine.close()

    def _entities(self, rows: Callable[[Model, str], DataFrame], column: int) -> DataFrame:
        with self._fitted.working() as model:
            return rows(model, model.layout.keys[column])

    def _recommend(self, k: int, mode: Mode, dataset: DataFrame | None = None) -> DataFrame:
        query, target = axes(self._layout, mode)
        names = [self._id_columns()[column] for column in (*query, target)]
        settings = self._lists(k, mode).applicable
        self._check_rules(settings)
        names = ["segment", "value", *names] if mode == "trending" else names
        filters = {"items": FILTERS, "users": (EXCLUDE,)}.get(mode, (ALLOW, DENY))
        sides = {name: self._frames[name] for name in filters if name in self._frames}
        if dataset is not None:
            sides[QUERIES] = dataset.select(*self._ids(dataset, query)).dropna()
        with self._fitted.working():
            model = self._fitted.lined_up(mode, self._frames, sides)
            lister = model.lists(settings, *self._tables)
        return nested(lister, model.data, names)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns = self._section(Columns)
        if columns.prediction_col.lower() in map(str.lower, dataset.columns):
            raise DataError(
                f"The DataFrame already has a column {columns.prediction_col!r}. Set predictionCol."
            )
        ids = self._ids(dataset, range(len(self._layout.keys)))
        name, rerank = columns.prediction_col, self._lists(1).rerank
        rows = self._fitted.rater.predict(dataset, name, *ids, rerank=rerank)
        rows = rows.withColumn(name, F.coalesce(quote(name), F.lit(float("nan")).cast("float")))
        if columns.cold_start_strategy == "drop":
            return rows.where(~F.isnan(quote(columns.prediction_col)))
        return rows

    @property
    def _tables(self) -> tuple[DataFrame | None, DataFrame | None]:
        return self._frames.get(ITEMS_TABLE), self._frames.get(PROFILES)

    def _take(self, given: Input) -> None:
        found = {ITEMS_TABLE: given.items, PROFILES: given.profiles}
        self._layout = given.layout
        self._frames = {name: table for name, table in found.items() if table is not None}

    def _set_frame(self, name: str, frame: DataFrame | None) -> Self:
        """A model keeps its DataFrames checked, and under its own column names."""
        super()._set_frame(name, frame)
        if frame is None:
            return self
        if name in FILTERS:
            columns = range(len(self._layout.keys))[0 if name == EXCLUDE else -1 :]
            return super()._set_frame(name, frame.select(*self._ids(frame, columns)).dropna())
        settings = InputSettings(columns=dict(self._table_ids({name: frame})))
        role = ITEM if name == ITEMS_TABLE else USER
        table = read_entities(frame.sparkSession, frame, role, settings, self._layout)
        return super()._set_frame(name, table)

    def _ids(self, dataset: DataFrame, columns: Iterable[int]) -> list[Column]:
        """Some id columns, as the text that the model knows ids by."""
        names, found = self._id_columns(), []
        kinds = {name.lower(): kind for name, kind in dataset.dtypes}
        for at in columns:
            self._require(dataset, [name := names[at]])
            text = to_id(F.col(quote(name)), kinds[name.lower()], name).cast("string")
            whole = self._layout.keys[at] in self._layout.whole_ids
            found.append((plain(text) if whole else text).alias(f"id_{at}"))
        return found

    def _check_rules(self, settings: RecommendSettings) -> None:
        items, profiles = self._tables
        if settings.rules and items is None:
            raise ConfigError("The rules need an item table. Give a DataFrame with setItems.")
        if settings.match and profiles is None:
            raise ConfigError("match needs the users' profiles. Give a DataFrame with setProfiles.")
        tables.check(settings, items, profiles)

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        rater = self._fitted.rater_settings
        with self._fitted.working() as model:
            details = model.describe().model_dump(exclude={"family"})
            details["engine"] = model.data.engine.settings.model_dump()
            details["rater"] = rater and rater.model_dump()
            return details, {_ENTITIES: model.rows().frame(), **self._fitted.rows(), **self._frames}

    def _reads_again(self, name: str, frame: DataFrame) -> bool:
        return name in self._frame_names or BASKET in frame.columns

    def _restore(self, details: dict[str, Any], frames: dict[str, DataFrame]) -> None:
        engine, rater = EngineSettings(**details.pop("engine")), details.pop("rater", None)
        self._layout = layout = Layout(**details["layout"])
        about = Description(family=family_of(layout).name, **details)
        load = partial(Model.load, source=Stored(about, partial(selected, frames[_ENTITIES])))
        self._fitted = Fitted.of(
            load, Input.of(layout, frames.get), engine, rater and DTMFSettings(**rater)
        )
        self._frames = {name: frames[name] for name in self._frame_names if name in frames}


class DTMFModel(RecommenderModel):
    """A fitted ``DTMF``."""

    @property
    def userFactors(self) -> DataFrame:
        """``id``, and ``features``: the relaxed factors that the re-rank uses."""
        return self._entities(Model.factors, 0)

    @property
    def itemFactors(self) -> DataFrame:
        """``id``, and ``features``: the relaxed factors that the re-rank uses."""
        return self._entities(Model.factors, -1)

    @property
    def rank(self) -> int:
        """The length of the factors."""
        assert isinstance(self.settings, DTMFSettings)
        return self.settings.width

    def boughtTogether(self, numItems: int, dataset: DataFrame | None = None) -> DataFrame:
        """The items that share baskets with each item, or with those in ``dataset``."""
        return self._recommend(numItems, "bought_together", dataset)

    def trending(self, numItems: int) -> DataFrame:
        """One list for everyone, and one for each ``value`` of each ``segment`` in trendingBy."""
        return self._recommend(numItems, "trending")

    def setBlockSize(self, value: int) -> Self:
        log.warning("DTMFModel: blockSize has no effect on a fitted model.")
        return self


@with_params(Context)
class LHTDModel(RecommenderModel):
    """A fitted ``LHTD``."""

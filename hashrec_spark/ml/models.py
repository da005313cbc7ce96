"""What ``fit`` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.ml import Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.cells import to_id
from hashrec_spark.lists.filters import axes
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.locations import quote
from hashrec_spark.ml import answers
from hashrec_spark.ml.learned import Learned
from hashrec_spark.ml.params import Columns, Context, SettingsParams, with_params
from hashrec_spark.ml.saving import Saved


@with_params(Columns)
@with_params(RecommendSettings, "rerank", "candidates", "exclude_seen")
class RecommenderParams(SettingsParams):
    """What an estimator hands on to its model."""

    def _id_columns(self) -> list[str]:
        columns = self._section(Columns)
        context = self._section(Context).context_cols if self.hasParam("contextCols") else ()
        names = [columns.user_col, *context, columns.item_col]
        if len({name.lower() for name in names}) < len(names):
            raise ConfigError(f"The id columns must differ, but they are {', '.join(names)}.")
        return names

    def _lists(self, k: int, mode: str = "items") -> RecommendSettings:
        return self._section(RecommendSettings, k=k, mode=mode)

    @staticmethod
    def _require(dataset: DataFrame, names: Sequence[str]) -> None:
        present = dataset.columns
        if missing := [name for name in names if name.lower() not in map(str.lower, present)]:
            raise DataError(
                f"The DataFrame has no column {missing[0]!r}. Its columns are: "
                f"{', '.join(present)}."
            )


class RecommenderModel(RecommenderParams, Saved, Model):
    """Lists have MLlib's shape: the query's columns, and ``recommendations`` of (id, rating)."""

    _learned: Learned

    @property
    def settings(self) -> ModelSettings:
        """What the model was trained with."""
        return self._learned.settings

    @property
    def summary(self) -> dict[str, Any]:
        """What training measured: each iteration's objective and time, and the bits' balance."""
        return self._learned.figures

    @property
    def userCodes(self) -> DataFrame:
        """``id``, and ``code`` as packed bytes."""
        return answers.codes(self._learned, 0)

    @property
    def itemCodes(self) -> DataFrame:
        """``id``, and ``code`` as packed bytes."""
        return answers.codes(self._learned, -1)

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

    def release(self) -> None:
        """Free the broadcasts now. The model, and DataFrames made from it, stop working."""
        self._learned.data.engine.close()

    def _recommend(self, k: int, mode: str, dataset: DataFrame | None = None) -> DataFrame:
        names, (query, target) = self._id_columns(), axes(self._learned.data.layout, mode)
        sources, asked = [names[column] for column in query], None
        if dataset is not None:
            asked = dataset.select(*self._ids(dataset, sources)).dropna()
        return answers.lists(self._learned, self._lists(k, mode), asked, sources, names[target])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns = self._section(Columns)
        if columns.prediction_col.lower() in map(str.lower, dataset.columns):
            raise DataError(
                f"The DataFrame already has a column {columns.prediction_col!r}. Set predictionCol."
            )
        predict = answers.predictor(self._learned, self._lists(1).rerank)
        found = F.coalesce(predict(*self._ids(dataset, self._id_columns())), F.lit(float("nan")))
        rows = dataset.withColumn(columns.prediction_col, found.cast("float"))
        if columns.cold_start_strategy == "drop":
            return rows.where(~F.isnan(quote(columns.prediction_col)))
        return rows

    def _ids(self, dataset: DataFrame, names: Sequence[str]) -> list[Any]:
        """The columns as the text that the model knows ids by."""
        self._require(dataset, names)
        kinds = {name.lower(): kind for name, kind in dataset.dtypes}
        return [
            to_id(F.col(quote(name)), kinds[name.lower()], name).cast("string").alias(f"id_{i}")
            for i, name in enumerate(names)
        ]

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        return self._learned.contents()

    def _restore(self, details: Mapping[str, Any], frames: Mapping[str, DataFrame]) -> None:
        self._learned = Learned.restore(details, frames)


class DTMFModel(RecommenderModel):
    """A fitted ``DTMF``."""

    @property
    def userFactors(self) -> DataFrame:
        """``id``, and ``features``: the relaxed factors that the re-rank uses."""
        return answers.factors(self._learned, 0)

    @property
    def itemFactors(self) -> DataFrame:
        """``id``, and ``features``: the relaxed factors that the re-rank uses."""
        return answers.factors(self._learned, -1)


@with_params(Context)
class LHTDModel(RecommenderModel):
    """A fitted ``LHTD``."""

"""What an estimator hands on to its model: the columns, the rules, and the tables for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from pyspark.sql import DataFrame

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families.data import ITEMS_TABLE, PROFILES
from hashrec_spark.lists.filters import ALLOW, DENY, EXCLUDE
from hashrec_spark.lists.settings import RULES, RecommendSettings
from hashrec_spark.ml.params import Columns, Context, SettingsParams, with_params

LIST_KEYS = ("rerank", "candidates", "exclude_seen", "explain", "trending_by", *RULES)
FILTERS = (ALLOW, DENY, EXCLUDE)


@with_params(Columns)
@with_params(RecommendSettings, *LIST_KEYS)
class ListParams(SettingsParams):
    """A DataFrame is no param, since JSON cannot hold it, but it is given and set like one."""

    _frame_names: ClassVar[tuple[str, ...]] = (ITEMS_TABLE, PROFILES, *FILTERS)
    _frames: Mapping[str, DataFrame] = {}  # never changed in place: a copy shares it

    def setParams(self, **params: Any) -> Self:
        frames = {name: params.pop(name) for name in self._frame_names if name in params}
        super().setParams(**params)
        for name, frame in frames.items():
            self._set_frame(name, frame)
        return self

    def setItems(self, items: DataFrame | None) -> Self:
        """A row for each item: its id in ``itemCol`` or ``item``, and any other columns."""
        return self._set_frame(ITEMS_TABLE, items)

    def setProfiles(self, profiles: DataFrame | None) -> Self:
        """A row for each user: their id in ``userCol`` or ``user``, and any other columns."""
        return self._set_frame(PROFILES, profiles)

    def setAllow(self, items: DataFrame | None) -> Self:
        """Only the items in its ``itemCol`` are listed."""
        return self._set_frame(ALLOW, items)

    def setDeny(self, items: DataFrame | None) -> Self:
        """The items in its ``itemCol`` are never listed."""
        return self._set_frame(DENY, items)

    def setExclude(self, pairs: DataFrame | None) -> Self:
        """Its pairs of ``userCol`` (and any ``contextCols``) and ``itemCol`` are never listed."""
        return self._set_frame(EXCLUDE, pairs)

    def _set_frame(self, name: str, frame: DataFrame | None) -> Self:
        if frame is not None and not hasattr(frame, "sparkSession"):
            raise TypeError(f"{name} must be a Spark DataFrame, not a {type(frame).__name__}.")
        others = {other: own for other, own in self._frames.items() if other != name}
        self._frames = others if frame is None else {**others, name: frame}
        return self

    def _id_columns(self) -> list[str]:
        columns = self._section(Columns)
        context = self._section(Context).context_cols if self.hasParam("contextCols") else ()
        names = [columns.user_col, *context, columns.item_col]
        if len({name.lower() for name in names}) < len(names):
            raise ConfigError(f"The id columns must differ, but they are {', '.join(names)}.")
        return names

    def _table_ids(self, frames: Mapping[str, DataFrame]) -> dict[str, str]:
        """For ``input.columns``: the tables that call their id as the interactions do."""
        user, *_, item = self._id_columns()
        return {
            table: name
            for table, name in ((ITEMS_TABLE, item), (PROFILES, user))
            if table in frames and name.lower() in map(str.lower, frames[table].columns)
        }

    def _lists(self, k: int, mode: str = "items", **more: Any) -> RecommendSettings:
        return self._section(RecommendSettings, k=k, mode=mode, **more)

    @staticmethod
    def _require(dataset: DataFrame, names: Sequence[str]) -> None:
        present = dataset.columns
        if missing := [name for name in names if name.lower() not in map(str.lower, present)]:
            raise DataError(
                f"The DataFrame has no column {missing[0]!r}. Its columns are: "
                f"{', '.join(present)}."
            )

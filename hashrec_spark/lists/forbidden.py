"""Which stored lists the rules and filters would no longer allow."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.lists import tables
from hashrec_spark.lists.filters import ALLOW, DENY, EXCLUDE
from hashrec_spark.lists.settings import RecommendSettings


class Limits(NamedTuple):
    """What may have changed since the lists were made."""

    filters: Mapping[str, DataFrame]
    items: DataFrame | None
    earlier_items: DataFrame | None
    """The item table that the lists were made from, if it was another."""

    def broken_by(
        self, rows: DataFrame, item: str, settings: RecommendSettings
    ) -> DataFrame | None:
        """The rows with an item that is barred now, or whose values under a rule have changed.

        None if nothing could be. ``item`` names the column of listed items.
        """
        given = {name: ids for name, ids in self.filters.items() if getattr(settings, name)}
        needed = [(given[ALLOW], [item])] if ALLOW in given else []
        barred = [(given[DENY], [item])] if DENY in given else []
        if EXCLUDE in given:
            barred.append((given[EXCLUDE], given[EXCLUDE].columns))
        if settings.where:  # which may depend on the date
            needed.append((_ruled(settings, self.items).where("eligible").select("id"), [item]))
        if self.earlier_items and {*settings.rules} - {"where", "boost"}:
            then, now = (_as_text(_ruled(settings, t)) for t in (self.earlier_items, self.items))
            barred.append((then.subtract(now).select("id"), [item]))
        broken = F.lit(False)
        for number, (ids, keys) in enumerate([*needed, *barred]):
            found = F.col(mark := f"found_{number}")
            rows = rows.join(_as_text(ids).toDF(*keys).withColumn(mark, F.lit(1)), keys, "left")
            broken |= found.isNull() if number < len(needed) else found.isNotNull()
        return rows.where(broken) if needed or barred else None


def _ruled(settings: RecommendSettings, items: DataFrame | None) -> DataFrame:
    """A boost orders the items, and forbids none."""
    return tables.of_items(settings, items).drop("boost")


def _as_text(rows: DataFrame) -> DataFrame:
    return rows.select(*(F.col(name).cast("string") for name in rows.columns))

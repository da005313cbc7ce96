"""Snapshots that an update has laid a few rows over. Each layer is a version of the same table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.engine.sources import Source, selected
from hashrec_spark.families.base import CODES
from hashrec_spark.families.stored import RECENT, SHARED
from hashrec_spark.io.table import Table
from hashrec_spark.warehouse.records import ModelRecord
from hashrec_spark.warehouse.versions import new_id
from hashrec_spark.warehouse.warehouse import Warehouse

ENTITY = ("space", "id")
MOST_LAYERS = 6
"""Beneath an update's own."""
MOST_USERS = 2_000_000
"""In all the layers above the first, since their ids are broadcast."""
_LAYER = "layer"


def layered(table: Table, versions: Sequence[str], keys: Sequence[str]) -> DataFrame:
    """For each key, the rows of the last version that has it. The first is never shuffled."""
    first, *later = map(table.read_version, versions)
    if not later:
        return first
    numbered = (rows.withColumn(_LAYER, F.lit(number)) for number, rows in enumerate(later))
    above = reduce(lambda a, b: a.union(b), numbered)
    last = F.broadcast(above.groupBy(*keys).agg(F.max(_LAYER).alias(_LAYER)))
    latest = above.join(last, [*keys, _LAYER], "semi").drop(_LAYER)
    return first.join(last, [*keys], "anti").unionByName(latest)


def joined(table: Table, versions: Sequence[str], keys: Sequence[str]) -> str:
    """Write some layers again as one, and return its version."""
    table.add_version(version := new_id(), layered(table, versions, keys).dropna(subset=[*keys]))
    return version


def beneath(table: Table, versions: Sequence[str], keys: Sequence[str]) -> tuple[str, ...]:
    """The same rows in few enough layers to take one more."""
    if len(versions) <= MOST_LAYERS:
        return tuple(versions)
    return versions[0], joined(table, versions[1:], keys)


def entity_rows(warehouse: Warehouse, model: ModelRecord) -> DataFrame:
    """A model's rows that have codes, which are those of its users, items and other entities."""
    rows = layered(warehouse.table("entities"), model.versions["entities"], ENTITY)
    return rows.where(F.col(CODES).isNotNull())


def select_entities(
    warehouse: Warehouse, model: ModelRecord, columns: dict[str, str], space: str
) -> Source:
    """A model's ``families.stored.Select``."""
    versions = model.versions["entities"]
    if space in (SHARED, RECENT) or not model.layers:
        version = versions[-1 if space == RECENT else 0]
        return warehouse.table("entities").source([version], columns, space=space)
    return selected(entity_rows(warehouse, model), columns, space=space)

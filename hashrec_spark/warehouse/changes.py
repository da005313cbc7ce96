"""What differs between two ingests. Only the batches that they do not share are read."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.warehouse.batches import SIGN, signed_rows
from hashrec_spark.warehouse.snapshots import KINDS, Batch, Ingest
from hashrec_spark.warehouse.warehouse import Warehouse

_SPARE_BITS = 28
"""Cut from each row's hash, so that no sum of them overflows."""


class Changes(NamedTuple):
    """For each table, the ids that have gained, lost or changed a row, as a distinct text column
    ``id``. It is None where both ingests hold the same batches, and may also be empty."""

    interactions: DataFrame | None
    """Users, or a tensor's first source."""
    guests: DataFrame | None
    """Items."""
    trust: DataFrame | None
    """Trusters."""
    items: DataFrame | None
    profiles: DataFrame | None

    @property
    def nothing(self) -> bool:
        """Known without running a job."""
        return all(ids is None for ids in self)


def changes(warehouse: Warehouse, before: Ingest, after: Ingest) -> Changes:
    """The frames are lazy. What the rows mean, which is the layout, is not compared."""
    return Changes(**{kind: _changed(warehouse, kind, before, after) for kind in KINDS})


def _changed(warehouse: Warehouse, kind: str, before: Ingest, after: Ingest) -> DataFrame | None:
    then: dict[str, Batch] = {batch.id: batch for batch in getattr(before, kind)}
    now: dict[str, Batch] = {batch.id: batch for batch in getattr(after, kind)}
    new = [now[own] for own in now if own not in then]
    gone = [then[own] for own in then if own not in now]
    undone = [batch.model_copy(update={"removes": not batch.removes}) for batch in gone]
    if not (differing := [batch for batch in (*new, *undone) if batch.rows]):
        return None
    rows = signed_rows(warehouse.table(kind), differing)
    key, *others, _ = rows.columns
    # Rows that were only written again, as by a merge of batches, cancel out.
    digest = F.sum(F.col(SIGN) * F.shiftright(F.xxhash64(key, *others), _SPARE_BITS))
    found = rows.groupBy(key).agg(digest.alias("digest")).where("digest != 0")
    return found.select(F.col(key).cast("string").alias("id"))

"""Users who must not be kept. The ``forgotten`` table holds digests of their ids, never the ids."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.io.table import Table, one_of
from hashrec_spark.layout import TRUSTEE, TRUSTER, Layout
from hashrec_spark.locations import quote
from hashrec_spark.warehouse.batches import INTEGER
from hashrec_spark.warehouse.warehouse import Warehouse


def user_key(layout: Layout) -> str | None:
    """The key column that holds users: a matrix's first, or the tensor's column called user."""
    if len(layout.keys) == 2:
        return layout.keys[0]
    named = (
        k for k, n in zip(layout.keys, layout.names, strict=True) if n.lower().startswith("user")
    )
    return next(named, None)


def _digest(*columns: str) -> str:
    """SQL for the digest of an id, which is in the first of ``columns`` that is not null."""
    return f"sha2(coalesce({', '.join(f'cast({quote(c)} AS string)' for c in columns)}), 256)"


class Forgotten:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.table = warehouse, warehouse.table("forgotten")

    def add(self, ids: DataFrame) -> None:
        self.table.append(ids.selectExpr(f"{_digest(ids.columns[0])} AS digest").distinct())

    def without(self, rows: DataFrame, layout: Layout) -> DataFrame:
        """Interactions, trust, rejects or queries, less the rows that name a forgotten user."""
        if (digests := self.table.find()) is None:
            return rows
        columns = [c for c in (user_key(layout), TRUSTER, TRUSTEE) if c in rows.columns]
        for column in filter(None, columns):
            rows = rows.join(digests, F.expr(_digest(column)) == digests["digest"], "left_anti")
            # A rejected line whose user could not be read may be anyone's.
            if "text" in rows.columns:
                rows = rows.withColumn("text", F.when(F.col(column).isNotNull(), F.col("text")))
        return rows

    def erase(self, key: str) -> None:
        """Remove the users, whose key column is ``key``, from every version of every table."""
        table = self.warehouse.table

        def erase_rows(kind: str) -> None:
            for column in (key, TRUSTER, TRUSTEE):
                self.erase_from(table(kind), [column, column + INTEGER])

        with ThreadPoolExecutor() as pool:  # a merge is mostly planning, on one thread
            work = [
                pool.submit(erase_rows, k) for k in ("interactions", "trust", "rejects", "lists")
            ]
            work.append(pool.submit(self.erase_from, table("entities"), ["id"], space=key))
            work.append(pool.submit(self.erase_from, table("names"), ["id"], column=key))
        for future in work:
            future.result()
        if (rejects := table("rejects").find()) is not None:
            groups = [
                [c for c in own if c in rejects.columns] for own in ([key], [TRUSTER, TRUSTEE])
            ]
            known = (" AND ".join(f"{quote(c)} IS NOT NULL" for c in own) for own in groups if own)
            table("rejects").blank("text", unless=" OR ".join(known) or "false")

    def erase_from(self, table: Table, columns: Sequence[str], **equal: str) -> None:
        rows = table.find()
        if present := [column for column in columns if rows is not None and column in rows.columns]:
            conditions = [
                f"{_digest(*present)} = digest",
                *(one_of(c, [v]) for c, v in equal.items()),
            ]
            table.delete_matching(self.table, " AND ".join(conditions))

"""The ``lists`` table.

Its id columns are named for what they hold, whatever the mode, so that `forget` finds a user there
without a record. The second of two columns of one kind starts with ``other_``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from hashrec_spark.engine.base import BlockRows
from hashrec_spark.engine.sources import selected
from hashrec_spark.layout import LIST_COLUMNS, USER, Layout, key_columns
from hashrec_spark.lists import filters, public
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.warehouse.batches import read_table
from hashrec_spark.warehouse.forgotten import OTHER
from hashrec_spark.warehouse.layers import MOST_USERS, beneath, joined, layered
from hashrec_spark.warehouse.records import Lists
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.warehouse import Warehouse


def write_lists(
    warehouse: Warehouse, version: str, rows: BlockRows, layout: Layout, mode: str
) -> dict[str, str]:
    """Store the ranker's rows for an ingest of that layout, and return ``Lists.columns``."""
    fields = [field.split(maxsplit=1) for field in rows.schema.replace("`", "").split(",")]
    spaces = _spaces(layout, mode)
    names = [spaces.get(name, name) for name, _ in fields]
    names = [OTHER + name if name in names[:n] else name for n, name in enumerate(names)]
    schema = ", ".join(f"`{name}` {kind}" for name, (_, kind) in zip(names, fields, strict=True))
    renamed = BlockRows(rows.blocks, partial(_renamed, rows.function, names), schema)
    warehouse.table("lists").add_version(version, renamed)
    return dict(zip(names, (name for name, _ in fields), strict=True))


def laid_over(warehouse: Warehouse, earlier: Lists, lists: Lists, count: int) -> Lists:
    """``lists`` are those of ``count`` users, and everyone else keeps theirs."""
    table, replaced = warehouse.table("lists"), earlier.replaced
    # Joining all layers writes every list, so it waits until about as many have been replaced.
    if replaced > min(sum(earlier.origins.values()) // earlier.settings["k"], MOST_USERS):
        whole = joined(table, earlier.stack, [USER])
        return lists.model_copy(update={"layers": (whole,), "replaced": count})
    layers = beneath(table, earlier.stack, [USER])
    return lists.model_copy(update={"layers": layers, "replaced": replaced + count})


def stored_columns(lists: Lists) -> dict[str, str]:
    """What ``Table.source`` needs in order to give the ranker's columns back."""
    return lists.columns or {name: name for name in (*lists.layout.keys, *LIST_COLUMNS)}


def stored_rows(warehouse: Warehouse, lists: Lists) -> DataFrame:
    """The entries, in the table's columns. Rank 0 only marks a list that an update has replaced."""
    return layered(warehouse.table("lists"), lists.stack, [USER]).where("rank > 0")


def ranked_rows(warehouse: Warehouse, lists: Lists) -> DataFrame:
    return selected(stored_rows(warehouse, lists), stored_columns(lists))


def read_lists(registry: Registry, lists: Lists, labelled: bool = False) -> DataFrame:
    """A set of lists as the user sees it. ``labelled`` adds the names that a data set has."""
    warehouse, ingest = registry.warehouse, registry.get(Ingest, lists.ingest)
    rows, labels = ranked_rows(warehouse, lists), list[str]()
    if labelled and ingest.names:
        names = warehouse.table("names").read_version(ingest.names)
        rows, labels = public.with_names(rows, names, _spaces(ingest.layout, lists.mode))
    rows = public.named(rows, lists.layout, labels)
    settings = RecommendSettings.model_validate(lists.settings)
    items = read_table(warehouse, ingest, "items") if settings.columns else None
    return public.with_columns(rows, lists.layout, settings, items)


def _spaces(layout: Layout, mode: str) -> dict[str, str]:
    """The ranker's id columns, each with the key column of ``layout`` whose ids it holds."""
    query, target = filters.axes(layout, mode)
    spaces = [layout.keys[column] for column in (*query, target)]
    spaces = spaces if query else ["segment", "segment_value", *spaces]  # trending's query
    return dict(zip(key_columns(len(spaces)), spaces, strict=True))


def _renamed(
    make: Callable[[Any], Iterable[pa.RecordBatch]], names: list[str], block: Any
) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch(batch.columns, names) for batch in make(block))

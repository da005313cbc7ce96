"""Count what new lists hold. The ``health`` table has a row of that for each publication."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from hashrec_spark.api.run import Run
from hashrec_spark.core.candidates import Origin
from hashrec_spark.engine.base import Blocks
from hashrec_spark.engine.sources import Source, selected
from hashrec_spark.layout import USER
from hashrec_spark.lists import public
from hashrec_spark.model.tally import INTEGERS, NOTHING, Tally, add, changes, concentration, tally
from hashrec_spark.warehouse.lists import ranked_rows, stored_columns, stored_rows
from hashrec_spark.warehouse.records import Lists, ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest

_SAMPLED_LISTS = 10_000  # which puts a share within about 0.01
_SAMPLED_ROWS = 500_000
_COUNTS = (
    *("k", "interactions", "catalogue", "lists", "short_lists", "held_out_users"),
    *(f"rows_{origin.name}" for origin in Origin),
)
_SHARES = (
    *("ndcg", "popularity_ndcg", "factors_ndcg", "coverage", "concentration"),
    *("changed_lists", "changed_items"),
)
_SCHEMA = pa.schema(
    {"time": pa.timestamp("us", "UTC"), "run_id": pa.string(), "model": pa.string()}
    | {"lists_id": pa.string()}
    | dict.fromkeys(_COUNTS, pa.int64())
    | dict.fromkeys(_SHARES, pa.float64())
)


def counted(
    run: Run, lists: Lists, rows: Blocks[list[pa.RecordBatch]], only: Sequence[str] | None = None
) -> Lists:
    """Complete the record of lists that have just been written, and note their health.

    If they are those of ``only`` some users, just the lists that they replace are read.
    """
    previous = run.registry.current_lists if only is None else run.continued
    if not (lists.whole and previous and previous.layout.names == lists.layout.names):
        previous = None
    now, before = _tallies(run, lists, rows, previous, only)
    origins, full, misfits = now.origins, now.full, now.misfits | _other_misfits(run, lists)
    types = dict(zip(lists.layout.keys, lists.layout.id_types, strict=True))
    if previous and only is not None:
        origins = Counter(previous.origins) + origins - before.origins
        full += previous.full - before.full
        earlier = zip(types, previous.layout.id_types, strict=True)
        misfits |= {key for key, kind in earlier if kind == "string"}
    id_types = tuple("string" if key in misfits else kind for key, kind in types.items())
    found = {
        "layout": lists.layout.model_copy(update={"id_types": id_types}),
        "origins": {own.name: origins[own.name] for own in Origin if origins[own.name]},
        "full": full,
    }
    lists = lists.model_copy(update=found)
    if lists.whole and lists.origins:
        run.health = _row(run, lists, now, before, only)
    return lists


def record(run: Run) -> None:
    run.warehouse.table("health").append(pa.Table.from_pylist([run.health], _SCHEMA))


def _row(
    run: Run, lists: Lists, now: Tally, before: Tally, only: Sequence[str] | None
) -> dict[str, Any]:
    model = run.registry.get(ModelRecord, lists.model)
    counts = run.counts(model, run.registry.get(Ingest, lists.ingest))
    blend, (*sources, target) = model.figures.get("blend", {}), lists.layout.keys
    catalogue = max(counts[target], len(now.counts))
    # A user for whom nothing is eligible has no rows, and that list is the shortest of all.
    asked = max(counts[sources[0]] if len(sources) == 1 else 0, now.lists, lists.full)
    row = {
        "time": lists.created,
        "run_id": lists.run_id,
        "model": lists.model,
        "lists_id": lists.id,
        "k": lists.settings["k"],
        "interactions": counts.get("interactions"),
        "catalogue": catalogue,
        "lists": asked,
        "short_lists": asked - lists.full,
        **{f"rows_{origin.name}": lists.origins.get(origin.name, 0) for origin in Origin},
        "held_out_users": blend.get("users"),
        "ndcg": blend.get("ndcg"),
        "popularity_ndcg": blend.get("popularity"),
        "factors_ndcg": blend.get("factors"),
    }
    moved: Sequence[float] | None = changes(now.sample, before.sample)
    if only is None:
        row["coverage"] = len(now.counts) / catalogue
        row["concentration"] = concentration(np.asarray(now.counts["count"]), catalogue)
    else:  # as shares of all lists
        moved = tuple(share * before.lists / asked for share in moved or (0, 0))
    return row | dict(zip(("changed_lists", "changed_items"), moved or (), strict=False))


def _tallies(
    run: Run,
    lists: Lists,
    rows: Blocks[list[pa.RecordBatch]],
    previous: Lists | None,
    only: Sequence[str] | None,
) -> tuple[Tally, Tally]:
    """An earlier set that has been pruned meanwhile counts as empty."""
    counts = run.counts(run.registry.get(ModelRecord, lists.model))
    k, keys, share = lists.settings["k"], lists.layout.keys, None
    if lists.whole:
        queries = counts[USER] if len(keys) == 2 else run.registry.get(Ingest, lists.ingest).rows
        share = min(_SAMPLED_LISTS, _SAMPLED_ROWS / k) / max(len(only or ()) or queries, 1)
    count = partial(tally, k, dict(zip(keys, lists.layout.id_types, strict=True)), share)
    size = 32 * counts[keys[-1]] if lists.whole else 0
    now = reduce(add, rows.map(count, size * rows.count), NOTHING)
    if previous is None:
        return now, NOTHING
    wanted = (*keys, "rank", "origin")
    columns = {stored: name for stored, name in stored_columns(previous).items() if name in wanted}
    if previous.layers or only is not None:
        held = stored_rows(run.warehouse, previous)
        held = held if only is None else held.join(F.broadcast(run.users(only)), USER, "semi")
        source: Source = selected(held, columns)
    else:
        source = run.warehouse.table("lists").source([previous.id], columns)
    # Without the counts of items, which nothing asks of earlier lists, the results are small.
    blocks = run.engine.scan([(source, lambda own: [count(own)._replace(counts=NOTHING.counts)])])
    return now, reduce(add, blocks.consume(lambda own: own), NOTHING)


def _other_misfits(run: Run, lists: Lists) -> set[str]:
    """Only Spark knows how it spells a date or a decimal, so ids of such types cost a job."""
    types = zip(lists.layout.keys, lists.layout.id_types, strict=True)
    if not (odd := {key: kind for key, kind in types if kind not in (*INTEGERS, "string")}):
        return set()
    counts = (F.count_if(public.misfits(key, kind)).alias(key) for key, kind in odd.items())
    found = ranked_rows(run.warehouse, lists).agg(*counts).collect()[0]
    return {key for key in odd if found[key]}

"""The ``health`` table: a row of figures on each set of published lists. It names no user."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from hashrec_spark.api.run import Run
from hashrec_spark.core.candidates import Origin
from hashrec_spark.model.tally import Tally, changes, concentration, tally, total
from hashrec_spark.warehouse.lists import stored_columns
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


def record(run: Run, lists: Lists, previous: Lists | None) -> None:
    """``previous`` are the lists that were current before these."""
    row = _measure(run, lists, previous)
    run.warehouse.table("health").append(pa.Table.from_pylist([row], _SCHEMA))
    run.health = {key: row[key] for key in (*_COUNTS, *_SHARES) if row.get(key) is not None}


def _measure(run: Run, lists: Lists, previous: Lists | None) -> dict[str, Any]:
    ingest, k = run.registry.get(Ingest, lists.ingest), lists.settings["k"]
    blend = run.registry.get(ModelRecord, lists.model).figures.get("blend", {})
    comparable = previous and previous.layout.names == lists.layout.names
    now, *before = _tallies(run, [lists, previous] if previous and comparable else [lists])
    *sources, target = ingest.layout.keys
    catalogue = max(ingest.counts[target], len(now.counts))
    # A user for whom nothing is eligible has no rows, and that list is the shortest of all.
    asked = max(ingest.counts[sources[0]], now.lists) if len(sources) == 1 else now.lists
    changed = changes(now.sample, before[0].sample) if before else None
    return {
        "time": lists.created,
        "run_id": lists.run_id,
        "model": lists.model,
        "lists_id": lists.id,
        "k": k,
        "interactions": ingest.counts["interactions"],
        "catalogue": catalogue,
        "lists": asked,
        "short_lists": asked - now.full,
        **{f"rows_{origin.name}": lists.origins.get(origin.name, 0) for origin in Origin},
        "held_out_users": blend.get("users"),
        "ndcg": blend.get("ndcg"),
        "popularity_ndcg": blend.get("popularity"),
        "factors_ndcg": blend.get("factors"),
        "coverage": len(now.counts) / catalogue,
        "concentration": concentration(np.asarray(now.counts["count"]), catalogue),
        **dict(zip(("changed_lists", "changed_items"), changed or (None, None), strict=True)),
    }


def _tallies(run: Run, sets: list[Lists]) -> list[Tally]:
    """One Spark job reads them all. A set that has been pruned meanwhile is left out."""
    k, rows = sets[0].settings["k"], sum(sets[0].origins.values())
    share = min(1, min(_SAMPLED_LISTS * k, _SAMPLED_ROWS) / rows)
    table, wanted, sources = run.warehouse.table("lists"), (*sets[0].layout.keys, "rank"), []
    for number, own in enumerate(sets):
        stored = {name: column for column, name in stored_columns(own).items()}
        rows_of_set = table.source([own.id], {stored[name]: name for name in wanted})
        sources.append((rows_of_set, partial(tally, number, k, share)))
    found: dict[int, Tally] = {}
    size = 32 * run.registry.get(Ingest, sets[0].ingest).counts[sets[0].layout.keys[-1]]
    blocks = run.engine.scan(sources)
    for number, part in blocks.consume(lambda own: own, size * blocks.count):
        found[number] = total([found[number], part]) if number in found else part
    return [found[number] for number in sorted(found)]

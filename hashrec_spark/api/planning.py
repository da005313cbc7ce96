"""What an update has to do again: whose histories have changed, and whose lists are forbidden."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.api import rules
from hashrec_spark.api.run import Run
from hashrec_spark.config import validated
from hashrec_spark.layout import ITEM, TRUSTEE, USER
from hashrec_spark.lists.forbidden import Limits
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.warehouse.batches import read_table
from hashrec_spark.warehouse.changes import changes
from hashrec_spark.warehouse.forgotten import OTHER
from hashrec_spark.warehouse.layers import ENTITY, MOST_USERS, layered
from hashrec_spark.warehouse.lists import stored_rows
from hashrec_spark.warehouse.records import Lists, ModelRecord
from hashrec_spark.warehouse.snapshots import Ingest

_CHANGED, _FORBIDDEN, _SHORT, _UPDATED, _ANY = (1 << bit for bit in range(5))
"""Why a user is of interest."""


class Plan(NamedTuple):
    """Users, as text. None stands for all of them."""

    changed: list[str] | None = None
    """Those to fold in."""
    ranked: list[str] | None = None
    """Those who get a new list."""
    read: list[str] | None = None
    """Those whose histories are needed, but for their trustees."""


def plan(
    run: Run, model: ModelRecord, lists: Lists, ingest: Ingest, sides: dict[str, DataFrame]
) -> Plan | None:
    """None if the published model and lists are right as they are."""
    trained, listed = (run.registry.get(Ingest, own.ingest) for own in (model, lists))
    if len({_meaning(own) for own in (trained, listed, ingest)}) > 1:
        return Plan()
    earlier = [trained] if trained.id == listed.id else [trained, listed]
    since = [changes(run.warehouse, own, ingest) for own in earlier]
    changed = [ids for c in since for ids in (c.interactions, c.trust, c.profiles) if ids]
    earlier_items = run.entity_tables(listed)[0] if since[-1].items else None
    limits = Limits(sides, run.entity_tables(ingest)[0], earlier_items)
    settings, target = run.config.recommend, lists.layout.keys[-1]
    keeps_lists, renewed = _compared(run, lists)
    found = [(ids, _CHANGED) for ids in changed]
    entries = stored_rows(run.warehouse, lists)
    if keeps_lists and (broken := limits.broken_by(entries, target, settings)):
        found.append((broken.select(lists.layout.keys[0]), _FORBIDDEN))
    if model.takes_some_users:
        found += _earlier_users(run, model, lists)
    users = _collected(found)

    def of(causes: int) -> list[str]:
        return [user for user, own in users.items() if own & causes]

    if len(users) > MOST_USERS:
        return Plan()
    if not (renewed or of(_CHANGED | _FORBIDDEN)):
        items = [ids for c in since for ids in (c.items, c.guests) if ids]
        if all(rows.isEmpty() for rows in (*items, *_broken_further(run, lists, limits))):
            return None
    # Once most users have changed since training, doing everything costs little more.
    most = run.counts(model)[trained.layout.keys[0]] // 2
    if not model.takes_some_users or len(of(_CHANGED | _UPDATED)) > most:
        return Plan()
    ranked = _CHANGED | _FORBIDDEN | _SHORT
    # Whoever has met a new item has changed since training.
    read = ranked | _ANY | (_UPDATED if model.figures.get("new_items") else 0)
    return Plan(of(_CHANGED), of(ranked) if keeps_lists else None, of(read))


def with_trustees(run: Run, ingest: Ingest, plan: Plan) -> list[str] | None:
    """Everyone whose history is needed, or None if they are too many to pick out."""
    assert plan.read is not None
    asking = run.users(plan.ranked or plan.changed or [])
    if (links := read_table(run.warehouse, ingest, "trust", asking)) is None:
        return plan.read
    found = {*plan.read, *_collected([(links.select(TRUSTEE), _ANY)])}
    return [*found] if len(found) <= MOST_USERS else None


def _meaning(ingest: Ingest) -> object:
    """If this differs, equal rows mean something else."""
    layout, window = ingest.layout, (ingest.settings or {}).get("window")
    return layout.names, layout.values, layout.goal, window, bool(ingest.trust)


def _compared(run: Run, lists: Lists) -> tuple[bool, bool]:
    """Whether the settings differ at most in what a filter forbids, and whether they differ."""
    before = rules.as_stored(validated(RecommendSettings, lists.settings))
    now = rules.as_stored(run.config.recommend)
    differing = {key for key in now if now[key] != before[key]}
    differing |= run.frames.keys() & rules.FILTERS
    harmless = {"publish", *(name for name in rules.FILTERS if now[name])}
    return differing <= harmless, bool(differing)


def _earlier_users(run: Run, model: ModelRecord, lists: Lists) -> Iterator[tuple[DataFrame, int]]:
    table, versions = run.warehouse.table("entities"), model.versions["entities"]
    of_users = F.col("space") == USER
    # So that there are rows to pack, even if only the items have changed.
    first = table.read_version(versions[0]).where(of_users & (F.col("likes") > 0))
    yield first.agg(F.min("id")).dropna(), _ANY
    if model.layers:
        yield layered(table, versions[1:], ENTITY).where(of_users).select("id"), _UPDATED
    if lists.layers and run.config.recommend.filtered:
        # What a rule has cut short in an update may be whole again.
        rows = layered(run.warehouse.table("lists"), lists.stack[1:], [USER])
        lengths = rows.groupBy(USER).agg(F.max("rank").alias("length"))
        yield lengths.where(F.col("length") < run.config.recommend.k).select(USER), _SHORT


def _broken_further(run: Run, lists: Lists, limits: Limits) -> Iterator[DataFrame]:
    for own in lists.further:
        listed = OTHER + lists.layout.keys[-1]
        item = listed if listed in own.columns else ITEM
        settings = validated(RecommendSettings, own.settings)
        if broken := limits.broken_by(stored_rows(run.warehouse, own), item, settings):
            yield broken


def _collected(found: Iterable[tuple[DataFrame, int]]) -> dict[str, int]:
    """Each id with all its causes, from one query. It stops past ``MOST_USERS``."""
    parts = [
        ids.toDF("id").selectExpr("string(id) AS id", f"{cause} AS cause") for ids, cause in found
    ]
    if not parts:
        return {}
    rows = reduce(lambda a, b: a.union(b), parts).groupBy("id").agg(F.expr("bit_or(cause)"))
    return {row[0]: row[1] for row in rows.coalesce(1).take(MOST_USERS + 1)}

"""The one way from inputs to checked tables, with or without a warehouse to store them in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input import values
from hashrec_spark.io.input.checks import Checked, Tally, check
from hashrec_spark.io.input.columns import Roles
from hashrec_spark.io.input.entities import check_entities
from hashrec_spark.io.input.events import choose_goal
from hashrec_spark.io.input.parse import Request, common_type
from hashrec_spark.io.input.plan import Frames, Plan, Preset, entity_request, hints, make_plan
from hashrec_spark.io.input.prepare import both_ways, prepare
from hashrec_spark.io.input.rejects import EmptyInput
from hashrec_spark.io.input.settings import ITEMS, PROFILES, Format, InputSettings
from hashrec_spark.io.input.sources import open_source
from hashrec_spark.layout import BASKET, EVENT, ITEM, TIME, USER, VALUE, Layout, key_columns
from hashrec_spark.progress import log

NO_INPUT = "There is nothing to ingest. Give --interactions, or --dataset and --path."


class Input(NamedTuple):
    """Valid rows in the columns of ``layout``, with repeats as they came."""

    interactions: DataFrame
    trust: DataFrame | None
    layout: Layout
    items: DataFrame | None = None
    profiles: DataFrame | None = None
    """These two have a unique id, ``item`` or ``user``, and then the user's own columns."""
    guests: DataFrame | None = None
    """``(item, basket, value[, time])`` for the goal rows that have a basket and no user."""

    @classmethod
    def of(cls, layout: Layout, table: Callable[[str], DataFrame | None]) -> Input:
        rows = table("interactions")
        assert rows is not None
        return cls(rows, table("trust"), layout, table(ITEMS), table(PROFILES), table("guests"))


def goal_rows(guests: DataFrame | None, layout: Layout) -> DataFrame | None:
    if guests is not None and layout.goal:
        guests = guests.where(F.col(EVENT).isin(*layout.goal))
    return None if guests is None else guests.drop(EVENT)


def read_input(
    spark: SparkSession,
    settings: InputSettings,
    frames: Frames | None = None,
    preset: Preset | None = None,
) -> Input:
    flow = Flow(spark, make_plan(spark, settings, frames, preset), settings)
    layout = flow.run()
    found = Input.of(layout, {kind: own.rows for kind, own in flow.tables.items()}.get)
    return found._replace(guests=goal_rows(found.guests, layout))


def read_entities(
    spark: SparkSession,
    location: str | DataFrame,
    role: str,
    settings: InputSettings | None = None,
    layout: Layout | None = None,
) -> DataFrame:
    """A table of ``item`` or of ``user``, with its ids spelled as those of ``layout`` are."""
    source = open_source(spark, location, role)
    request = entity_request(source, role, settings or InputSettings())
    return check_entities(_spelled(request, layout, [role])).rows


def read_ids(
    spark: SparkSession,
    location: str | DataFrame,
    names: Sequence[str],
    settings: InputSettings | None = None,
    keys: Sequence[str] | None = None,
    layout: Layout | None = None,
) -> DataFrame:
    """The id columns ``names`` of a side file or table, as text, called ``keys`` if given.

    ``settings`` lends its encoding, and the mapped column names that this input has too. No row
    may be rejected: one lost from a deny-list would let its item through.
    """
    settings = settings or InputSettings()
    given = Format(encoding=settings.encoding, quoted=settings.quoted, max_rejected=0)
    own = tuple(f"id_{i}" for i in range(len(names)))
    roles = Roles(tuple(names), hints=hints(settings))
    request = Request(open_source(spark, location), roles, given, own)
    known = dict(zip(layout.names, layout.keys, strict=True)) if layout else {}
    try:
        rows = check(_spelled(request, layout, [known.get(name, name) for name in names])).rows
    except EmptyInput:
        rows = spark.range(0).select(*(F.lit(None).alias(key) for key in own))
    return rows.select(*(F.col(key).cast("string") for key in own)).toDF(*(keys or names))


def _spelled(request: Request, layout: Layout | None, like: Sequence[str]) -> Request:
    """Read each id as the layout's key in ``like`` was read. ``item`` stands for its target."""
    if layout is None:
        return request
    rule = dict.fromkeys(layout.whole_ids, True) | dict.fromkeys(layout.decimal_ids, False)
    like = [layout.keys[-1] if key == ITEM else key for key in like]
    pairs = zip(request.keys, like, strict=True)
    return replace(request, whole={own: rule[key] for own, key in pairs if key in rule})


@dataclass
class Flow:
    """Reads the tables of a plan."""

    spark: SparkSession
    plan: Plan
    settings: InputSettings
    store: Callable[[str, DataFrame], None] | None = None
    """Writes a table of some kind, in place of what it was last given for that kind."""
    earlier: Sequence[Tally] = ()
    """The interactions that these are added to."""
    may_be_empty: bool = False
    tables: dict[str, Checked] = field(default_factory=dict)

    def run(self) -> Layout:
        plan = self.plan
        if not (plan.interactions or self.earlier):
            raise ConfigError(NO_INPUT)
        with thread_pool(self.spark) as pool:
            work = [pool.submit(self.read_trust), pool.submit(self._names)]
            self.read_interactions()
            tallies = [*self.earlier, *self._tallies("interactions")]
            layout = make_layout(self.settings, plan.values, tallies)
            for kind, request in ((ITEMS, plan.items), (PROFILES, plan.profiles)):
                if request:
                    work.append(pool.submit(self._entities, kind, request, layout, tallies[-1]))
            for future in work:
                future.result()
        # The links were read beside the interactions, before it was known how those spell users.
        for links in self._tallies("trust"):
            if USER in (layout.whole_ids if links.decimal_ids else layout.decimal_ids):
                self.read_trust(layout)
        return layout

    def _tallies(self, kind: str) -> list[Tally]:
        return [self.tables[kind].tally] if kind in self.tables else []

    def _keep(self, kind: str, checked: Checked) -> None:
        if self.store:
            self.store(kind, checked.rows)
        self.tables[kind] = checked

    def _copy(
        self, kind: str, request: Request, shape: Callable[[DataFrame], DataFrame] = lambda own: own
    ) -> Checked | None:
        """Check the rows on their way into the store."""
        store = self.store
        try:
            checked = check(request, (lambda rows: store(kind, shape(rows))) if store else None)
        except EmptyInput as empty:
            if not self.may_be_empty:
                raise
            log.warning("%s", empty)
            return None
        self.tables[kind] = replace(checked, rows=shape(checked.rows))
        return checked

    def read_interactions(self) -> None:
        if not (request := self.plan.interactions):
            return
        if self.earlier:
            request = _spelled(request, _id_layout(self.settings, self.earlier), request.keys)
        checked: Checked | None
        if self.plan.prepares(self.settings):
            checked = check(request)
            self._keep_prepared(checked)
        else:
            checked = self._copy("interactions", request)
        if checked and (guests := checked.guests) is not None and BASKET in guests.columns:
            columns = (c for c in (ITEM, BASKET, VALUE, TIME, EVENT) if c in guests.columns)
            rows = guests.where(F.isnotnull(BASKET)).select(*columns)
            self._keep("guests", Checked(rows, Tally(rows=checked.tally.guests)))

    def _keep_prepared(self, checked: Checked, attempts: int = 3) -> None:
        genres = check(self.plan.genres).rows if self.plan.genres else None
        try:
            rows = prepare(checked.rows, self.settings, genres)
            if not (count := rows.count()):
                raise DataError(
                    "No rows are left after input.genres, input.commonest and input.core."
                )
            self._keep("interactions", _with_rows(checked, rows, count))
        except Exception as error:
            # The rounds of the core are local checkpoints, which go with a lost executor.
            if attempts == 1 or "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND" not in str(error):
                raise
            self._keep_prepared(checked, attempts - 1)

    def read_trust(self, layout: Layout | None = None) -> None:
        if not self.plan.trust:
            return
        request = _spelled(self.plan.trust, layout, [USER, USER])
        if not self.plan.mutual:
            self._copy("trust", request)
        elif checked := self._copy("trust", request, both_ways):
            self.tables["trust"] = _with_rows(
                checked, both_ways(checked.rows), 2 * checked.tally.rows
            )

    def _entities(self, kind: str, request: Request, layout: Layout, like: Tally) -> None:
        roles = replace(request.roles, hints={**request.roles.hints, **like.roles})
        self._keep(
            kind, check_entities(_spelled(replace(request, roles=roles), layout, request.keys))
        )

    def _names(self) -> None:
        """``(column, id, name)``, where the column is a key."""
        if tables := [
            check(request).rows.select(F.lit(key), *(F.col(c).cast("string") for c in request.keys))
            for key, request in self.plan.names.items()
            if self.store
        ]:
            rows = reduce(lambda a, b: a.union(b), tables).toDF("column", "id", "name")
            rows = rows.groupBy("column", "id").agg(F.min("name").alias("name"))
            self._keep("names", Checked(rows, Tally(rows=0)))


def _with_rows(checked: Checked, rows: DataFrame, count: int) -> Checked:
    return replace(checked, rows=rows, tally=checked.tally.model_copy(update={"rows": count}))


def _id_layout(settings: InputSettings, tallies: Sequence[Tally]) -> Layout:
    keys = key_columns(len(settings.names))
    return Layout(
        names=settings.names,
        # A genre, which the interactions do not hold, is text.
        id_types=tuple(common_type([t.id_types.get(k, "string") for t in tallies]) for k in keys),
        whole_ids=tuple(key for key in keys if all(key in t.whole_ids for t in tallies)),
        decimal_ids=tuple(key for key in keys if any(key in t.decimal_ids for t in tallies)),
    )


def make_layout(
    settings: InputSettings, published: values.Meaning | None, tallies: Sequence[Tally]
) -> Layout:
    if settings.values != "auto":
        meaning, why = settings.values, "input.values says so"
    elif published:
        meaning, why = published, "the data set is published so"
    else:
        meaning, why = values.meaning(values.combine(tally.figures for tally in tallies))
        why += "; input.values overrides this"
    log.info("Values are read as %ss: %s", meaning, why)
    events = tuple(sorted({event for tally in tallies for event in tally.events}))
    found = {"values": meaning, "events": events, "goal": choose_goal(events, settings.goal)}
    return _id_layout(settings, tallies).model_copy(update=found)

"""Some users' recent events beside their published lists, with titles and reasons."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from hashrec_spark.api import scoring
from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, StoreError
from hashrec_spark.layout import EVENT, ITEM, TIME, USER, VALUE
from hashrec_spark.lists.lists import BECAUSE, REASON
from hashrec_spark.locations import quote
from hashrec_spark.warehouse.batches import read_table
from hashrec_spark.warehouse.lists import ranked_rows
from hashrec_spark.warehouse.records import Lists
from hashrec_spark.warehouse.snapshots import Ingest

_EVENTS, _ENTRIES = 10, 20
_TITLES = ("title", "name", "product_name", "item_name", "description")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Sample(NamedTuple):
    """Each table starts with its header, and has no column that is blank in every row."""

    user: str
    events: int
    history: list[tuple[str, ...]]
    entries: list[tuple[str, ...]]


def published(run: Run) -> Lists:
    if (lists := run.registry.current_lists) is None:
        raise StoreError("Nothing is published yet. Start with `hashrec run`.")
    return lists


def some_users(run: Run, count: int) -> list[str]:
    """The same ones from night to night, so that their lists can be compared."""
    rows = ranked_rows(run.warehouse, published(run))
    users = rows.where("rank = 1 AND origin != 'popular'").select(USER)
    return [row[0] for row in users.orderBy(F.xxhash64(USER)).take(count)]


def samples(run: Run, users: Sequence[str]) -> list[Sample]:
    """For those of ``users`` who have events or a list."""
    lists = published(run)
    ingest = run.registry.get(Ingest, lists.ingest)
    if len(ingest.layout.keys) > 2:
        raise ConfigError("This shows a user's history and list, and a tensor model has neither.")
    rows = ranked_rows(run.warehouse, lists)
    listed = rows.where(F.col(USER).isin(*users) & (F.col("rank") <= _ENTRIES)).collect()
    events = _latest(read_table(run.warehouse, ingest, "interactions"), users)
    why = _reasons(run, lists, listed) if listed else {}
    items = {row[ITEM] for row in (*listed, *events)} | {item for _, item in why.values() if item}
    titles = _titles(run, lists, ingest, items) if items else {}
    label = ingest.layout.values if any(row[VALUE] != 1 for row in events) else ""

    found = []
    for user in users:
        own = [row for row in events if row[USER] == user]
        history: list[tuple[str, ...]] = [("when", EVENT, label, ITEM, "title")]
        for row in own:
            value = f"{row[VALUE]:g}" if label else ""
            history += [(_when(row[TIME]), row[EVENT], value, row[ITEM], titles.get(row[ITEM], ""))]
        entries = [("rank", ITEM, "title", REASON, BECAUSE)]
        for row in sorted((row for row in listed if row[USER] == user), key=lambda r: r["rank"]):
            reason, item = why.get((user, row[ITEM]), (row["origin"], None))
            because = titles.get(item, item) if item else ""
            entries += [(str(row["rank"]), row[ITEM], titles.get(row[ITEM], ""), reason, because)]
        if own or entries[1:]:
            found.append(Sample(user, own[0]["events"] if own else 0, _cut(history), _cut(entries)))
    return found


def _latest(rows: DataFrame | None, users: Sequence[str]) -> list[Row]:
    """Newest first; without times, the greatest values first."""
    assert rows is not None
    ids = [F.col(key).cast("string").alias(key) for key in (USER, ITEM)]
    time = F.col(TIME) if TIME in rows.columns else F.lit(None).cast("bigint")
    event = F.coalesce(EVENT, F.lit("")) if EVENT in rows.columns else F.lit("")
    own = rows.select(*ids, VALUE, time.alias(TIME), event.alias(EVENT))
    user = Window.partitionBy(USER)
    place = F.row_number().over(user.orderBy(F.desc(TIME), F.desc(VALUE), ITEM))
    own = own.where(F.col(USER).isin(*users))
    own = own.withColumns({"place": place, "events": F.count("*").over(user)})
    return sorted(own.where(F.col("place") <= _EVENTS).collect(), key=lambda row: row["place"])


def _reasons(
    run: Run, lists: Lists, listed: list[Row]
) -> dict[tuple[str, str], tuple[str, str | None]]:
    """Lists that were published without reasons are made again, for these users alone."""
    if not lists.settings.get("explain"):
        listed = scoring.explained(run, lists, sorted({row[USER] for row in listed})).collect()
    return {(row[USER], row[ITEM]): (row[REASON], row[BECAUSE]) for row in listed}


def _titles(run: Run, lists: Lists, ingest: Ingest, items: set[str]) -> dict[str, str]:
    if (table := read_table(run.warehouse, ingest, "items")) is not None:
        present = {name.lower().replace(" ", "_"): name for name in table.columns[1:]}
        wanted = (
            *_TITLES,
            *(n.lower().replace(" ", "_") for n in lists.settings.get("columns", ())),
        )
        if (column := next((present[n] for n in wanted if n in present), None)) is None:
            return {}
        table = table.select(ITEM, quote(column))
    elif ingest.names:
        names = run.warehouse.table("names").read_version(ingest.names)
        table = names.where(F.col("column") == ITEM).select("id", "name")
    else:
        return {}
    texts = table.toDF(ITEM, "title").selectExpr(f"string({ITEM}) AS {ITEM}", "string(title)")
    return {item: title for item, title in texts.where(F.col(ITEM).isin(items)).collect() if title}


def _when(milliseconds: int | None) -> str:
    if milliseconds is None:
        return ""
    return f"{_EPOCH + timedelta(milliseconds=milliseconds):%Y-%m-%d %H:%M}"


def _cut(table: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return list(zip(*columns, strict=True))

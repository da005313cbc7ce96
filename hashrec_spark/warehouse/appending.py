"""Continue an ingest: its settings, the files that it lacks, and what must not differ from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.config import validated
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input import files, ids
from hashrec_spark.io.input.delta import CannotFollow, Version
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.plan import INPUTS
from hashrec_spark.io.input.settings import RATING, TIMESTAMP, InputSettings
from hashrec_spark.io.input.sources import FileSource, Source, TableSource
from hashrec_spark.layout import EVENT, TIME
from hashrec_spark.progress import log
from hashrec_spark.warehouse.batches import read_batches
from hashrec_spark.warehouse.following import UNREADABLE, reason
from hashrec_spark.warehouse.snapshots import Batch, Ingest, total
from hashrec_spark.warehouse.warehouse import Warehouse
from hashrec_spark.warehouse.writer import Stamps, stamps_of

LOCATIONS = (*INPUTS, "dataset", "path")
_AFRESH = "or ingest everything without input.append."


def inherited(settings: InputSettings, base: Ingest, keeps_rows: bool) -> InputSettings:
    """The settings that were given, and for the rest those that ``base`` was read with."""
    *sources, target = base.layout.names
    own = InputSettings(**base.settings or {"sources": sources, "target": target})
    earlier = own.model_dump(exclude={*LOCATIONS, "append"}, exclude_defaults=True)
    if base.settings is None and base.layout.names == InputSettings().names:
        earlier = {}
    if keeps_rows and (base.settings is None or own.dataset):
        earlier["values"] = base.layout.values  # their figures would not tell it
    given = settings.model_dump(exclude_unset=True)
    taken = {key: value for key, value in earlier.items() if key not in given}
    if columns := {r: c for r, c in own.columns.items() if r not in settings.columns}:
        taken["columns"] = columns
    if taken:
        listed = ", ".join(f"{key} = {value!r}" for key, value in taken.items())
        log.info("Input settings taken from ingest %s: %s", base.id, listed)
    merged = {**taken, **given, "columns": columns | settings.columns}
    settings = validated(InputSettings, merged, "input")
    if keeps_rows and settings.names != base.layout.names:
        raise ConfigError(
            f"Cannot add {', '.join(settings.names)} to {', '.join(base.layout.names)}."
        )
    return settings


def like_earlier(request: Request, batches: Sequence[Batch]) -> Request:
    """Prefer the columns that the earlier rows came from, and guess no role that they lack."""
    roles, last = request.roles, batches[-1]
    lacking = [
        role
        for role in {TIMESTAMP, EVENT} - _optional_roles(last)
        if role in roles.all and role not in (*roles.ids, *roles.mapping)
    ]
    mapping = {**roles.mapping, **dict.fromkeys(lacking, "")}
    return replace(request, roles=replace(roles, mapping=mapping, hints=last.roles))


def unseen(source: Source, stamps: Stamps, batches: Sequence[Batch]) -> tuple[Source, Stamps]:
    """What the batches lack of a source, and its stamps."""
    taken = stamps_of(batches)
    if isinstance(source, TableSource) and source.delta:
        ((path, stamp),) = stamps.items()
        if taken.get(path, stamp) != stamp:
            return source.narrowed(_added_rows(source.delta, taken[path], source.where)), stamps
    new = _new_inputs(source, stamps, taken)
    return source.only(new), new


def _added_rows(table: Version, stamp: str, where: str) -> DataFrame:
    """A table that loses rows may be one that holds a day at a time, and those rows must stay."""
    try:
        added, removed = table.since(stamp)
        if removed is not None and not removed.isEmpty():
            raise CannotFollow("rows have been deleted or updated")
    except UNREADABLE as error:
        raise DataError(
            f"{where} has changed since it was ingested, and cannot be appended because "
            f"{reason(error)}. Without input.append the table is followed as it is."
        ) from None
    return added


def _new_inputs(source: Source, stamps: Stamps, taken: Stamps) -> Stamps:
    """A file is known by its content, so it may move."""
    gone = {path: stamp for path, stamp in taken.items() if _has_gone(source, path, stamps)}
    known = {(stamp, _name(path)) for path, stamp in taken.items()}
    new = {}
    for path, stamp in stamps.items():
        if (stamp, _name(path)) in known:
            gone = {p: s for p, s in gone.items() if (s, _name(p)) != (stamp, _name(path))}
        elif renamed := [p for p in taken if taken[p] == stamp and (p in gone or _is_deleted(p))]:
            gone.pop(renamed[0], None)
        else:
            new[path] = stamp
    if changed := sorted({*taken} & {*new}):
        raise DataError(
            f"{changed[0]} has changed since it was ingested, so appending it could count rows "
            f"twice. Put new rows under a new name, {_AFRESH}"
        )
    if gone and new:
        raise DataError(
            f"{min(gone)} was ingested and has gone. If it was renamed or compacted, its rows are "
            f"in {min(new)} or beside it, and would count twice. Name only the files with new "
            f"rows, {_AFRESH}"
        )
    return new


def replaces(source: Source, stamps: Stamps, batches: Sequence[Batch]) -> bool:
    """Whether these are all the earlier inputs again, of which some have changed or gone."""
    taken = stamps_of(batches)
    again = all(path in stamps or _has_gone(source, path, stamps) for path in taken)
    return again and any(stamps.get(path) != stamp for path, stamp in taken.items())


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_deleted(path: str) -> bool:
    return path.startswith("/") and not Path(path).exists()


def _has_gone(source: Source, path: str, stamps: Stamps) -> bool:
    """Whether the source's folder or glob would list this file, were it still there."""
    if path in stamps or not isinstance(source, FileSource) or not source.folder:
        return False
    folder, path = (
        re.sub(r"^\w+:(//[^/]*)?", "", own).rstrip("/") for own in (source.folder, path)
    )
    patterns = files.alternatives(folder if folder.startswith("/") else f"*/{folder}")
    inside = path.startswith(f"{folder}/")
    return inside or any(fnmatchcase(path, p + end) for p in patterns for end in ("", "/*"))


def settled(warehouse: Warehouse, base: Ingest) -> tuple[Batch, ...]:
    """The batches of interactions. Of those of version 0.2, find out if they hold a ``7.0``."""
    if base.settings is not None or not (doubted := base.layout.decimal_ids):
        return base.interactions
    rows = read_batches(warehouse.table("interactions"), base.interactions)
    found = rows.agg(*(F.bool_or(ids.is_decimal(F.col(key))) for key in doubted)).collect()[0]
    keys = [key for key, has_some in zip(doubted, found, strict=True) if has_some]
    return tuple(
        batch.model_copy(update={"decimal_ids": tuple(k for k in keys if k in batch.decimal_ids)})
        for batch in base.interactions
    )


def _optional_roles(batch: Batch) -> set[str]:
    found = {RATING: batch.figures, TIMESTAMP: TIME in batch.columns, EVENT: EVENT in batch.columns}
    return {role for role, present in found.items() if present}


def require_alike(warehouse: Warehouse, earlier: Sequence[Batch], new: Batch) -> None:
    """Refuse rows that would mean something else than those that they are added to."""
    earlier = [batch for batch in earlier if not batch.removes]
    had = {role for batch in earlier for role in _optional_roles(batch)}
    for role in sorted(had ^ _optional_roles(new)):
        which = "the earlier rows" if role in had else "the new rows"
        raise DataError(
            f"Only {which} have a column for the {role}. Make them alike with "
            f"input.columns.{role}, {_AFRESH}"
        )
    table = warehouse.table("interactions")
    for key in new.id_types:
        decimal = [batch for batch in (*earlier, new) if key in batch.decimal_ids]
        whole = [batch for batch in (*earlier, new) if key not in batch.decimal_ids]
        if decimal and whole:
            spelled = read_batches(table, decimal).where(ids.is_decimal(F.col(key)))
            others = read_batches(table, whole).select(F.col(key).cast("string").alias("plain"))
            for row in spelled.join(others, ids.plain(F.col(key)) == F.col("plain")).head(1):
                raise DataError(
                    f"Of the earlier rows and the new ones, some spell the {key} {row[key]} and "
                    f"some {row.plain}, which would make two of one. Spell them alike, {_AFRESH}"
                )


def require_whole_trust(previous: Ingest, trust: Sequence[Batch]) -> None:
    before, now = (total(own, "read") for own in (previous.trust, trust))
    if 2 * now < before:
        raise DataError(
            f"The trust input has changed, and has {now:,} rows where it had {before:,}. Put new "
            f"links under a new name, {_AFRESH}"
        )

"""Sort an input's rows into valid ones and rejects, in one pass where nothing is amiss."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.ingest import cells, spelling, values
from hashrec_spark.ingest.columns import Roles, means_count
from hashrec_spark.ingest.faults import FIRST_FATAL, FIRST_REJECTED, REASONS, Fault
from hashrec_spark.ingest.settings import Format
from hashrec_spark.ingest.sources import Part, Source, reading
from hashrec_spark.ingest.syntax import MAX_ID
from hashrec_spark.layout import TIME, TRUSTEE, TRUSTER, VALUE
from hashrec_spark.progress import log

Pass = Callable[[DataFrame, list[Column]], Mapping[str, Any]]
"""Goes once over rows with a ``fault`` column, and returns the given aggregates of all of them."""


@dataclass(frozen=True)
class Request:
    """What to read, and the ``keys`` that its id columns get."""

    source: Source
    roles: Roles
    format: Format
    keys: tuple[str, ...]

    def allowing(self, share: float) -> Request:
        """The same, with this share of rejects allowed."""
        return replace(self, format=self.format.model_copy(update={"max_rejected": share}))


@dataclass(frozen=True)
class Checked:
    rows: DataFrame
    rejects: DataFrame
    """``(file, text, reason)`` and the ids that could be read, as text."""
    id_types: tuple[str, ...]
    kept: int
    rejected: int
    self_links: int
    figures: values.Figures


def aggregate(rows: DataFrame, totals: list[Column]) -> Mapping[str, Any]:
    return rows.agg(*totals).collect()[0].asDict()


def valid(rows: DataFrame) -> DataFrame:
    return rows.where(F.col("fault").isNull()).drop("fault")


def check(request: Request, run: Pass = aggregate) -> Checked:
    """Read on what a file's first lines suggest, and again only if later ones prove it wrong.

    The first lines may suggest that ids are integers, and that no quoted field spans lines.
    """
    source, keys = request.source, request.keys
    join_lines, not_integers = False, set[str]()
    with reading(source.where):
        while True:
            parts = source.parts(request.roles, request.format, join_lines)
            if not parts:
                raise EmptyInput(f"{source.where} has no rows.")
            has_value = _has_value(parts, request.roles)
            rows, id_types = _parse_all(parts, request)
            guessed = [key for key in _integer_keys(parts, request) if key not in not_integers]
            narrowed = {key: cells.as_integer(F.col(key)) for key in guessed}
            narrowed |= {VALUE: F.when(F.isnull("fault"), F.col(VALUE))} if has_value else {}
            compact = rows.drop("file", "text").withColumns(narrowed)
            totals = run(compact, _totals(guessed, has_value))
            faults = {fault for fault in Fault if (totals["faults"] or 0) >> fault & 1}
            if Fault.UNCLOSED_QUOTE in faults and not join_lines:
                join_lines = True
                continue
            _refuse_faults(rows, faults, totals, request)
            if not (wrong := {key for key in guessed if totals[key]}):
                break
            not_integers |= wrong
    _log_columns(parts, request.roles)
    figures = {}
    if has_value and (role := request.roles.value):
        figures = {name: float(totals[name]) for name in values.FIGURES if totals["kept"]}
        named = any(means_count(part.header[part.positions[role]]) for part in parts)
        figures[values.NAMED_AS_COUNT] = float(named)
    counts = {name: totals[name] for name in ("kept", "rejected", "self_links")}
    return Checked(valid(compact), _rejects(rows, keys), id_types, figures=figures, **counts)


class EmptyInput(DataError):
    """An input has no rows at all, which for a side file or a quiet day is no failure."""


def _has_value(parts: Sequence[Part], roles: Roles) -> bool:
    found = {roles.value in part.positions: part.where for part in parts}
    if len(found) > 1:
        raise DataError(f"{found[True]} has a {roles.value} column and {found[False]} has none.")
    return True in found


def _integer_keys(parts: Sequence[Part], request: Request) -> list[str]:
    return [
        key
        for key, role in zip(request.keys, request.roles.ids, strict=True)
        if all(p.sample is not None and spelling.all_integers(p.first_cells(role)) for p in parts)
    ]


def _parse_all(parts: Sequence[Part], request: Request) -> tuple[DataFrame, tuple[str, ...]]:
    kinds = [dict(part.rows.dtypes) for part in parts]
    id_types = tuple(
        common_type([k[f"cell_{p.positions[role]}"] for p, k in zip(parts, kinds, strict=True)])
        for role in request.roles.ids
    )
    parsed = [_parse(part, request, id_types) for part in parts]
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parsed), id_types


def common_type(kinds: Sequence[str]) -> str:
    if len(set(kinds)) == 1:
        return kinds[0]
    return "bigint" if set(kinds) <= set(cells.INTEGERS) else "string"


def _parse(part: Part, request: Request, id_types: Sequence[str]) -> DataFrame:
    roles, given, kinds = request.roles, request.format, dict(part.rows.dtypes)

    def cell(role: str) -> tuple[Column, str, str]:
        i = part.positions[role]
        return F.col(f"cell_{i}"), kinds[f"cell_{i}"], f"{part.where}: {part.header[i] or role}"

    columns, texts = {}, []
    for key, role, id_type in zip(request.keys, roles.ids, id_types, strict=True):
        columns[key] = cells.to_id(*cell(role))
        if id_type not in cells.INTEGERS:
            columns[key] = columns[key].cast("string")
            texts.append(F.col(key))
    faults = [(reduce(or_, (F.col(key).isNull() for key in request.keys)), Fault.MISSING_ID)]
    faults += [
        ((F.octet_length(t) > MAX_ID) & (F.length(t) > MAX_ID), Fault.LONG_ID) for t in texts
    ]
    if roles.value and roles.value in part.positions:
        raw, kind, where = cell(roles.value)
        mark: str | None = given.decimal
        if kind == "string":
            mark = mark or spelling.decimal_mark(part.first_cells(roles.value))
            unclear = F.col(VALUE).isNull() & raw.rlike(spelling.EITHER)
            faults.append((unclear, Fault.AMBIGUOUS_NUMBER))
        columns[VALUE] = cells.to_number(raw, kind, mark, where)
        finite = F.abs(F.col(VALUE)) < float("inf")
        faults.append((F.col(VALUE).isNull() | ~finite, Fault.BAD_VALUE))
    elif roles.value:
        columns[VALUE] = F.lit(1.0)
    if roles.time and roles.time in part.positions:
        raw, kind, where = cell(roles.time)
        patterns = [given.time_format] if given.time_format else []
        if kind == "string" and not patterns:
            patterns = spelling.time_patterns(part.first_cells(roles.time), where)
        columns[TIME] = cells.to_time(raw, kind, patterns, where)
        faults.append((F.col(TIME).isNull() & cells.has_time(raw, kind), Fault.BAD_TIME))
    if request.keys == (TRUSTER, TRUSTEE):
        ends = [F.col(key).cast("string") if texts else F.col(key) for key in request.keys]
        faults.append((ends[0] == ends[1], Fault.SELF_LINK))
    fault = F.coalesce("fault", *(F.when(found, int(fault)) for found, fault in faults))
    return part.rows.withColumns(columns).select("file", "text", *columns, fault.alias("fault"))


def _totals(guessed: Sequence[str], has_value: bool) -> list[Column]:
    totals = {
        "kept": "count(1) - count(fault)",
        "rejected": f"count(if(fault >= {FIRST_REJECTED:d}, 1, NULL))",
        "self_links": f"count(if(fault = {Fault.SELF_LINK:d}, 1, NULL))",
        "faults": "bit_or(shiftleft(1, fault))",
        **{key: f"count(if(`{key}` IS NULL AND fault IS NULL, 1, NULL))" for key in guessed},
        **(values.FIGURES if has_value else {}),
    }
    return [F.expr(sql).alias(name) for name, sql in totals.items()]


def _refuse_faults(
    rows: DataFrame, faults: set[Fault], totals: Mapping[str, Any], request: Request
) -> None:
    if fatal := sorted(fault for fault in faults if fault >= FIRST_FATAL):
        first = rows.where(F.col("fault") == int(fatal[0])).limit(1)
        file, text = first.select("file", F.col("text").cast("binary")).collect()[0]
        raise fatal[0].error(unquote(file), text.decode(errors="backslashreplace"))
    rejected, where = totals["rejected"], request.source.where
    read = totals["kept"] + rejected + totals["self_links"]
    if not read:
        raise EmptyInput(f"{where} has no rows.")
    if rejected / read > request.format.max_rejected or rejected == read:
        shown = "".join(
            f"\n  {unquote(row.file).rpartition('/')[2]}: {row.reason}: {row.text[:200]!r}"
            for row in _rejects(rows, ()).limit(5).collect()
        )
        raise DataError(
            f"{where}: {rejected:,} of {read:,} rows cannot be used, and input.max_rejected "
            f"allows a share of {request.format.max_rejected:g}. For example:{shown}"
        )
    if rejected:
        log.warning("%s: %d of %d rows were rejected", where, rejected, read)


def _rejects(rows: DataFrame, keys: Sequence[str]) -> DataFrame:
    reasons = F.create_map(*(F.lit(x) for f, text in REASONS.items() for x in (int(f), text)))
    return rows.where(F.col("fault") >= int(FIRST_REJECTED)).select(
        "file",
        "text",
        reasons[F.col("fault")].alias("reason"),
        *(F.col(key).cast("string") for key in keys),
    )


def _log_columns(parts: Sequence[Part], roles: Roles) -> None:
    for part in parts if roles.value else ():
        names = [name or f"column {i + 1}" for i, name in enumerate(part.header)]
        used = ", ".join(f"{role} = {names[i]}" for role, i in part.positions.items())
        unused = [name for i, name in enumerate(names) if i not in part.positions.values()]
        log.info("%s: %s%s", part.where, used, f"; unused: {', '.join(unused)}" if unused else "")

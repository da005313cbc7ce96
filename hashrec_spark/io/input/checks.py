"""Sort an input's rows into valid ones and rejects, in one pass where nothing is amiss."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import cells, spelling, values
from hashrec_spark.io.input.columns import Roles, means_count
from hashrec_spark.io.input.faults import FIRST_FATAL, FIRST_REJECTED, REASONS, Fault
from hashrec_spark.io.input.parse import Request, parse
from hashrec_spark.io.input.sources import Part, reading
from hashrec_spark.layout import VALUE
from hashrec_spark.progress import log

Pass = Callable[[DataFrame, list[Column]], Mapping[str, Any]]
"""Goes once over rows with a ``fault`` column, and returns the given aggregates of all of them."""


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
            rows, id_types = parse(parts, request)
            guessed = [key for key in _integer_keys(parts, request) if key not in not_integers]
            narrowed = {key: cells.as_integer(F.col(key)) for key in guessed}
            narrowed |= {VALUE: F.when(F.isnull("fault"), F.col(VALUE))} if has_value else {}
            compact = rows.drop("file", "text")
            compact = compact.withColumns(narrowed) if narrowed else compact  # Connect wants one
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
        first = rows.where(F.col("fault") == int(fatal[0])).orderBy("file", "text").limit(1)
        file, text = first.select("file", F.col("text").cast("binary")).collect()[0]
        raise fatal[0].error(unquote(file), text.decode(errors="backslashreplace"))
    rejected, where = totals["rejected"], request.source.where
    read = totals["kept"] + rejected + totals["self_links"]
    if not read:
        raise EmptyInput(f"{where} has no rows.")
    if rejected / read > request.format.max_rejected or rejected == read:
        shown = "".join(
            f"\n  {unquote(row.file).rpartition('/')[2]}: {row.reason}: {row.text[:200]!r}"
            for row in _rejects(rows, ()).orderBy("file", "text").limit(5).collect()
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
    for part in (part for part in parts if part.sample):
        for role in (r for r in roles.ids if spelling.all_end_in_point_zero(part.first_cells(r))):
            log.warning("%s: %s ids are written like 7.0, which is not the id 7", part.where, role)
    for part in parts if roles.value else ():
        names = [name or f"column {i + 1}" for i, name in enumerate(part.header)]
        used = ", ".join(f"{role} = {names[i]}" for role, i in part.positions.items())
        unused = [name for i, name in enumerate(names) if i not in part.positions.values()]
        log.info("%s: %s%s", part.where, used, f"; unused: {', '.join(unused)}" if unused else "")

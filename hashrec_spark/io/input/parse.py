"""From cells to the columns of ``layout``, with the fault of each row that has one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.io.input import cells, spelling
from hashrec_spark.io.input.columns import Roles
from hashrec_spark.io.input.faults import Fault
from hashrec_spark.io.input.settings import Format
from hashrec_spark.io.input.sources import Part, Source
from hashrec_spark.io.input.syntax import MAX_ID
from hashrec_spark.layout import TIME, TRUSTEE, TRUSTER, VALUE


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


def parse(parts: Sequence[Part], request: Request) -> tuple[DataFrame, tuple[str, ...]]:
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
    if part.sample is not None:
        # Always true, but Spark moves no filter past it. Spark 4.0 would otherwise copy the whole
        # parser into a filter on the fault, once for each mention of a cell.
        fault = F.when(F.spark_partition_id() >= 0, fault)
    return part.rows.withColumns(columns).select("file", "text", *columns, fault.alias("fault"))

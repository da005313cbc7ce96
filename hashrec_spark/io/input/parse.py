"""From cells to the columns of ``layout``, with the fault of each row that has one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import cells, events, ids, spelling
from hashrec_spark.io.input.columns import OTHER, Roles, means_count
from hashrec_spark.io.input.faults import MAX_ID, Fault
from hashrec_spark.io.input.settings import Format
from hashrec_spark.io.input.sources import Part, Source
from hashrec_spark.io.input.values import MAX_VALUE
from hashrec_spark.layout import BASKET, EVENT, TIME, TRUSTEE, TRUSTER, USER, VALUE

ATTRIBUTES = "attributes"
"""A struct of the columns that play no role, where those are kept."""
EARLY = "early"
"""Whether a time is a number too small to be a date, as a position is."""
POSITIONS = "positions"
"""The guess that most times are such."""
_FIRST_DATE = 1e8


@dataclass(frozen=True)
class Request:
    """What to read, and the ``keys`` that its id columns get."""

    source: Source
    roles: Roles
    format: Format
    keys: tuple[str, ...]
    whole: Mapping[str, bool] = field(default_factory=dict)
    """Whether ``7.0`` means ``7``, for the keys where other rows have settled that."""
    has_guests: bool = False
    """Whether a row without a user is a guest's, and no reject."""
    dated: bool = False
    """Whether a time that is no date is a fault."""
    partial: bool = False
    """Whether these are a few rows of a table, of which none need be valid."""

    def allowing(self, share: float) -> Request:
        """The same, with this share of rejects allowed."""
        return replace(self, format=self.format.model_copy(update={"max_rejected": share}))


def common_type(kinds: Sequence[str]) -> str:
    if len(set(kinds)) == 1:
        return kinds[0]
    return "bigint" if set(kinds) <= set(cells.INTEGERS) else "string"


def parse(
    parts: Sequence[Part], request: Request, integers: Collection[str]
) -> tuple[DataFrame, list[str]]:
    """``file``, ``text``, the layout's columns, a ``fault``, and the ``column`` that it is in. And
    what was taken for granted in reading them, such as the order of day and month.

    The keys in ``integers`` are taken to hold only those, which the caller must check.
    """
    as_text = {
        key
        for key, role in zip(request.keys, request.roles.ids, strict=True)
        if any(part.kind(role) not in cells.INTEGERS for part in parts)
    }
    parsers = [_Parser(part, request) for part in parts]
    parsed = [parser.rows(as_text, integers) for parser in parsers]
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parsed)
    return rows, sorted({guess for parser in parsers for guess in parser.guesses})


class _Parser:
    def __init__(self, part: Part, request: Request) -> None:
        self.part, self.request = part, request
        self.columns: dict[str, Column] = {}
        self.faults: list[tuple[Column, Fault, str]] = []
        """Each fault's condition and role. A row has the first that applies."""
        self.early = F.lit(False)
        self.guesses: list[str] = []

    def rows(self, as_text: Collection[str], integers: Collection[str]) -> DataFrame:
        part, keys, roles = self.part, self.request.keys, self.request.roles
        for key, role in zip(keys, roles.ids, strict=True):
            self._id(key, role, key in as_text, key in integers)
        if roles.value:
            self.columns[VALUE] = self._value(roles.value)
        if roles.time and roles.time in part.positions:
            self._time(roles.time)
        if EVENT in roles.extras and EVENT in part.positions:
            event = F.lower(F.trim(self._as_id(EVENT).cast("string")))
            self.columns[EVENT] = F.coalesce(F.substring(event, 1, 100), F.lit(events.UNKNOWN))
        if BASKET in roles.extras and BASKET in part.positions:
            # Some shops number each customer's orders from 1.
            user, own = (ids.plain(self._as_id(r).cast("string")) for r in (roles.ids[0], BASKET))
            self.columns[BASKET] = F.when(own.isNotNull(), F.xxhash64(user, own))
        if others := [role for role in part.positions if role.startswith(OTHER)]:
            self.columns[ATTRIBUTES] = self._attributes(others)
        if keys == (TRUSTER, TRUSTEE):
            ends = [F.col(key).cast("string") if as_text else F.col(key) for key in keys]
            self.faults.append((ends[0] == ends[1], Fault.SELF_LINK, TRUSTEE))

        self.faults.sort(key=lambda entry: entry[1] == Fault.GUEST)
        fault = F.coalesce("fault", *(F.when(found, int(f)) for found, f, _ in self.faults))
        column = F.coalesce(*(F.when(found, part.name(role)) for found, _, role in self.faults))
        if part.sample is not None:
            # Always true, but Spark moves no filter past it. Spark 4.0 would otherwise copy the
            # whole parser into a filter on the fault, once for each mention of a cell.
            fault = F.when(F.spark_partition_id() >= 0, fault)
        found = fault.alias("fault"), F.when(F.isnull("fault"), column).alias("column")
        rows = part.rows.withColumns(self.columns)
        return rows.select("file", "text", *self.columns, *found, self.early.alias(EARLY))

    def _cell(self, role: str) -> tuple[str, str, str]:
        """The name of its column, its type, and what a message calls it."""
        part = self.part
        return f"cell_{part.positions[role]}", part.kind(role), f"{part.where}: {part.name(role)}"

    def _as_id(self, role: str) -> Column:
        cell, kind, where = self._cell(role)
        found, request = ids.to_id(F.col(cell), kind, where), self.request
        if kind == "string" and (role, USER) == (request.roles.ids[0], request.keys[0]):
            return F.when(F.col(cell).between("0", "A") | cells.is_filled(cell, kind), found)
        return found

    def _id(self, key: str, role: str, as_text: bool, integer: bool) -> None:
        (cell, kind, _), found, own = self._cell(role), self._as_id(role), F.col(key)
        guest = self.request.has_guests and key == USER
        self.faults.append((own.isNull(), Fault.GUEST if guest else Fault.MISSING_ID, role))
        if as_text:
            found = found.cast("string")
            found = ids.plain(found) if self.request.whole.get(key, integer) else found
        if as_text and not (integer and kind == "string"):
            # Counting bytes is free, and counting characters is not.
            too_long = (F.octet_length(own) > MAX_ID) & (F.length(own) > MAX_ID)
            self.faults.append((too_long, Fault.LONG_ID, role))
            self.faults.append((ids.is_rounded(F.col(cell), kind), Fault.ROUNDED_ID, role))
        self.columns[key] = found

    def _value(self, role: str) -> Column:
        if role not in self.part.positions:
            return F.lit(1.0)
        (cell, kind, where), own = self._cell(role), F.col(VALUE)
        mark: str | None = self.request.format.decimal
        if kind == "string":
            mark = mark or spelling.decimal_mark(self.part.first_cells(role))
            self.guesses.append(f"decimal mark {mark}")
            unclear = own.isNull() & F.col(cell).rlike(spelling.EITHER)
            self.faults.append((unclear, Fault.AMBIGUOUS_NUMBER, role))
        self.faults.append((own.isNull() | ~(F.abs(own) <= MAX_VALUE), Fault.BAD_VALUE, role))
        number = cells.to_number(cell, kind, mark, where)
        if EVENT in self.part.positions and means_count(self.part.name(role)):
            return F.when(cells.is_filled(cell, kind), number).otherwise(1.0)  # a view has none
        return number

    def _time(self, role: str) -> None:
        cell, kind, where = self._cell(role)
        patterns = [given] if (given := self.request.format.time_format) else []
        if kind == "string" and not patterns:
            patterns = spelling.time_patterns(self.part.first_cells(role), where)
        self.guesses += patterns
        if kind in ("string", "date", "timestamp_ntz"):
            zone = self.part.rows.sparkSession.conf.get("spark.sql.session.timeZone")
            self.guesses.append(f"time zone {zone}")
        time = cells.to_time(cell, kind, patterns, where)
        bad = F.col(TIME).isNull() & cells.is_filled(cell, kind)
        if kind not in cells.TIMES:
            number = cells.bare_number(cell, kind, where)
            self.early = (F.abs(F.col(TIME)) < 1000 * _FIRST_DATE) & number.isNotNull()
            if self.request.dated:  # among dates, 0 is a usual way to say that there is none
                known = ~number.eqNullSafe(0)
                time, bad = F.when(known, time), known & (bad | self.early)
        self.columns[TIME] = time
        self.faults.append((bad, Fault.BAD_TIME, role))

    def _attributes(self, roles: Sequence[str]) -> Column:
        names = [self.part.name(role) for role in roles]
        folded = [name.lower() for name in (*self.request.keys, *names)]
        if twice := next((name for name in names if folded.count(name.lower()) > 1), None):
            raise DataError(
                f"{self.part.where} would have two columns called {twice!r}, counting its id as "
                f"{self.request.keys[0]!r}. Rename one."
            )
        return F.struct(*(F.col(self._cell(r)[0]).alias(self.part.name(r)) for r in roles))

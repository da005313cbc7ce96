"""Sort an input's rows into valid ones and rejects, in one pass where nothing is amiss."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Thread
from typing import Any

from pydantic import Field
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.io.input import cells, guesses, ids, values
from hashrec_spark.io.input.columns import OTHER, means_count
from hashrec_spark.io.input.events import MAX_EVENTS
from hashrec_spark.io.input.faults import FIRST_REJECTED, Fault
from hashrec_spark.io.input.parse import EARLY, POSITIONS, Request, common_type, parse
from hashrec_spark.io.input.rejects import EmptyInput, refuse_fatal, rejects_of, report
from hashrec_spark.io.input.sources import Part, reading
from hashrec_spark.layout import EVENT, TIME, VALUE
from hashrec_spark.progress import log
from hashrec_spark.settings import Settings

Store = Callable[[DataFrame], None]
"""Writes valid rows, in place of any that it was given before."""
_REPORT_SECONDS = 30


class Tally(Settings):
    """What one reading of an input found."""

    rows: int
    """How many it gave, before repeats are merged."""
    read: int = 0
    """How many the input had. A mutual link is held twice, and preparation adds or drops rows."""
    rejected: int = 0
    self_links: int = 0
    guests: int = 0
    figures: dict[str, float] = Field(default_factory=dict)
    """What tells ratings from counts. Empty where the input had no value column."""
    events: tuple[str, ...] = ()
    roles: dict[str, str] = Field(default_factory=dict)
    """The name of the column that played each role."""
    id_types: dict[str, str] = Field(default_factory=dict)
    whole_ids: tuple[str, ...] = ()
    decimal_ids: tuple[str, ...] = ()
    """These three are as in ``Layout``, by key."""
    guesses: tuple[str, ...] | None = None
    """What else the rows' meaning rests on. None unless they are read as their whole input is."""


@dataclass(frozen=True)
class Checked:
    rows: DataFrame
    tally: Tally
    parts: Sequence[Part] = ()
    rejects: DataFrame | None = None
    """``(file, text, reason)`` and the ids that could be read, as text."""
    guests: DataFrame | None = None


def check(request: Request, store: Store | None = None) -> Checked:
    """Read on what an input's first rows suggest, and again only if later ones prove it wrong."""
    with reading(request.source.where):
        attempt: _Attempt = _Attempt(request)
        while (again := attempt.run(store)) is not None:
            attempt = again
        return attempt.result()


@dataclass
class _Attempt:
    """One pass over an input, and what it takes for granted."""

    request: Request
    join_lines: bool = False
    """Whether quoted fields span lines."""
    not_integers: frozenset[str] = frozenset()

    def run(self, store: Store | None) -> _Attempt | None:
        """Return the attempt to make instead, if this one's assumptions failed."""
        request, roles = self.request, self.request.roles
        self.parts = guesses.vetted(
            request.source.parts(roles, request.format, self.join_lines), roles
        )
        if not self.parts:
            raise EmptyInput(f"{request.source.where} has no rows.")
        self.role_of = dict(zip(request.keys, roles.ids, strict=True))
        self.integers = [key for key in request.keys if self._seems_integer(key)]
        self.whole = {k for k in request.keys if request.whole.get(k, k in self.integers)}
        self.rows, self.guesses = parse(self.parts, request, self.integers)
        self.texts = [k for k, kind in self.rows.dtypes if k in request.keys and kind == "string"]
        narrowed = {key: ids.as_integer(key) for key in self.integers}
        narrowed |= {c: F.when(F.isnull("fault"), F.col(c)) for c in self._has(VALUE, EVENT)}
        compact = self.rows.drop("file", "text", "column")
        compact = compact.withColumns(narrowed) if narrowed else compact  # Connect wants one
        self.valid = _valid(compact)
        self.totals = self._count(compact, store)
        self.events: list[str] = json.loads(self.totals.get(EVENT) or "[]")
        return self._instead()

    def _count(self, rows: DataFrame, store: Store | None) -> Mapping[str, Any]:
        """Store the valid rows, and total them all."""
        totals = self._totals()

        def scanned() -> dict[str, Any]:
            return rows.agg(*totals).collect()[0].asDict()

        if not store:
            return scanned()
        if not all(part.columnar for part in self.parts):
            store(_valid(rows.observe(seen := Observation(), *totals)))
            return _reported(seen) or scanned()
        # An observation is not compiled with its scan, and costs twice what another scan does.
        with thread_pool(rows.sparkSession, 1) as pool:
            found = pool.submit(scanned)
            store(self.valid)
            return found.result()

    def _has(self, *columns: str) -> list[str]:
        return [column for column in columns if column in self.rows.columns]

    def _seems_integer(self, key: str) -> bool:
        def seems(part: Part, role: str) -> bool:
            if part.sample is not None:
                return ids.all_integers(part.first_cells(role))
            return part.kind(role) in cells.FLOATS or _has_decimals(part.kind(role))

        return key not in self.not_integers and all(seems(p, self.role_of[key]) for p in self.parts)

    def _totals(self) -> list[Column]:
        """Mostly in SQL, since each call on a Column is a round trip to the JVM."""
        counted = {
            "kept": "fault IS NULL",
            "rejected": f"fault >= {FIRST_REJECTED:d}",
            "self_links": f"fault = {Fault.SELF_LINK:d}",
            "guests": f"fault = {Fault.GUEST:d}",
            EARLY: f"fault IS NULL AND {EARLY}",
        }
        for n, key in enumerate(self.texts):
            decimal = f"contains(`{key}`, '.0') AND `{key}` RLIKE r'{ids.DECIMAL}'"
            odd = f"`{key}` IS NULL" if key in self.integers else decimal
            counted[f"odd_{n}"] = f"fault IS NULL AND {odd}"
        totals = {name: f"count(if({sql}, 1, NULL))" for name, sql in counted.items()}
        totals["faults"] = "bit_or(shiftleft(1, fault))"
        totals |= values.FIGURES if self.request.roles.value in self.parts[0].positions else {}
        totals |= dict.fromkeys(self._has(TIME), f"count({TIME})")
        # As JSON, since Spark 4.0 hands an observed array over as an object of the JVM.
        totals |= dict.fromkeys(self._has(EVENT), f"to_json(collect_set({EVENT}))")
        return [F.expr(f"{sql} AS `{name}`") for name, sql in totals.items()]

    def _instead(self) -> _Attempt | None:
        request, totals = self.request, self.totals
        self.faults = faults = {fault for fault in Fault if (totals["faults"] or 0) >> fault & 1}
        if Fault.UNCLOSED_QUOTE in faults and not self.join_lines:
            return replace(self, join_lines=True)
        refuse_fatal(self.rows, faults)
        odd = {key for n, key in enumerate(self.texts) if totals[f"odd_{n}"]}
        self.decimals = sorted(odd - set(self.integers))
        whole = {k: True for k in self.decimals if k not in request.whole and self._all_whole(k)}
        dated = request.dated or 0 < 2 * totals.get(EARLY, 0) < totals.get(TIME, 0)
        again = replace(
            self,
            request=replace(request, whole={**request.whole, **whole}, dated=dated),
            not_integers=self.not_integers | (odd & set(self.integers)),
        )
        if len(self.events) > MAX_EVENTS:
            if EVENT in request.roles.mapping:
                guesses.require_few_events(set(self.events), self.parts[0])
            name = self.parts[0].name(EVENT)
            log.warning("%s is not the event, as it has over %d different values", name, MAX_EVENTS)
            roles = replace(request.roles, mapping={**request.roles.mapping, EVENT: ""})
            return replace(again, request=replace(again.request, roles=roles))
        same = (again.not_integers, dated) == (self.not_integers, request.dated)
        return None if same and not whole else again

    def _all_whole(self, key: str) -> bool:
        return self.valid.where(~F.col(key).rlike(ids.WHOLE)).isEmpty()

    def result(self) -> Checked:
        request, totals, roles, first = self.request, self.totals, self.request.roles, self.parts[0]
        counts = {name: totals[name] for name in ("rejected", "self_links", "guests")}
        figures, id_types = {}, {}
        if roles.value and roles.value in first.positions:
            figures = {name: float(totals[name]) for name in values.FIGURES if totals["kept"]}
            named = any(means_count(part.name(roles.value)) for part in self.parts)
            figures[values.NAMED_AS_COUNT] = float(named)
        for key, role in self.role_of.items():
            kind = common_type([part.kind(role) for part in self.parts])
            id_types[key] = "bigint" if key in self.integers and kind != "string" else kind
        integers = {*request.keys} - {*self.texts} | {*self.integers}
        tally = Tally(
            rows=totals["kept"],
            read=totals["kept"] + sum(counts.values()),
            figures=figures,
            events=tuple(sorted(self.events)),
            roles={r: first.header[i] for r, i in first.positions.items() if OTHER not in r},
            id_types=id_types,
            whole_ids=tuple(sorted(integers | self.whole)),
            decimal_ids=tuple(self.decimals),
            guesses=(*self.guesses, *[POSITIONS] * bool(totals[EARLY])),
            **counts,
        )
        rejects = rejects_of(self.rows, request.keys) if tally.rejected else None
        if not request.partial:
            report(rejects, self.faults, tally, request)
        for part in self.parts if roles.value and not request.partial else ():
            guesses.log_columns(part, roles)
        guests = self.rows.where(F.col("fault") == int(Fault.GUEST)) if tally.guests else None
        return Checked(self.valid, tally, self.parts, rejects, guests)


def _reported(seen: Observation) -> dict[str, Any]:
    """Empty if the writer reports nothing, for which ``get`` itself would wait for ever."""
    found: dict[str, Any] = {}
    waiting = Thread(target=lambda: found.update(seen.get), daemon=True)
    waiting.start()
    waiting.join(_REPORT_SECONDS)
    return found


def _has_decimals(kind: str) -> bool:
    return kind.startswith("decimal") and not kind.endswith(",0)")


def _valid(rows: DataFrame) -> DataFrame:
    return rows.where(F.isnull("fault")).drop("fault", EARLY)

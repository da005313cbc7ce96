"""Tables of items and of users: one row an id, and a real type for each column of a text file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import cells, spelling
from hashrec_spark.io.input.checks import Checked, check
from hashrec_spark.io.input.columns import OTHER
from hashrec_spark.io.input.parse import ATTRIBUTES, Request
from hashrec_spark.io.input.sources import reading
from hashrec_spark.progress import log

_TRUE, _FALSE = ("true", "yes", "y"), ("false", "no", "n")
_FLAG_NAME = re.compile(
    r"(?i:(is|has|in|on|can|for|out)([ _-]|(?-i:[A-Z])|stock|sale).*"
    r"|.*(active|available|enabled|visible|published|discontinued|deleted|flag)|new|adult)"
)
_CURRENCY = r"^[$€£¥₹]\h*(?=[-\d])|(?<=\d)\h*[$€£¥₹]$"
_BRACKETED = r"""(?s)^\[\s*((["'].*["']|[-\d.,\s]*)\s*)?\]$"""
_NO_DATE = r"^[-+]?[\d]*[.,]?\d*$"


def check_entities(request: Request) -> Checked:
    """The rows are the id, then the other columns under their own names."""
    checked, (key,) = check(request), request.keys
    fields = checked.rows.schema[ATTRIBUTES].dataType if ATTRIBUTES in checked.rows.columns else ()
    names = [field.name for field in fields]  # type: ignore[union-attr]
    # The user's names may hold anything, so until the end each column goes by its place.
    rows = checked.rows.select(key, *([f"{ATTRIBUTES}.*"] if names else []))
    rows = rows.toDF(key, *(f"c{i}" for i in range(len(names))))
    samples: dict[str, list[str]] = {}
    for part in (part for part in checked.parts if part.sample is not None):
        for role in (role for role in part.positions if role.startswith(OTHER)):
            samples.setdefault(part.name(role), []).extend(part.first_cells(role))
    texts = [
        _Text(f"c{i}", name, samples[name], request)
        for i, name in enumerate(names)
        if name in samples and rows.dtypes[i + 1][1] == "string"
    ]
    with reading(request.source.where):
        rows = rows.select("*", *(text.bare for text in texts))
        totals = rows.agg(F.count_distinct(key), *(text.totals for text in texts)).collect()[0]
        typed = {t.cell: t.typed(own.asDict()) for t, own in zip(texts, totals[1:], strict=True)}
        rows = rows.select(
            *(typed.get(c, F.col(c)).alias(c) for c in rows.columns[: len(names) + 1])
        )
        if totals[0] < checked.tally.rows:
            rows = _once_each(rows, names, request.source.where)
    tally = checked.tally.model_copy(update={"rows": totals[0]})
    rows = rows.toDF(key, *names)
    described = ", ".join(f"{name} ({kind})" for name, kind in rows.dtypes[1:])
    log.info("%s: %s = %s; %s", request.source.where, key, *tally.roles.values(), described)
    return replace(checked, rows=rows, tally=tally)


def _once_each(rows: DataFrame, names: list[str], where: str) -> DataFrame:
    """Equal rows count once. Which of two different ones holds cannot be guessed."""
    key, *others = rows.columns
    versions = (F.size(F.collect_set(F.to_json(F.struct(c)))).alias(c) for c in others)
    if others:
        counted = rows.groupBy(key).agg(*versions)
        for row in counted.where(F.greatest(F.lit(1), *others) > 1).orderBy(key).head(1):
            differing = ", ".join(name for name, n in zip(names, row[1:], strict=True) if n > 1)
            raise DataError(
                f"{where} has several rows for the {key} {row[0]!r}, which differ in {differing}. "
                f"Keep one row for each {key}, and write several values as a|b."
            )
    return rows.dropDuplicates([key])


class _Text:
    """A column of text, which gets the first type that all of its filled cells have."""

    def __init__(self, cell: str, name: str, sample: list[str], request: Request) -> None:
        self.cell, self.name, self.where = cell, name, request.source.where
        text, bare = F.col(cell), f"{cell}_bare"
        self.bare = F.regexp_replace(text, _CURRENCY, "").alias(bare)
        numbers = [cell.strip("$€£¥₹ \u00a0") for cell in sample]
        mark = request.format.decimal or spelling.decimal_mark(numbers)
        # A code such as 007, or one too long for a number to hold, is text.
        code = text.rlike(r"^[-+]?(0\d|\d{19})|^(?i:true|false)$")
        integer = F.when(F.col(bare).rlike(r"^-?\d+$"), F.expr(f"try_cast({bare} AS bigint)"))
        flags = ("1", "1.0"), ("0", "0.0")
        true, false = flags if _FLAG_NAME.fullmatch(name) else ((), ())
        word = F.lower(text)
        self.readings = {
            "boolean": F.when(word.isin(*_TRUE, *true), True).when(
                word.isin(*_FALSE, *false), False
            ),
            "integer": F.when(~code, integer),
            "number": F.when(~code, cells.to_number(bare, "string", mark, name)),
            "list": F.when(text.rlike(_BRACKETED), F.from_json(text, "array<string>")),
        }
        if spelling.looks_like_time([cell for cell in sample if cell not in cells.MISSING]):
            self._read_times(sample)
        self.filled = cells.is_filled(cell, "string")

    def _read_times(self, sample: list[str]) -> None:
        try:
            patterns = spelling.time_patterns(sample, self.name)
        except DataError:
            log.warning("%s: %s stays text, as day or month could be first", self.where, self.name)
            return
        time = F.timestamp_millis(cells.to_time(self.cell, "string", patterns, self.name))
        time = F.when(~F.col(self.cell).rlike(_NO_DATE), time)
        self.readings["date"] = F.when(~F.col(self.cell).contains(":"), time.cast("date"))
        self.readings["time"] = time

    @property
    def totals(self) -> Column:
        text, number = F.col(self.cell), self.readings["number"]
        totals = {kind: F.count(F.when(self.filled, own)) for kind, own in self.readings.items()}
        totals |= {
            "filled": F.count(F.when(self.filled, 1)),
            "distinct": F.approx_count_distinct(text),
            "bars": F.count(F.when(text.contains("|"), 1)),
            "tight_bars": F.count(F.when(text.rlike(r"\S\|\S"), 1)),
            "no_number": F.min(F.when(self.filled & number.isNull(), text)),
        }
        return F.struct(*(total.alias(name) for name, total in totals.items()))

    def typed(self, totals: Mapping[str, int]) -> Column:
        filled, text = totals["filled"], F.col(self.cell)
        for kind, reading_of in self.readings.items():
            if filled and totals[kind] == filled:
                return F.when(self.filled, reading_of)
        text = F.when(~text.isin(*(word for word in cells.MISSING if word != "None")), text)
        # A title may hold a bar too, but titles seldom repeat, and few of them have one.
        repeats = 2 * totals["distinct"] <= filled
        if totals["bars"] and (repeats or 10 * totals["tight_bars"] >= filled):
            return F.array_remove(F.split(text, r"\s*\|\s*"), "")
        if filled and totals["number"] >= 0.5 * filled:
            found = totals["no_number"]
            log.warning("%s: %s is read as text, since it holds %r", self.where, self.name, found)
        return text

"""The records of text files as a DataFrame, and their cells by Spark's own CSV and JSON parsers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import IO

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from hashrec_spark.io.input import unpack
from hashrec_spark.io.input.faults import MAX_LINE, Fault
from hashrec_spark.io.input.files import File
from hashrec_spark.io.input.sniff import Dialect
from hashrec_spark.io.input.streams import in_tasks
from hashrec_spark.io.input.syntax import BLANKS, SPACED, STAND_IN, Syntax

_ALL_PARTITIONS = 1_000_000
_MOST_CUT = 8
"""Each cell is cut from the start of the line, which for many cells is slower than parsing."""
_BROKEN = "_corrupt_record"
_END = "\ue000"
"""Added to each record as one more field. Where it lands shows how many fields came before."""
_Split = tuple[DataFrame, list[Column], Column]
"""Rows, the expression for each cell, and that for the fault."""


def read_records(
    spark: SparkSession, files: Sequence[File], encoding: str, join: Syntax | None
) -> DataFrame:
    """``(file, text, fault)``, a row a line or, with ``join``, a row a record of several lines.

    Spark splits plain UTF-8 among its tasks. Anything else goes through Python, a file a task.
    """
    plain = [file for file in files if file.splits_in_spark(encoding) and not join]
    parts = []
    if plain:
        lines = spark.read.text([file.pattern for file in plain])
        # A regular expression sees bad bytes as U+FFFD. Real ones are taken out first.
        invalid = F.replace("value", F.lit("\ufffd"), F.lit(" ")).rlike("\ufffd")
        fault = F.when(invalid, int(Fault.ENCODING))
        parts.append(lines.select(F.col("_metadata.file_path"), "value", fault))
    if others := sorted(set(files) - set(plain), key=str):
        parts.append(in_tasks(spark, others, partial(_records, encoding, join)))
    # Counting bytes is free, and counting characters is not.
    too_long = (F.octet_length("text") > MAX_LINE) & (F.length("text") > MAX_LINE)
    rows = reduce(lambda a, b: a.union(b), parts).toDF("file", "text", "fault")
    return rows.select(
        "file",
        F.when(too_long, F.substring("text", 1, 200)).otherwise(F.col("text")).alias("text"),
        F.coalesce("fault", F.when(too_long, int(Fault.LONG_LINE))).alias("fault"),
    )


def _records(encoding: str, join: Syntax | None, file: File, stream: IO[bytes]) -> Iterator[str]:
    lines = unpack.read_lines(stream, file.path, file.member, encoding)
    return join.records(lines) if join else lines


def split_cells(records: DataFrame, dialect: Dialect, skipped: set[str]) -> DataFrame:
    """Add ``cell_i`` for each column that plays a role."""
    wanted = sorted({i for _, i in dialect.positions})
    if dialect.syntax is None:
        rows, cells, fault = _json(records, [dialect.header[i] for i in wanted])
    else:
        rows, cells, fault = _delimited(records, dialect, dialect.syntax, wanted)
        # Files that were joined end to end repeat their header, byte order mark and all.
        titles = sorted(mark + line for line in skipped for mark in ("", "\ufeff"))
        fault = F.when(F.col("text").isin(titles), int(Fault.NOT_A_ROW)).otherwise(fault)
    named = (cell.alias(f"cell_{i}") for i, cell in zip(wanted, cells, strict=True))
    rows = rows.select("file", "text", F.coalesce("fault", fault).alias("fault"), *named)
    # This merges no partitions. It keeps Spark from generating one method for splitting and
    # parsing, which would pass the 8,000 bytes that the JVM compiles, and run six times slower.
    return rows.coalesce(_ALL_PARTITIONS)


def _json(records: DataFrame, names: list[str]) -> _Split:
    text, fields = F.col("text"), F.col("fields")
    schema = StructType([StructField(name, StringType()) for name in (*names, _BROKEN)])
    parsed = F.from_json(text, schema, {"columnNameOfCorruptRecord": _BROKEN})
    fault = F.when(text.rlike(r"^\s*$"), int(Fault.NOT_A_ROW)).when(
        fields.getField(_BROKEN).isNotNull(), int(Fault.NOT_JSON)
    )
    return records.withColumn("fields", parsed), [fields.getField(name) for name in names], fault


def _delimited(records: DataFrame, dialect: Dialect, syntax: Syntax, wanted: list[int]) -> _Split:
    delimiter, width = syntax.delimiter, len(dialect.header)
    options = {
        "sep": delimiter.replace("\\", "\\\\"),
        "quote": "" if syntax.quoted is False else '"',
        "escape": '"',
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
    }
    # The parser is slow on a record that its schema does not fit, so that has the usual width.
    fields = [F.col(f"fields.f{i}") for i in range(max(width, dialect.usual_width) + 1)]
    schema = ", ".join(f"f{i} string" for i in range(len(fields)))
    line, is_cut = F.col("line"), F.isnull("fields")
    plain, cut = _cut(line, delimiter, width, wanted)
    parsed = F.from_csv(F.concat(line, F.lit(delimiter + _END)), schema, options)
    rows = records.withColumn("line", _tidied(F.col("text"), syntax))
    rows = rows.withColumn("fields", F.when(~plain, parsed))

    cells = [
        F.when(is_cut, own).when(fields[i] != _END, fields[i])
        for i, own in zip(wanted, cut, strict=True)
    ]
    if len(syntax.separator) > 1:
        cells = [F.replace(cell, F.lit(STAND_IN), F.lit(syntax.separator)) for cell in cells]
    text, every = F.col("text"), F.array(*fields)
    nothing = rf'(?:[{BLANKS}\x1a]|""|{syntax.pattern})'
    closed = fields[-1].eqNullSafe(_END) | (F.array_position(every, _END) > 0)
    extra = reduce(lambda a, b: a | b, (field != _END for field in fields[width:]))
    fault = (
        F.when(is_cut, None)
        .when(
            ~(fields[0] != _END).eqNullSafe(True) & text.rlike(rf"\A{nothing}*+\z"),
            int(Fault.NOT_A_ROW),
        )
        .when(~closed & F.array_join(every, "").endswith(_END), int(Fault.UNCLOSED_QUOTE))
        .when(extra | (~closed & ~text.rlike(rf"{nothing}\z")), int(Fault.EXTRA_FIELDS))
    )
    return rows, cells, fault


def _cut(
    line: Column, delimiter: str, width: int, wanted: list[int]
) -> tuple[Column, list[Column]]:
    """Whether a line needs no parser, and its cells if so. Cutting takes a third less time."""
    if len(wanted) > _MOST_CUT:
        return F.lit(False), [line] * len(wanted)

    def first(n: int) -> Column:
        return F.substring_index(line, delimiter, n)

    size = F.octet_length(line)
    plain = (line >= "!") & ~line.startswith(delimiter)
    for mark in sorted({'"', "\t"} - {delimiter}):
        plain &= ~line.contains(mark)
    plain &= (F.octet_length(first(width - 1)) < size) & (F.octet_length(first(width)) == size)
    starts = (line if i == width - 1 else first(i + 1) for i in wanted)
    return plain, [F.trim(F.substring_index(start, delimiter, -1)) for start in starts]


def _tidied(text: Column, syntax: Syntax) -> Column:
    """With one delimiter between fields, and no padding that the parser would take for text."""
    if syntax.separator == " ":
        text = F.trim(text)
        uneven = F.regexp_replace(F.btrim(text, F.lit(BLANKS)), SPACED, "$1 ")
        text = F.when(text.contains("  ") | text.contains("\t"), uneven).otherwise(text)
    elif len(syntax.separator) > 1:
        text = F.regexp_replace(text, syntax.pattern, STAND_IN)
    edge = re.escape(syntax.delimiter)
    unpadded = F.regexp_replace(text, rf"\u00a0++(?= *({edge}|\z))|(?<={edge}|\A) *\u00a0+", "")
    return F.when(F.col("text").contains("\u00a0"), unpadded).otherwise(text)

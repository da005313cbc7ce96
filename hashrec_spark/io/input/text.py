"""Text files as a DataFrame of cells."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from hashrec_spark.io.input import unpack
from hashrec_spark.io.input.faults import Fault
from hashrec_spark.io.input.files import File, whole
from hashrec_spark.io.input.sniff import Dialect
from hashrec_spark.io.input.syntax import BLANKS, MAX_LINE, QUOTED, Syntax

_BATCH = 50_000
_ALL_PARTITIONS = 1_000_000
_BROKEN = "_corrupt_record"
_Split = tuple[DataFrame, list[Column], Column]
"""Rows, the expression for each cell, and that for the fault."""


def read_records(
    spark: SparkSession, files: Sequence[File], encoding: str, syntax: Syntax | None, join: bool
) -> DataFrame:
    """``(file, text, fault)``, a row a line or, with ``join``, a row a record of several lines.

    Spark splits plain UTF-8 among its tasks. Anything else goes through Python, a file a task.
    """
    plain = [file for file in files if file.splits_in_spark(encoding) and not join]
    parts = []
    if plain:
        lines = spark.read.text([file.pattern for file in plain])
        fault = F.when(~F.is_valid_utf8("value"), int(Fault.ENCODING))
        parts.append(lines.select(F.col("_metadata.file_path"), "value", fault))
    others = sorted(set(files) - set(plain), key=str)
    for member in dict.fromkeys(file.member for file in others):
        content = whole(spark, [f for f in others if f.member == member]).select("path", "content")
        decode = partial(_decode, member=member, encoding=encoding, syntax=syntax if join else None)
        parts.append(content.mapInArrow(decode, "file string, text string, fault int"))
    rows = reduce(lambda a, b: a.union(b), parts)
    # Counting bytes is free, and counting characters is not.
    too_long = (F.octet_length("text") > MAX_LINE) & (F.length("text") > MAX_LINE)
    return rows.toDF("file", "text", "fault").select(
        "file",
        F.when(too_long, F.substring("text", 1, 200)).otherwise(F.col("text")).alias("text"),
        F.coalesce("fault", F.when(too_long, int(Fault.LONG_LINE))).alias("fault"),
    )


def _decode(
    batches: Iterator[pa.RecordBatch], member: str | None, encoding: str, syntax: Syntax | None
) -> Iterator[pa.RecordBatch]:
    def rows(file: str, texts: list[str], fault: Fault | None = None) -> pa.RecordBatch:
        faults = pa.repeat(pa.scalar(fault, pa.int32()), len(texts))
        columns = [pa.repeat(file, len(texts)), pa.array(texts, pa.string()), faults]
        return pa.record_batch(columns, names=["file", "text", "fault"])

    for batch in batches:
        for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            file = f"{path}/{member}" if member else path
            try:
                lines = unpack.read_lines(
                    io.BytesIO(content.as_py()), unquote(path), member, encoding
                )
                records = syntax.records(lines) if syntax else lines
                while texts := list(islice(records, _BATCH)):
                    yield rows(file, texts)
            except UnicodeError as error:
                yield rows(file, [str(error)], Fault.ENCODING)
            except unpack.DAMAGE as error:
                yield rows(file, [str(error)], Fault.DAMAGED)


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
    """Cut a plain line at its separators, which is several times as fast as any pattern.

    ``fields`` is null for such a line, and holds the fields of any other.
    """
    line, fields, separator = F.col("line"), F.col("fields"), syntax.separator
    width, in_quotes = len(dialect.header), dialect.has_quotes and len(separator) == 1

    def first(n: int) -> Column:
        return F.substring_index(line, separator, n)

    marks = {*BLANKS, *('"' if syntax.quoted and not in_quotes else "")} - {" ", separator}
    marks |= {" ": {"  "}, "::": {":::"}}.get(separator, set())
    size = F.octet_length(line)
    plain = (F.octet_length(first(width - 1)) < size) & (F.octet_length(first(width)) == size)
    # A row of bare separators is an empty row.
    plain &= ~line.startswith(separator) & (line > " ")
    for mark in sorted(marks):
        plain &= ~line.contains(mark)
    starts = (line if i == width - 1 else first(i + 1) for i in wanted)
    cut = [F.trim(F.substring_index(start, separator, -1)) for start in starts]
    if in_quotes:
        plain &= ~line.startswith('""') & line.rlike(syntax.simply_quoted)
        cut = [F.substring_index(F.substring_index(cell, '"', 2), '"', -1) for cell in cut]
    cells = [
        F.when(fields.isNull(), cell).otherwise(_unquoted(F.get(fields, i), syntax))
        for i, cell in zip(wanted, cut, strict=True)
    ]
    rows = records.withColumn("line", F.trim("text"))
    rows = rows.withColumn("fields", F.when(~plain, _fields(line, syntax)))
    return rows, cells, F.when(fields.isNotNull(), _fault(line, fields, syntax, width))


def _fields(text: Column, syntax: Syntax) -> Column:
    if syntax.separator == " ":
        text = F.btrim(text, F.lit(BLANKS))
    fields = F.split(text, syntax.between)
    if not syntax.quoted:
        return fields
    with_quotes = F.regexp_extract_all(text, F.lit(syntax.field), 1)
    return F.when(text.contains('"'), with_quotes).otherwise(fields)


def _unquoted(field: Column, syntax: Syntax) -> Column:
    bare = F.btrim(field, F.lit(BLANKS))
    if not syntax.quoted:
        return bare
    inside = F.replace(bare.substr(F.lit(2), F.length(bare) - 2), F.lit('""'), F.lit('"'))
    return F.when(bare.startswith('"') & bare.rlike(rf"\A{QUOTED}\z"), inside).otherwise(bare)


def _fault(text: Column, fields: Column, syntax: Syntax, width: int) -> Column:
    nothing = rf'\A(?:[{BLANKS}\x1a]|""|{syntax.between})*+\z'
    beyond = F.array_join(F.slice(fields, width + 1, MAX_LINE), "")
    unclosed = F.lit(syntax.quoted) & text.contains('"') & text.rlike(syntax.unclosed)
    return (
        F.when(text.rlike(nothing), int(Fault.NOT_A_ROW))
        .when(unclosed, int(Fault.UNCLOSED_QUOTE))
        .when((F.size(fields) > width) & ~beyond.rlike(nothing), int(Fault.EXTRA_FIELDS))
    )

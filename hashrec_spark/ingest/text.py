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

from hashrec_spark.ingest import unpack
from hashrec_spark.ingest.faults import Fault
from hashrec_spark.ingest.files import File, whole
from hashrec_spark.ingest.sniff import Dialect
from hashrec_spark.ingest.syntax import BLANKS, MAX_LINE, QUOTED, Syntax

_BATCH = 50_000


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
    text, fields, syntax = F.col("text"), F.col("fields"), dialect.syntax
    wanted = sorted({i for _, i in dialect.positions})
    if syntax is None:
        names = [dialect.header[i] for i in wanted]
        schema = StructType([StructField(name, StringType()) for name in names])
        parsed: Column = F.from_json(text, schema)
        cells = [fields.getField(name) for name in names]
        empty = F.coalesce(*cells).isNull()
        fault = F.when(empty & text.rlike(r"^\s*$"), int(Fault.NOT_A_ROW)).when(
            empty & F.json_object_keys(text).isNull(), int(Fault.NOT_JSON)
        )
    else:
        parsed = _fields(text, syntax)
        cells = [_unquoted(F.get(fields, i), syntax) for i in wanted]
        fault = _fault(text, fields, syntax, len(dialect.header), skipped)
    return records.withColumn("fields", parsed).select(
        "file",
        "text",
        F.coalesce("fault", fault).alias("fault"),
        *(cell.alias(f"cell_{i}") for i, cell in zip(wanted, cells, strict=True)),
    )


def _fields(text: Column, syntax: Syntax) -> Column:
    if syntax.separator == " ":
        text = F.btrim(text, F.lit(BLANKS))
        # Java splits on one character without compiling a pattern for every line.
        uneven = text.contains("  ") | text.contains("\t")
        fields = F.when(uneven, F.split(text, syntax.between)).otherwise(F.split(text, " "))
    else:
        fields = F.split(text, "\t" if syntax.separator == "\t" else syntax.between)
    if not syntax.quoted:
        return fields
    with_quotes = F.regexp_extract_all(text, F.lit(syntax.field), 1)
    return F.when(text.contains('"'), with_quotes).otherwise(fields)


def _unquoted(field: Column, syntax: Syntax) -> Column:
    bare = field if syntax.separator == " " else F.btrim(field, F.lit(BLANKS))
    if not syntax.quoted:
        return bare
    inside = F.replace(bare.substr(F.lit(2), F.length(bare) - 2), F.lit('""'), F.lit('"'))
    return F.when(bare.startswith('"') & bare.rlike(rf"\A{QUOTED}\z"), inside).otherwise(bare)


def _fault(text: Column, fields: Column, syntax: Syntax, width: int, skipped: set[str]) -> Column:
    nothing = rf'\A(?:[{BLANKS}\x1a]|""|{syntax.between})*+\z'
    beyond = F.array_join(F.slice(fields, width + 1, MAX_LINE), "")
    # Files that were joined end to end repeat their header, byte order mark and all.
    titles = sorted(mark + line for line in skipped for mark in ("", "\ufeff"))
    return (
        F.when(text.isin(titles), int(Fault.NOT_A_ROW))
        .when(text.rlike(nothing), int(Fault.NOT_A_ROW))
        .when(
            F.lit(syntax.quoted) & text.contains('"') & text.rlike(syntax.unclosed),
            int(Fault.UNCLOSED_QUOTE),
        )
        .when((F.size(fields) > width) & ~beyond.rlike(nothing), int(Fault.EXTRA_FIELDS))
    )

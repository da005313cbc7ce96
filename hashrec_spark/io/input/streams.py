"""Read files in Python as streams: a local one directly, and any other in a task of Spark's."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import unpack
from hashrec_spark.io.input.faults import MAX_LINE, Fault
from hashrec_spark.io.input.files import File, is_data

MAX_REMOTE_FILE = 2_000_000_000
_BATCH_CHARACTERS, _SAMPLE_CHARACTERS, _SAMPLE_LINES, _MOST_TASKS = 4_000_000, 200_000, 1000, 200
_SCHEMA = "file string, text string, fault int"
Reader = Callable[[File, IO[bytes]], Iterable[str]]


def in_tasks(spark: SparkSession, files: Sequence[File], read: Reader) -> DataFrame:
    """``(file, text, fault)`` for what ``read`` gives for each file."""
    if files[0].local:
        rows = spark.range(len(files), numPartitions=min(len(files), _MOST_TASKS))
        return rows.mapInArrow(partial(_from_disk, files, read), _SCHEMA)
    if large := [file for file in files if file.size > MAX_REMOTE_FILE]:
        raise DataError(
            f"{large[0].path} is over 2 GB, the limit for an archive, for text that is not UTF-8 "
            "and for quotes that span lines. Unpack it, split it or save it as Parquet."
        )
    rows = spark.read.format("binaryFile").load(sorted({file.pattern for file in files}))
    return rows.select("path", "content").mapInArrow(partial(_from_bytes, files, read), _SCHEMA)


def _from_disk(
    files: Sequence[File], read: Reader, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for file in (files[number] for batch in batches for number in batch["id"].to_pylist()):
        yield from _batches(file, read, file.open)


def _from_bytes(
    files: Sequence[File], read: Reader, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for path, content in zip(batch["path"].to_pylist(), batch["content"], strict=True):
            for file in (file for file in files if file.path == unquote(path)):
                yield from _batches(file, read, partial(io.BytesIO, content.as_py()))


def _batches(file: File, read: Reader, opened: Callable[[], IO[bytes]]) -> Iterator[pa.RecordBatch]:
    def rows(texts: list[str], fault: Fault | None = None) -> pa.RecordBatch:
        faults = pa.repeat(pa.scalar(fault, pa.int32()), len(texts))
        columns = [pa.repeat(str(file), len(texts)), pa.array(texts, pa.string()), faults]
        return pa.record_batch(columns, names=["file", "text", "fault"])

    texts, size = [], 0
    try:
        with opened() as stream:
            for text in read(file, stream):
                texts.append(text)
                if (size := size + len(text) + 50) > _BATCH_CHARACTERS:
                    yield rows(texts)
                    texts, size = [], 0
        yield rows(texts)
    except UnicodeError as error:
        yield rows([str(error)], Fault.ENCODING)
    except unpack.DAMAGE as error:
        yield rows([str(error)], Fault.DAMAGED)


def _collected(spark: SparkSession, file: File, read: Reader) -> list[str]:
    """What ``read`` gives, which must be little. The file itself stays off the driver."""
    if file.local:
        batches = _batches(file, read, file.open)
        rows = [row for batch in batches for row in batch.to_pylist()]
    else:
        rows = in_tasks(spark, [file], read).collect()
    for row in (row for row in rows if row["fault"]):
        raise Fault(row["fault"]).error(str(file), row["text"])
    return [row["text"] for row in rows]


def unpacked(spark: SparkSession, files: list[File]) -> list[File]:
    """Put the members of each archive in its place."""
    return [file for file in files if not unpack.is_archive(file.path)] + [
        replace(file, member=name)
        for file in files
        if unpack.is_archive(file.path)
        for name in _collected(spark, file, lambda own, stream: unpack.members(stream, own.path))
        if is_data(PurePosixPath(name))
    ]


def head(spark: SparkSession, file: File, encoding: str) -> list[str]:
    """The first lines of a text file."""
    if file.name.lower().endswith((".orc", ".avro")):
        raise DataError(f"{file} is in a format that is not read. Save it as CSV or Parquet.")
    if file.name.lower().endswith(".parquet") or unpack.is_workbook(file.name):
        raise DataError(f"{file} cannot be read inside an archive. Unpack it.")
    if file.local or not file.splits_in_spark(encoding):
        lines = _collected(spark, file, partial(_first_lines, encoding))
    else:
        first = spark.read.text(file.pattern).select(F.col("value").cast("binary"))
        lines = [row[0].decode(errors="replace") for row in first.limit(_SAMPLE_LINES).collect()]
    for line in (line for line in lines if len(line) > MAX_LINE):
        raise Fault.LONG_LINE.error(str(file), line)
    if lines and lines[0].count("\0") > 1:
        raise Fault.ENCODING.error(str(file), lines[0])
    return lines


def _first_lines(encoding: str, file: File, stream: IO[bytes]) -> Iterator[str]:
    count = size = 0
    for line in unpack.read_lines(stream, file.path, file.member, encoding):
        if count or line.strip():
            yield line
            count, size = count + 1, size + len(line)
        if count == _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and count > 20):
            return

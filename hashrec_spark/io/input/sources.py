"""An input, wherever and however it is kept, as tables of cells."""

from __future__ import annotations

import re
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine.threads import thread_pool
from hashrec_spark.errors import DataError
from hashrec_spark.io.input import files, streams, text, unpack
from hashrec_spark.io.input.columns import Roles, by_name
from hashrec_spark.io.input.delta import Version, commit_files
from hashrec_spark.io.input.files import File
from hashrec_spark.io.input.settings import Format
from hashrec_spark.io.input.sniff import Dialect, sniff
from hashrec_spark.io.local_table import table_at
from hashrec_spark.io.table import Table
from hashrec_spark.locations import name_parts, quote
from hashrec_spark.progress import log

_TABLE_NAME = re.compile(r"(`([^`]|``)+`|[\w-]+)(\.(`([^`]|``)+`|[\w-]+)){0,2}")
_FILE_NAME = re.compile(r"(?i).*\.(csv|tsv|txt|dat|jsonl?|ndjson|parquet|gz|bz2|zip|xlsx?)")


@dataclass(frozen=True)
class Part:
    """Rows of one layout: ``file``, ``text``, ``fault``, and ``cell_i`` for each column in use."""

    rows: DataFrame
    where: str
    header: Sequence[str]
    positions: Mapping[str, int]
    sample: Sequence[Sequence[str]] | None = None
    """The first rows of a text file."""
    whole: DataFrame | None = None
    """The table that the rows are a few of. Guesses are made from its first rows."""
    columnar: bool = False
    """Whether the rows lie in Parquet files, which are quick to read a second time."""

    def with_cell(self, position: int, cell: Column) -> Part:
        name = f"cell_{position}"
        whole = None if self.whole is None else self.whole.withColumn(name, cell)
        return replace(self, rows=self.rows.withColumn(name, cell), whole=whole)

    def first_cells(self, role: str) -> list[str]:
        i = self.positions[role]
        if self.sample is not None:
            return [row[i] for row in self.sample]
        return [row[f"cell_{i}"] or "" for row in self._first_rows]

    def kind(self, role: str) -> str:
        return dict(self.rows.dtypes)[f"cell_{self.positions[role]}"]

    def name(self, role: str) -> str:
        return self.header[self.positions[role]] or f"column {self.positions[role] + 1}"

    @cached_property
    def _first_rows(self) -> list[Row]:
        cells = (F.col(f"cell_{i}").cast("string") for i in set(self.positions.values()))
        return (
            (self.rows if self.whole is None else self.whole).select(*cells).limit(1000).collect()
        )


@dataclass(frozen=True)
class TableSource:
    where: str
    rows: DataFrame
    stamps: Mapping[str, str]
    delta: Version | None = None
    whole: DataFrame | None = None

    def only(self, paths: Collection[str]) -> TableSource:
        return self

    def narrowed(self, rows: DataFrame) -> TableSource:
        """Some rows of this table's, which are to be read as all of them would be."""
        return replace(self, rows=rows, whole=self.rows)

    def parts(self, roles: Roles, given: Format, join_lines: bool = False) -> list[Part]:
        whole = None if self.whole is None else _typed(self.whole, roles, self.where).rows
        columnar = self.delta is not None and whole is None
        return [replace(_typed(self.rows, roles, self.where), whole=whole, columnar=columnar)]


@dataclass(frozen=True)
class FileSource:
    where: str
    spark: SparkSession
    files: Sequence[File]
    folder: str | None = None
    """Where the names of partition folders, such as ``day=1``, begin."""

    @property
    def stamps(self) -> Mapping[str, str]:
        return {str(file): file.stamp() for file in self.files}

    def only(self, paths: Collection[str]) -> FileSource:
        return replace(self, files=[file for file in self.files if str(file) in paths])

    def parts(self, roles: Roles, given: Format, join_lines: bool = False) -> list[Part]:
        parquet = {file for file in self.files if file.is_parquet()}
        texts = [file for file in self.files if file not in parquet]
        with thread_pool(self.spark, 8) as pool:
            lines = pool.map(lambda file: streams.head(self.spark, file, given.encoding), texts)
            heads = dict(zip(texts, lines, strict=True))
        alike: dict[Dialect, dict[File, Dialect]] = {}
        for file in _less_other_sheets(heads, roles, given):
            if dialect := sniff(heads[file], roles, _format_of(file, given), str(file)):
                alike.setdefault(dialect, {})[file] = dialect
        parts = [self._text(group, given, join_lines) for group in alike.values()]
        _require_one_order(alike)
        if parquet:
            reader = self.spark.read.option("mergeSchema", True)
            if self.folder and any("=" in file.path for file in parquet):
                reader = reader.option("basePath", self.folder)
            rows = reader.parquet(*sorted(file.pattern for file in parquet))
            parts.append(_typed(rows, roles, self.where, from_files=True))
        return parts

    def _text(self, group: Mapping[File, Dialect], given: Format, join_lines: bool) -> Part:
        file, dialect = next(iter(group.items()))
        if titles := dialect.skipped[: -1 if any(dialect.header) else None]:
            log.warning("%s: passing over %.200r above the table", file, "\n".join(titles))
        join = dialect.syntax if join_lines or dialect.multiline else None
        records = text.read_records(self.spark, list(group), given.encoding, join)
        skipped = {line for each in group.values() for line in each.skipped}
        sample = [row for each in list(group.values())[:20] for row in each.sample]
        rows = text.split_cells(records, dialect, skipped)
        return Part(rows, str(file), dialect.header, dict(dialect.positions), sample)


Source = TableSource | FileSource


def _format_of(file: File, given: Format) -> Format:
    as_csv = {"separator": ",", "quoted": True} if unpack.is_workbook(file.path) else {}
    return given.model_copy(update=as_csv)


def _less_other_sheets(heads: Mapping[File, list[str]], roles: Roles, given: Format) -> list[File]:
    """Of a workbook with several sheets, those count whose header has the wanted columns."""
    kept = [file for file, lines in heads.items() if lines]
    for path in {file.path for file in kept if unpack.is_workbook(file.path)}:
        if len(sheets := [file for file in kept if file.path == path]) > 1:
            headers: dict[File, tuple[str, ...]] = {}
            for file in sheets:
                with suppress(DataError):
                    found = sniff(heads[file], roles, _format_of(file, given), path)
                    headers |= {file: found.header} if found and any(found.header) else {}
            if len(set(headers.values())) != 1:
                names = ", ".join(file.name for file in sheets)
                raise DataError(f"{path}: which of the sheets {names} is meant? Save it alone.")
            log.info("%s: reading the sheets %s", path, ", ".join(file.name for file in headers))
            kept = [file for file in kept if file.path != path or file in headers]
    return kept


def _require_one_order(alike: Mapping[Dialect, Mapping[File, Dialect]]) -> None:
    """The pieces of a split file lack its header, and must not be read in another order."""
    delimited = {dialect: next(iter(group)) for dialect, group in alike.items() if dialect.syntax}
    for bare, named in permutations(delimited, 2):
        differ = set(bare.positions) != set(named.positions)
        if differ and any(named.header) and not any(bare.header):
            raise DataError(
                f"{delimited[bare]} has no header, and {delimited[named]} has its columns in "
                "another order than would be assumed. Give every file a header."
            )


def _typed(rows: DataFrame, roles: Roles, where: str, from_files: bool = False) -> Part:
    header = rows.columns
    positions = by_name(roles, header, where)
    cells = {i: F.col(quote(header[i])) for i in positions.values()}
    # Only the columns in use are quoted in a reject: the others may be large or private.
    shown = F.struct(*(cell.cast("string").alias(header[i]) for i, cell in cells.items()))
    chosen = rows.select(
        (F.col("_metadata.file_path") if from_files else F.lit(where)).alias("file"),
        F.to_json(shown, {"ignoreNullFields": "false"}).alias("text"),
        F.lit(None).cast("int").alias("fault"),
        *(cell.alias(f"cell_{i}") for i, cell in cells.items()),
    )
    return Part(chosen, where, header, positions, columnar=from_files)


def open_source(spark: SparkSession, location: str | DataFrame, what: str = "input") -> Source:
    """Pin what a location holds now: a list of files, or one version of a Delta table."""
    if not isinstance(location, str):
        stamp = uuid.uuid4().hex
        return TableSource(f"The {what} DataFrame", location, {f"DataFrame {stamp}": stamp})
    path = files.local_path(spark, location)
    with reading(location):
        if path and commit_files(path):
            return _pinned(location, str(path), table_at(spark, str(path), read_only=True))
        named = _TABLE_NAME.fullmatch(location) and not (path and path.exists())
        if named and not _FILE_NAME.fullmatch(location):
            name = quote(*name_parts(location))
            if _exists(spark, name):
                # A view has no history, and a table with row filters no time travel.
                with suppress(AnalysisException):
                    return _pinned(location, location, Table(spark, name, in_catalog=True))
                # Nothing tells whether it has changed, so it always counts as new.
                return TableSource(location, spark.table(name), {location: uuid.uuid4().hex})
        if not path:
            with suppress(AnalysisException):
                return _pinned(location, location, Table(spark, location, in_catalog=False))
        found = streams.unpacked(spark, files.list_files(spark, location))
    if not found:
        problem = "holds no data files" if path and path.exists() else "was not found"
        raise DataError(f"{location} {problem}. Give a file, folder, glob or table with rows.")
    return FileSource(location, spark, found, str(path or location))


def _exists(spark: SparkSession, name: str) -> bool:
    try:
        return spark.catalog.tableExists(name)
    except AnalysisException as error:
        # This is how Spark says that the first of three parts is no catalog.
        if "REQUIRES_SINGLE_PART_NAMESPACE" in str(error):
            return False
        raise


def _pinned(where: str, path: str, table: Table) -> TableSource:
    version = Version.latest(table)
    return TableSource(where, version.rows, {path: version.commit.stamp}, version)


_UNREADABLE = re.compile(
    r"\[(?:FAILED_READ_FILE|CANNOT_READ_FILE|PARQUET_|CANNOT_MERGE_|UNABLE_TO_INFER_SCHEMA"
    r"|INVALID_DATETIME_PATTERN|INCONSISTENT_BEHAVIOR_CROSS_VERSION|CONFLICTING_)[\w.]*\] (.*)"
    r"|(No FileSystem for scheme.*|Class \S+FileSystem not found|Relative path in absolute URI.*"
    # Spark 3.5 passes on what a codec says of a damaged file as it is.
    r"|(?:Unexpected end of (?:input )?stream|not a gzip file|incorrect (?:header|data) check).*)"
)


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Report Spark's failure to read an input as the user's to put right."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        if found := _UNREADABLE.search(str(error)):
            cause = (found[1] or found[2]).partition(" SQLSTATE")[0]
            # Spark names the file first, and the reason, such as an early end, last.
            reasons = re.findall(r"Caused by: [\w.$]+: (.*)", str(error))[-1:]
            raise DataError(" ".join([f"{where} cannot be read. {cause}", *reasons])) from None
        raise

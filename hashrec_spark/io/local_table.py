"""A Delta table on the disk of a local Spark, through Arrow and the ``deltalake`` library.

Spark writes Parquet a value at a time, and runs several jobs for each commit and each reading of
the log. Here its tasks write whole batches, and the driver commits in milliseconds. The tables are
the same, so either way of reaching one may follow the other.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import (
    ColumnProperties,
    CommitProperties,
    DeltaTable,
    Schema,
    Transaction,
    WriterProperties,
)
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, create_table_with_add_actions
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StringType, StructField, StructType, _parse_datatype_string

from hashrec_spark.engine.base import BlockRows
from hashrec_spark.engine.blobs import map_batches
from hashrec_spark.engine.files import on_local_disk
from hashrec_spark.engine.session import unmeasured
from hashrec_spark.engine.sources import ParquetFiles, Source
from hashrec_spark.errors import StoreError
from hashrec_spark.io import parquet
from hashrec_spark.io.table import (
    APPLICATION,
    GONE,
    VERSION,
    Table,
    Writable,
    digest_matches,
)

# Spark takes other characters for a glob, or the library for an escape.
_PLAIN = re.compile(r"/[\w /.,()+=@~-]+")
# The library's own retry checks less than Delta's, and would make a new table a second time.
_ONE_TRY = partial(CommitProperties, max_commit_retries=0)
_SMALL = WriterProperties(
    compression="ZSTD", default_column_properties=ColumnProperties(dictionary_enabled=False)
)
_linking_devices: set[int] = set()


def table_at(spark: SparkSession, path: str, read_only: bool = False) -> Table:
    """Spark takes all but a plain table on this disk: one with deletion vectors, say."""
    if _PLAIN.fullmatch(path) and on_local_disk(spark, path):
        with suppress(Exception):  # the library raises any kind for a table that it cannot open
            table = LocalTable(spark, path, in_catalog=False)
            if not read_only:
                _require_hard_links(Path(path))
            if table.is_plain():
                return table
    return Table(spark, path, in_catalog=False)


def _arrow_opens(files: Collection[str]) -> bool:
    """A file that the library has rewritten has view types, which came with pyarrow 16."""
    return hasattr(pa, "string_view") or not any("-c000." in Path(file).name for file in files)


def _require_hard_links(path: Path) -> None:
    """The library commits with one, and some network and removable disks have none."""
    folder = next(own for own in (path, *path.parents) if own.is_dir())
    if (device := folder.stat().st_dev) not in _linking_devices:
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            Path(scratch, "a").touch()
            os.link(Path(scratch, "a"), Path(scratch, "b"))
        _linking_devices.add(device)


class LocalTable(Table):
    attempts = 100

    def is_plain(self) -> bool:
        if not _PLAIN.fullmatch(str(Path(self.location).resolve())):
            return False
        if (log := self._log()) is None:
            return not any(Path(self.location, "_delta_log").glob("*.json"))
        protocol, about = (
            log.protocol(),
            json.dumps([log.metadata().configuration, log.schema().to_json()]),
        )
        return (
            protocol.min_reader_version == 1
            and protocol.min_writer_version <= 4  # of which only the change feed may be in use
            and not re.search(r"delta\.(constraints|generationExpression)", about)
            and log.metadata().partition_columns in ([], [VERSION])
            and all(map(_is_plain_file, log.file_uris()))
        )

    def exists(self) -> bool:
        return self._log() is not None

    def find(self) -> DataFrame | None:
        return self.read() if self.exists() else None

    def columns(self) -> list[str]:
        return _schema(log).names if (log := self._log()) else []

    def read(self, commit: int | None = None) -> DataFrame:
        log = self._log(commit)
        if log is None or log.metadata().partition_columns:
            return super().read(commit)
        return self.spark.read.schema(_schema(log)).parquet(*log.file_uris())

    def collect(self) -> list[dict[str, Any]]:
        files = log.file_uris() if (log := self._log()) else []
        if not _arrow_opens(files):
            return super().collect()
        return [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]

    def read_versions(self, versions: Collection[str]) -> DataFrame:
        log = DeltaTable(self.location)
        schema = StructType([field for field in _schema(log) if field.name != VERSION])
        return self.spark.read.schema(schema).parquet(*_files(log, versions))

    def source(self, versions: Collection[str], columns: Mapping[str, str], **equal: str) -> Source:
        if not _arrow_opens(files := _files(DeltaTable(self.location), versions)):
            return super().source(versions, columns, **equal)
        return ParquetFiles(files, columns, equal)

    def _log(self, commit: int | None = None) -> DeltaTable | None:
        try:
            return DeltaTable(self.location, commit) if Path(self.location).is_dir() else None
        except TableNotFoundError:
            return None

    def _commit(self, commit: Callable[[], object]) -> None:
        super()._commit(commit)
        # The commit may have made a checkpoint, of which Hadoop's checksum would know nothing.
        Path(self.location, "_delta_log", "._last_checkpoint.crc").unlink(missing_ok=True)

    def _is_conflict(self, error: Exception) -> bool:
        return isinstance(error, CommitFailedError)

    def _delete(self, condition: str) -> None:
        DeltaTable(self.location).delete(condition, commit_properties=_ONE_TRY())

    def _delete_digests(self, other: Table, text: str, where: str) -> None:
        """Spark finds the ids, since the library's SQL has no digests."""
        log, digests = DeltaTable(self.location), other.read().alias("other")
        own = self.read(log.version()).alias("own").where(where)
        found = own.join(digests, F.expr(digest_matches(text)), "left_semi").selectExpr(text)
        if ids := [row[0] for row in found.distinct().collect()]:
            rows = pa.table({"wanted": ids})
            # With `=`, the library would write the least and the greatest id into the log.
            condition = f"({text} IS NOT DISTINCT FROM other.wanted) AND {where}"
            merge = log.merge(rows, condition, "other", "own", commit_properties=_ONE_TRY())
            merge.when_matched_delete().execute()

    def _blank(self, column: str, where: str) -> None:
        log = DeltaTable(self.location)
        log.update({column: "NULL"}, predicate=where, commit_properties=_ONE_TRY())

    def _set(self, properties: Mapping[str, str]) -> None:
        if (
            not properties.keys()
            <= (log := DeltaTable(self.location)).metadata().configuration.keys()
        ):
            log.alter.set_table_properties({**properties}, commit_properties=_ONE_TRY())

    def _merge(self, rows: DataFrame, same: str, values: Mapping[str, str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            _write_files(Path(folder), rows)
            changes = pq.read_table(folder)
        merge = DeltaTable(self.location).merge(
            changes, same, "other", "own", writer_properties=_SMALL, commit_properties=_ONE_TRY()
        )
        merge.when_matched_delete(f"other.{GONE}").when_matched_update({**values})
        merge.when_not_matched_insert({**values}, f"NOT other.{GONE}").execute()

    def _write(
        self,
        rows: Writable,
        mode: str,
        sequence: int | None = None,
        version: str | None = None,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        if _is_used(self._log(), sequence):
            return
        if isinstance(rows, DataFrame) and "timestamp_ntz" in rows.schema.simpleString():
            # Plain tables lack this type.
            Table(self.spark, self.location, False)._write(
                rows, mode, sequence, version, properties
            )
            return
        folder = f"{VERSION}={version}/" if version else ""
        schema, written = _write_files(Path(self.location, folder), rows)
        if mode == "append":  # a column keeps no note of the input that it came from
            schema = StructType([StructField(field.name, field.dataType) for field in schema])
        partition = {VERSION: version} if version else {}
        schema = StructType(schema.fields + [StructField(n, StringType()) for n in partition])
        now = time.time_ns() // 10**6
        files = [
            AddAction(folder + name, size, partition, now, True, json.dumps({"numRecords": count}))
            for name, size, count in written
        ]
        # Any column may come to hold nulls, at any depth.
        nullable = re.sub(
            r'"(nullable|containsNull|valueContainsNull)":false', r'"\1":true', schema.json()
        )
        own = Schema.from_json(nullable)
        self._commit(partial(self._add, files, own, mode, list(partition), sequence, properties))

    def _add(
        self,
        files: list[AddAction],
        schema: Schema,
        mode: str,
        partitions: list[str],
        sequence: int | None,
        configuration: Mapping[str, str] | None,
    ) -> None:
        numbered = [] if sequence is None else [Transaction(APPLICATION, sequence)]
        properties = _ONE_TRY(app_transactions=numbered)
        if (log := self._log()) is None:
            try:
                create_table_with_add_actions(
                    self.location,
                    schema,
                    files,
                    partition_by=partitions,
                    configuration=configuration,
                    commit_properties=properties,
                )
            except DeltaError as error:
                raise CommitFailedError(error) if self.exists() else error from None
            return
        if _is_used(log, sequence):
            return
        if mode == "append":
            self._widen(log, schema)
        log.create_write_transaction(
            [*files], mode, schema, partitions, commit_properties=properties
        )

    def _widen(self, log: DeltaTable, schema: Schema) -> None:
        types = {field.name: field.type for field in log.schema().fields}
        for field in schema.fields:
            if types.get(field.name, field.type) != field.type:
                raise StoreError(f"{self.location} has a column {field.name} of another type.")
        if new := [field for field in schema.fields if field.name not in types]:
            log.alter.add_columns(new)


def _is_used(log: DeltaTable | None, sequence: int | None) -> bool:
    return bool(log and sequence and (log.transaction_version(APPLICATION) or 0) >= sequence)


def _is_plain_file(path: str) -> bool:
    hidden = Path(path).name.startswith(("_", "."))  # Spark would pass over it
    return bool(_PLAIN.fullmatch(path)) and not hidden and Path(path).is_file()


def _schema(log: DeltaTable) -> StructType:
    return StructType.fromJson(json.loads(log.schema().to_json()))


def _files(log: DeltaTable, versions: Collection[str]) -> list[str]:
    return sorted(log.file_uris(file_pruning_predicate=[(VERSION, "in", list(versions))]))


def _write_files(folder: Path, rows: Writable) -> tuple[StructType, list[parquet.Written]]:
    if isinstance(rows, pa.Table):
        return from_arrow_schema(rows.schema), parquet.write_file(folder, rows.to_batches())
    if isinstance(rows, BlockRows):
        each = rows.blocks.map(partial(parquet.write_block, folder, rows.function))
        return cast(StructType, _parse_datatype_string(rows.schema)), list(
            chain.from_iterable(each)
        )
    written = map_batches(rows, partial(parquet.write_partition, folder), parquet.WRITTEN)
    with unmeasured(rows.sparkSession, rows):
        return rows.schema, [parquet.Written(*row) for row in written.collect()]

"""Write rows to the user's file, folder or table: whole or not at all, and over nothing else."""

from __future__ import annotations

import csv
import re
import tempfile
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine.blobs import stream
from hashrec_spark.engine.files import files_of
from hashrec_spark.errors import ConfigError
from hashrec_spark.io.local_table import table_at
from hashrec_spark.io.table import Table
from hashrec_spark.lists.public import for_delta
from hashrec_spark.lists.settings import ExportSettings
from hashrec_spark.locations import absolute, is_catalog_name, is_uri, name_parts, quote

_MARK = "_HASHREC_EXPORT"
_SPARKS_OWN = re.compile(rf"\.?(part-\d+-.*|_SUCCESS|_(started|committed)_\w+|{_MARK})(\.crc)?")
_FORMULA = r"(?s)^(=|[+\-@].*[(|!])"
_CSV = {"escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}


class Destination:
    """Refuses at once what it would refuse after the work."""

    def __init__(
        self, spark: SparkSession, settings: ExportSettings, protected: Iterable[str]
    ) -> None:
        """``protected`` are the run's inputs and its own tables."""
        assert settings.path is not None
        self.spark, self.settings, self.path = spark, settings, settings.path
        delta = settings.kind == "delta"
        self.in_catalog = delta and is_catalog_name(self.path) and not self.path.endswith(".delta")
        for location in protected:
            if _overlap(self.path, location, self.in_catalog):
                raise ConfigError(
                    f"Cannot export to {self.path}: this run reads or keeps {location}."
                )
        self._check()

    def write(self, rows: DataFrame, order: list[str]) -> None:
        """A single file is sorted by the columns ``order``."""
        self._check()
        kind = self.settings.kind
        if kind == "delta":
            rows = for_delta(rows)
            marked = (F.col(quote(n)).alias(n, metadata={_MARK: True}) for n in rows.columns)
            self._table().replace(rows.select(*marked))
            return
        if self.settings.single_file:
            rows = rows.orderBy(*map(quote, order))
        if kind != "parquet":
            rows = rows.select(*(_as_text(name, type_, kind) for name, type_ in rows.dtypes))
        files = files_of(self.spark, self.path)
        staged = files.beside()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                local = Path(scratch, "export")
                if self.settings.single_file:
                    _write_file(rows, kind, local)
                    files.upload(local, staged)
                else:
                    writer = rows.write.options(header=True, **_CSV)
                    writer.format("json" if kind == "jsonl" else kind).save(staged)
                    local.touch()
                    files.upload(local, f"{staged}/{_MARK}")
            files.replace_with(staged)
        finally:
            files.remove(staged)

    def _table(self) -> Table:
        if self.in_catalog:
            return Table(self.spark, quote(*name_parts(self.path)), in_catalog=True)
        return table_at(self.spark, absolute(self.path))

    def _check(self) -> None:
        if not self._replaceable():
            raise ConfigError(
                f"Cannot export to {self.path}: it holds something that is not an earlier export "
                "of this kind. Remove it, or choose another place."
            )

    def _replaceable(self) -> bool:
        if self.settings.kind == "delta":
            if (earlier := self._table().find()) is not None:
                return all(_MARK in field.metadata for field in earlier.schema)
            if self.in_catalog or is_uri(self.path):  # Delta itself refuses a folder in use
                return True
        files = files_of(self.spark, self.path)
        names = files.listing()
        if self.settings.single_file and self.settings.kind != "delta":
            return names is None
        own = bool(names and _MARK in names and all(map(_SPARKS_OWN.fullmatch, names)))
        return not files.is_file() and (not names or (own and self.settings.kind != "delta"))


def _overlap(path: str, other: str, in_catalog: bool) -> bool:
    if in_catalog:
        mine, theirs = ([part.lower() for part in name_parts(name)] for name in (path, other))
        return all(a == b for a, b in zip(reversed(mine), reversed(theirs), strict=False))
    a, b = (re.sub(r"^file:(//)?", "", location).rstrip("/") for location in (path, other))
    a, b = (p if is_uri(p) else str(Path(absolute(p)).resolve()) for p in (a, b))
    return f"{a}/".startswith(f"{b}/") or b.startswith(f"{a}/") or fnmatch(a, b)


def _as_text(name: str, type_: str, kind: str) -> Column:
    """Bytes become hex. In CSV, an apostrophe keeps a spreadsheet from running a formula."""
    cell = F.col(quote(name))
    if type_ == "binary":
        return F.hex(cell).alias(name)
    if kind != "csv":
        return cell
    if type_ == "string":
        cell = F.when(cell.rlike(_FORMULA), F.concat(F.lit("'"), cell)).otherwise(cell)
    return cell.alias(f"'{name}" if re.match(_FORMULA, name) else name)


def _write_file(rows: DataFrame, kind: str, path: Path) -> None:
    """Through the driver, a partition at a time."""
    if kind == "parquet":
        schema = rows.limit(0).toArrow().schema
        with pq.ParquetWriter(path, schema) as writer:
            for batch in stream(rows):
                writer.write_table(pa.Table.from_batches([batch]).cast(schema))
        return
    line = F.to_csv(F.struct("*"), _CSV) if kind == "csv" else F.to_json(F.struct("*"))
    with path.open("w", encoding="utf-8", newline="") as file:
        if kind == "csv":
            csv.writer(file, lineterminator="\n").writerow(rows.columns)
        for batch in stream(rows.select(line)):
            file.writelines(f"{text}\n" for text in batch.column(0).to_pylist())

"""Write rows to the user's file, folder or table: whole or not at all, and over nothing else."""

from __future__ import annotations

import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine.failures import cause_of
from hashrec_spark.engine.files import Files, files_of, require_lasting
from hashrec_spark.engine.session import is_connect, on_databricks, shares_local_disk
from hashrec_spark.errors import ConfigError
from hashrec_spark.io.export_files import CSV, as_text, write_file
from hashrec_spark.io.local_table import table_at
from hashrec_spark.io.table import Table, for_delta
from hashrec_spark.lists.settings import ExportSettings
from hashrec_spark.locations import absolute, is_catalog_name, is_uri, name_parts, quote

_MARK = "_HASHREC_EXPORT"
_SPARKS_OWN = re.compile(rf"\.?(part-\d+-.*|_SUCCESS|_(started|committed)_\w+|{_MARK})(\.crc)?")

_USE_A_VOLUME = (
    "Unity Catalog lends no credentials for moving files at a URI. Make a volume of that location "
    "and export under /Volumes, or export a Delta table."
)


class Destination:
    """An export is staged beside its place, and put there only when the caller says so."""

    def __init__(
        self, spark: SparkSession, settings: ExportSettings, protected: Iterable[str]
    ) -> None:
        """``protected`` are the run's inputs and its own tables."""
        assert settings.path is not None
        self.spark, self.settings, self.path = spark, settings, settings.path
        self.kind = "model" if settings.content == "model" else settings.kind
        delta = self.kind == "delta"
        self.by_spark = self.kind != "model" and not settings.single_file
        self.in_catalog = delta and is_catalog_name(self.path) and not self.path.endswith(".delta")
        self._staged: str | DataFrame | None = None
        for location in protected:
            if _overlap(self.path, location, self.in_catalog):
                raise ConfigError(
                    f"Cannot export to {self.path}: this run reads or keeps {location}."
                )
        with self._explained():
            if not delta:
                require_lasting(self._files, self.by_spark)
            self._check()

    def probe(self) -> bool:
        """Write there and take it back, so that what would fail after the work fails before it.

        Return False for a new table at a path where this process could not take it back.
        """
        with self._explained():
            if self.kind == "delta" and not self._shares_files:
                return self._probe_table()
            with self._files.leaving_no_folders():
                try:
                    if self.by_spark and self.kind != "delta" and not shares_local_disk(self.spark):
                        self.stage(self.spark.range(1, numPartitions=1), [])
                    else:
                        self._upload(Path.touch)
                finally:
                    self.discard()
        return True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, PySparkException, Py4JJavaError) as error:
            by_hadoop = on_databricks() and is_uri(self.path) and self.kind != "delta"
            advice = (
                _USE_A_VOLUME if by_hadoop else "Let this job write there, or export elsewhere."
            )
            raise ConfigError(
                f"Cannot export to {self.path}. {cause_of(error).rstrip('.')}. {advice}"
            ) from error

    def stage(self, rows: DataFrame, order: list[str]) -> None:
        """A single file is sorted by the columns ``order``."""
        self.discard()
        if self.kind == "delta":  # one commit replaces a table, so there is nothing to write yet
            rows = for_delta(rows)
            marked = (F.col(quote(n)).alias(n, metadata={_MARK: True}) for n in rows.columns)
            self._staged = rows.select(*marked)
            return
        if not self.by_spark:
            rows = rows.orderBy(*map(quote, order))
        if self.kind != "parquet":
            rows = rows.select(*(as_text(name, type_, self.kind) for name, type_ in rows.dtypes))
        if not self.by_spark:
            self._upload(partial(write_file, rows, self.kind))
            return
        self._staged = staged = self._files.beside()
        writer = rows.write.options(header=True, **CSV)
        writer.format("json" if self.kind == "jsonl" else self.kind).save(staged)
        if not any(
            name.startswith("part-") for name in files_of(self.spark, staged).listing() or ()
        ):
            raise ConfigError(
                f"Cannot export a folder to {self.path}: Spark and this process see different "
                "disks there. Export one file, a table, or to a place that they share."
            )
        self._upload(Path.touch, f"{staged}/{_MARK}")

    def stage_folder(self, files: Path) -> None:
        """A copy of a local folder."""

        def marked(copy: Path) -> None:
            shutil.copytree(files, copy)
            (copy / _MARK).write_text("\n".join(entry.name for entry in files.iterdir()))

        self.discard()
        self._upload(marked)

    def place(self) -> None:
        assert self._staged is not None
        self._check()
        if isinstance(self._staged, str):
            self._files.replace_with(self._staged)
        else:
            self._table(self.path).replace(self._staged)
        self._staged = None

    def discard(self) -> None:
        staged, self._staged = self._staged, None
        if isinstance(staged, str):
            self._files.remove(staged)

    @cached_property
    def _files(self) -> Files:
        return files_of(self.spark, self.path)

    def _upload(self, write: Callable[[Path], object], path: str | None = None) -> None:
        if path is None:
            self._staged = path = self._files.beside()
        with tempfile.TemporaryDirectory() as scratch:
            write(local := Path(scratch, "export"))
            self._files.upload(local, path)

    def _table(self, location: str) -> Table:
        if self.in_catalog:
            return Table(self.spark, quote(*name_parts(location)), in_catalog=True)
        return table_at(self.spark, absolute(location))

    def _probe_table(self) -> bool:
        if (table := self._table(self.path)).exists():
            table.delete("false")
            return True
        if self.in_catalog:
            name = quote(*name_parts(self.path)[:-1], f"hashrec_probe_{uuid.uuid4().hex}")
            self._table(name).replace(self.spark.range(0))
            self.spark.sql(f"DROP TABLE {name}")
        return self.in_catalog

    @property
    def _shares_files(self) -> bool:
        """Whether this process sees the folder of a Delta table as Spark does."""
        return not (self.in_catalog or is_connect(self.spark) or on_databricks())

    def _check(self) -> None:
        if not self._replaceable():
            raise ConfigError(
                f"Cannot export to {self.path}: it holds something that is not an earlier export "
                "of this kind. Remove it, or choose another place."
            )

    def _replaceable(self) -> bool:
        if self.kind == "delta":
            if (earlier := self._table(self.path).find()) is not None:
                return all(_MARK in field.metadata for field in earlier.schema)
            return self.in_catalog or is_uri(self.path) or self._is_free()
        names = self._files.listing()
        if not (self.by_spark or self.kind == "model"):
            return names is None
        if not names or _MARK not in names:
            return self._is_free()
        own = {_MARK, *self._files.read_text(f"{self._files.path}/{_MARK}").splitlines()}
        return all(name in own or _SPARKS_OWN.fullmatch(name) for name in names)

    def _is_free(self) -> bool:
        return not (self._files.is_file() or self._files.listing())


def _overlap(path: str, other: str, in_catalog: bool) -> bool:
    if in_catalog:
        mine, theirs = ([part.lower() for part in name_parts(name)] for name in (path, other))
        return all(a == b for a, b in zip(reversed(mine), reversed(theirs), strict=False))
    a, b = (re.sub(r"^file:(//)?", "", location).rstrip("/") for location in (path, other))
    a, b = (p if is_uri(p) else str(Path(absolute(p)).resolve()) for p in (a, b))
    return f"{a}/".startswith(f"{b}/") or b.startswith(f"{a}/") or fnmatch(a, b)

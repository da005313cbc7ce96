"""One version of a Delta table, and the rows that it has gained and lost since an earlier one."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from deltalake import DeltaTable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hashrec_spark.io.input.files import escaped
from hashrec_spark.io.local_table import LocalTable
from hashrec_spark.io.table import Table

_MAINTENANCE = {
    *("OPTIMIZE", "REORG", "VACUUM START", "VACUUM END", "CLUSTER BY", "COMPUTE STATS"),
    *("SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "ADD CONSTRAINT", "DROP CONSTRAINT"),
    "UPGRADE PROTOCOL",
}
_ADDED = ("insert", "update_postimage")


class CannotFollow(Exception):
    """Says why a table's changes do not tell what it now holds."""


class Commit(NamedTuple):
    version: int
    time: int
    operation: str
    parameters: Mapping[str, Any]

    @property
    def stamp(self) -> str:
        """The time tells a table from another that took its place."""
        return f"{self.version}-{self.time}"

    @property
    def maintains(self) -> bool:
        return self.operation in _MAINTENANCE

    @property
    def appends(self) -> bool:
        mode = self.parameters.get("outputMode", self.parameters.get("mode"))
        written = self.operation in ("WRITE", "STREAMING UPDATE") and mode == "Append"
        return written or self.operation == "COPY INTO"

    @property
    def edits(self) -> bool:
        replaces_some = self.operation == "WRITE" and self.parameters.get("predicate")
        return self.operation in ("DELETE", "UPDATE", "MERGE") or bool(replaces_some)


class Increment(NamedTuple):
    added: DataFrame
    removed: DataFrame | None
    """An update is in both, as is a row that came and went."""


@dataclass(frozen=True)
class Version:
    table: Table
    rows: DataFrame
    commit: Commit
    """The last one that may have changed rows."""

    @classmethod
    def latest(cls, table: Table) -> Version:
        commits = _history(table)
        commit = newest = next(commits)
        while commit.maintains and (earlier := next(commits, None)):
            commit = earlier
        rows = table.read(newest.version)
        _ = rows.columns  # Connect would not notice until later that time travel is refused
        return cls(table, rows, commit)

    def since(self, stamp: str) -> Increment:
        commits = self._commits_after(stamp)
        properties, folder = _detail(self.table)
        has_feed = properties.get("delta.enableChangeDataFeed", "").lower() == "true"
        for own in commits:
            if not (own.maintains or own.appends or (own.edits and has_feed)):
                advice = ", and the table has no change data feed" * own.edits
                raise CannotFollow(f"version {own.version} ({own.operation}) is no append{advice}")
        # A local table's new files are at hand, where its feed would start Delta's connector.
        if has_feed and (any(c.edits for c in commits) or not isinstance(self.table, LocalTable)):
            return self._from_feed(commits)
        runs = (list(run) for idle, run in groupby(commits, lambda c: c.maintains) if not idle)
        parts = [self._appended(run[0].version, run[-1].version, folder) for run in runs]
        return Increment(reduce(lambda a, b: a.union(b), parts), None)

    def _commits_after(self, stamp: str) -> list[Commit]:
        """Oldest first."""
        version, found = int(stamp.partition("-")[0]), list[Commit]()
        for commit in _history(self.table):
            if commit.stamp == stamp and found:
                return found[::-1]
            if commit.version <= version:
                break
            if commit.version <= self.commit.version:
                found.append(commit)
        raise CannotFollow(f"its history no longer holds version {version}, which was ingested")

    def _from_feed(self, commits: Sequence[Commit]) -> Increment:
        table, first, last = self.table, commits[0].version, commits[-1].version
        reader = table.spark.read.format("delta")
        reader = reader.options(readChangeFeed=True, startingVersion=first, endingVersion=last)
        rows = reader.table(table.location) if table.in_catalog else reader.load(table.location)
        is_added = F.col("_change_type").isin(*_ADDED)
        added, removed = (
            rows.where(which).drop("_change_type", "_commit_version", "_commit_timestamp")
            for which in (is_added, ~is_added)
        )
        return Increment(added, removed if any(own.edits for own in commits) else None)

    def _appended(self, first: int, last: int, folder: str) -> DataFrame:
        """The rows of a run of appends, from just the files that those added."""
        before, after = ({*self.table.read(version).inputFiles()} for version in (first - 1, last))
        decoded = unquote if isinstance(self.table, LocalTable) else str  # Delta's own come so
        if not (paths := [escaped(decoded(path)) for path in sorted(after - before)]):
            return self.rows.limit(0)
        reader = self.table.spark.read.option("basePath", folder)
        # With column mapping, or partitions under random prefixes, a column would read as null.
        if missing := {*self.rows.columns} - {*reader.parquet(*paths).columns}:
            raise CannotFollow(f"its new files name no column {min(missing)}")
        return reader.schema(self.rows.schema).parquet(*paths).to(self.rows.schema)


def commit_files(folder: Path) -> list[Path]:
    return sorted((folder / "_delta_log").glob("[0-9]" * 20 + ".json"))


def _detail(table: Table) -> tuple[Mapping[str, str], str]:
    """Its properties, and its folder."""
    if isinstance(table, LocalTable):
        return DeltaTable(table.location).metadata().configuration, table.location
    detail = table.spark.sql(f"DESCRIBE DETAIL {table.sql_name}").collect()[0]
    return detail.properties, detail.location


def _history(table: Table) -> Iterator[Commit]:
    """Newest first, and read only as far back as it is asked."""
    if isinstance(table, LocalTable):
        yield from map(_logged, reversed(commit_files(Path(table.location))))
        return
    limit, below = 1, float("inf")
    while True:
        history = table.spark.sql(f"DESCRIBE HISTORY {table.sql_name} LIMIT {limit}")
        columns = "version", "unix_millis(timestamp)", "operation", "operationParameters"
        rows = history.selectExpr(*columns).collect()
        for version, time, operation, parameters in rows:
            if version < below:
                yield Commit(below := version, time, operation, parameters or {})
        if len(rows) < limit:
            return
        limit *= 32


def _logged(file: Path) -> Commit:
    with file.open("rb") as lines:
        actions = (json.loads(line) for line in lines if b'"commitInfo"' in line)
        info: Any = next((own["commitInfo"] for own in actions if "commitInfo" in own), {})
    time, parameters = file.stat().st_mtime_ns // 10**6, info.get("operationParameters") or {}
    return Commit(int(file.stem), time, info.get("operation", "unknown"), parameters)

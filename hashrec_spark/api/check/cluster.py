"""Checks of the software on the driver and the executors, and of the right to write."""

from __future__ import annotations

import platform
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from hashrec_spark.api.check.findings import Unsure
from hashrec_spark.engine.files import Files, files_of
from hashrec_spark.engine.session import is_connect, on_databricks, require_supported
from hashrec_spark.errors import ConfigError, SetupError
from hashrec_spark.io.input.files import File
from hashrec_spark.io.table import Table
from hashrec_spark.locations import is_catalog_name, is_uri, name_parts, quote
from hashrec_spark.warehouse.warehouse import Warehouse

INSTALL = (
    "Install this release of hashrec-spark, with pandas, in the Python of every executor, or ship "
    "it as a pex, and name that Python in spark.pyspark.python."
)
WRITE = "Let this job create and delete tables there, or give another --warehouse."
_PACKAGE = "hashrec-spark"
_TASKS = 16


def versions(spark: SparkSession) -> str:
    require_supported(spark)
    through = " through Connect" if is_connect(spark) else ""
    return (
        f"{_PACKAGE} {metadata.version(_PACKAGE)}, Spark {spark.version}{through}, "
        f"Python {platform.python_version()}"
    )


def delta(spark: SparkSession) -> str:
    """Only Delta's extension can parse this statement."""
    try:
        spark.sql(f"DESCRIBE HISTORY {_unused_name()} LIMIT 1")
    except AnalysisException as error:
        if isinstance(error, ParseException):
            raise SetupError(
                "This Spark session has no Delta. Add its package with --packages, and set "
                "spark.sql.extensions to io.delta.sql.DeltaSparkSessionExtension."
            ) from None
    return "its SQL extension is loaded"


def executors(spark: SparkSession) -> str:
    # Nested, so that Spark sends its code along, and a worker without the package can answer.
    def describe(_: Any) -> Iterator[Any]:
        import pyarrow as pa

        version = problem = ""
        try:
            version = metadata.version(_PACKAGE)
            import numba

            import hashrec_spark.model.model  # noqa: F401

            numba.njit(lambda value: value + 1)(1)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        yield pa.RecordBatch.from_pylist(
            [{"host": platform.node(), "version": version, "problem": problem}]
        )

    tasks = _TASKS if is_connect(spark) else spark.sparkContext.defaultParallelism
    rows = spark.range(tasks, numPartitions=tasks)
    found = rows.mapInArrow(describe, "host string, version string, problem string").collect()
    own = metadata.version(_PACKAGE)
    for host, version, problem in found:
        if problem:
            raise SetupError(f"An executor on {host} cannot run the package. {problem}\n{INSTALL}")
        if version != own:
            raise SetupError(
                f"An executor on {host} has {_PACKAGE} {version}, and the driver {own}.\n{INSTALL}"
            )
    hosts = len({row.host for row in found})
    return f"{hosts} host{'s' * (hosts > 1)} answered with the same release, and numba compiles"


def writing(warehouse: Warehouse, cleanup: ExitStack) -> str:
    """Make a table, delete from it and remove it. A new schema stays until ``cleanup`` closes,
    since a run makes it before it tries an export there."""
    spark, location = warehouse.spark, warehouse.location
    table = warehouse.table(_unused_name())
    if is_catalog_name(location):
        schema = quote(*name_parts(location))
        is_new = not spark.catalog.databaseExists(schema)
        warehouse.prepare()
        if is_new:
            cleanup.callback(_drop_if_empty, spark, schema)
        try:
            _exercise(table)
        finally:
            spark.sql(f"DROP TABLE IF EXISTS {table.sql_name}")
        return f"made and dropped a table in {location}"
    remote = is_connect(spark) or on_databricks()
    if remote and is_uri(location):
        raise untried(location)
    files = files_of(spark, table.location)
    with files.leaving_no_folders():
        try:
            if not _is_shared(spark, files):
                if remote:
                    raise untried(location)
                raise ConfigError(
                    f"The executors do not see the driver's files in {location}. Give "
                    "--warehouse a catalog.schema, a URI, or a path that every node shares."
                )
            _exercise(table)
        finally:
            files.remove(files.path)
    return f"made and removed a table in {location}"


def untried(location: str) -> Unsure:
    return Unsure(f"Writing to {location} was not tried, as this process could not undo it.")


def _unused_name() -> str:
    return f"check_{uuid.uuid4().hex}"


def _exercise(table: Table) -> None:
    table.append(table.spark.range(1, numPartitions=1).select(F.lit("a").alias("id")))
    table.delete("id = 'a'")


def _is_shared(spark: SparkSession, files: Files) -> bool:
    """Whether a task can read a file that this process puts in that folder."""
    with tempfile.TemporaryDirectory() as scratch:
        (mark := Path(scratch, "mark")).write_text("hashrec")
        files.upload(mark, f"{files.path}/mark")
    try:
        pattern = File(f"{files.path}/mark", 0, "", local=False).pattern
        return len(spark.read.text(pattern).collect()) == 1
    except Exception:
        return False
    finally:
        files.remove(files.path)


def _drop_if_empty(spark: SparkSession, schema: str) -> None:
    with suppress(AnalysisException):  # a run has begun to use it
        spark.sql(f"DROP SCHEMA {schema} RESTRICT")

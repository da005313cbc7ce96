"""Find the Spark session that is there, or start an embedded one."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from hashrec_spark.engine import jvm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_LOOPBACK = "127.0.0.1"
_JVM_OPTIONS = (
    "-XX:+UseParallelGC -Darrow.enable_unsafe_memory_access=true"
    " -Darrow.enable_null_check_for_get=false"
)


def get_session() -> SparkSession:
    """The running session; else that of spark-submit, Databricks or Connect; else a new one."""
    if find_spec("pyspark") is None:
        jvm.version_of("pyspark")
    from pyspark.sql import SparkSession

    if (active := SparkSession.getActiveSession()) is not None:
        return active
    if on_databricks() or "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    conf = _submitted() if "PYSPARK_GATEWAY_PORT" in os.environ else _embedded()
    return SparkSession.builder.config(map=dict(conf)).getOrCreate()


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def shares_local_disk(spark: SparkSession) -> bool:
    """Whether a relative path means the same folder to this process and to every executor."""
    master = spark.conf.get("spark.master", "") if not on_databricks() else ""
    classic = type(spark).__module__ == "pyspark.sql.session"
    return classic and (master or "").partition("[")[0] == "local"


def _submitted() -> dict[str, str]:
    """Delta's two settings, unless the submitter chose their own."""
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    given = SparkConf()
    return {key: value for key, value in _DELTA.items() if not given.contains(key)}


def _embedded() -> dict[str, str]:
    jvm.require_java()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    os.environ["SPARK_LOCAL_IP"] = _LOOPBACK
    os.environ["PYSPARK_PYTHON"] = sys.executable
    logging = Path(__file__).with_name("log4j2.properties").as_uri()
    return {
        **_DELTA,
        "spark.master": f"local[{cores}]",
        "spark.app.name": "hashrec",
        "spark.driver.bindAddress": _LOOPBACK,
        "spark.driver.host": _LOOPBACK,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jvm.delta_jars())),
        "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={logging} {_JVM_OPTIONS}",
        # The rest is for the Python workers, which live outside the heap.
        "spark.driver.memory": f"{max(1024, psutil.virtual_memory().total * 2 // 5 >> 20)}m",
        "spark.driver.maxResultSize": "0",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(2 * cores),
        "spark.sql.session.timeZone": "UTC",
        "spark.databricks.delta.snapshotPartitions": "1",
        # Nothing crosses a network here, and factors do not compress.
        "spark.broadcast.compress": "false",
        "spark.broadcast.checksum": "false",
        "spark.shuffle.compress": "false",
        "spark.sql.execution.arrow.maxBytesPerBatch": "2147483647",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "200000",
        "spark.databricks.delta.stats.skipping": "false",
        "spark.sql.maxConcurrentOutputFileWriters": "2",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }

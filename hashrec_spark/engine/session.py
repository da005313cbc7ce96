"""Find the Spark session that is there, or start an embedded one."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, cast

import psutil

from hashrec_spark.engine import class_archive, jvm
from hashrec_spark.errors import SetupError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_CATALOG = "spark.sql.catalogImplementation"
_BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_FASTER = {
    # A row may be a whole block, and an Arrow column holds 2 GiB at most.
    _BATCH_BYTES: str(64 * 2**20),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "200000",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.maxConcurrentOutputFileWriters": "2",  # spares a sort by the version
    "spark.databricks.delta.properties.defaults.writePartitionColumnsToParquet": "false",
    # Ids and times seldom repeat enough for a dictionary, which takes a third of a write.
    **{
        f"parquet.enable.dictionary#{name}": "false"
        for name in ["user_int", "item_int", "truster_int", "trustee_int", "time", "basket", "blob"]
    },
}
_SHORT_TEXT = re.compile(r"user|item|trust(er|ee)|source_\d+|target|id|event")
_LOOPBACK = "127.0.0.1"
_DAEMON = "hashrec_spark.engine.daemon"
_YOUNG_MB = 384  # for each core
_JVM_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseParallelGC -XX:+UseTransparentHugePages"
    " -XX:-UseG1GC -XX:-UseSerialGC -XX:-UseZGC"  # JAVA_TOOL_OPTIONS may have chosen one
    " -XX:-DontCompileHugeMethods -XX:InitialRAMPercentage=10 -XX:MetaspaceSize=256m"
    # Java would otherwise spend a third of its time optimising code that only plans queries.
    " -XX:Tier4InvocationThreshold=150000 -XX:Tier4MinInvocationThreshold=20000"
    " -XX:Tier4CompileThreshold=400000 -XX:Tier4BackEdgeThreshold=400000"
    " -Xss8m"  # MLlib's ALS, which `evaluate` runs, serialises its whole lineage by recursion
    " -Darrow.enable_unsafe_memory_access=true -Darrow.enable_null_check_for_get=false"
)
# CrossValidator fits in several threads, and the last one out must restore what the first found.
_tuning = Lock()
_tuned: dict[tuple[object, ...], tuple[int, dict[str, str | None]]] = {}


def get_session() -> SparkSession:
    """The running session; else that of spark-submit, Databricks or Connect; else a new one."""
    require_supported()
    from pyspark.sql import SparkSession

    if (active := SparkSession.getActiveSession()) is not None:
        return active
    if on_databricks() or "SPARK_REMOTE" in os.environ:
        return SparkSession.builder.getOrCreate()
    conf = _submitted() if "PYSPARK_GATEWAY_PORT" in os.environ else _embedded()
    return SparkSession.builder.config(map=dict(conf)).getOrCreate()


def require_supported(spark: SparkSession | None = None) -> None:
    """Refuse a Spark that is missing or too old."""
    if find_spec("pyspark") is None:
        jvm.version_of("pyspark")
    from pyspark.version import __version__ as version

    connect = spark is not None and is_connect(spark)
    name, oldest = ("Spark Connect", "4.0") if connect else ("Spark", "3.5")
    if jvm.release(version) < jvm.release(oldest):
        raise SetupError(f"hashrec-spark needs {name} {oldest} or later, and this is {version}.")


def require_metastore(spark: SparkSession) -> None:
    """Refuse to keep tables in a ``spark_catalog`` that ends with the session."""
    if on_databricks() or is_connect(spark):
        return
    if spark.conf.get(_CATALOG) == "in-memory":
        raise SetupError(
            "This Spark has no metastore, so it would forget tables in spark_catalog when it "
            f"ends. Start it with --conf {_CATALOG}=hive, or give --warehouse a path."
        )


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__ != "pyspark.sql.session"


def shares_local_disk(spark: SparkSession) -> bool:
    """Whether a relative path means the same folder to this process and to every executor."""
    if on_databricks() or is_connect(spark):
        return False
    return (spark.sparkContext.master or "").partition("[")[0] == "local"


def tuned(spark: SparkSession) -> AbstractContextManager[None]:
    """Settings that only save time, for as long as any of our work runs in the session."""
    require_supported(spark)
    return _overridden(spark, _FASTER)


def is_narrow(frame: DataFrame) -> bool:
    """Whether it holds only numbers and ids."""
    return all(
        kind in ("bigint", "int", "double", "float")
        or (kind == "string" and _SHORT_TEXT.fullmatch(name))
        for name, kind in frame.dtypes
    )


def unmeasured(spark: SparkSession, frame: DataFrame) -> AbstractContextManager[None]:
    """Lift the limit on a batch's bytes for a narrow frame, where the limit on its rows is enough.
    Spark checks it after every row, which more than doubles the cost of a scan."""
    return _overridden(spark, {_BATCH_BYTES: str(2**31 - 1)}) if is_narrow(frame) else nullcontext()


@contextmanager
def _overridden(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    which = spark, *settings
    with _tuning:
        users, before = _tuned.get(which, (0, {}))
        for key, value in () if users else settings.items():
            with suppress(Exception):  # serverless compute refuses most settings
                earlier = spark.conf.get(key, None)
                spark.conf.set(key, value)
                before[key] = earlier
        _tuned[which] = users + 1, before
    try:
        yield
    finally:
        with _tuning:
            users, before = _tuned.pop(which)
            if users > 1:
                _tuned[which] = users - 1, before
            else:
                for key, earlier in before.items():
                    spark.conf.unset(key) if earlier is None else spark.conf.set(key, earlier)


def _submitted() -> dict[str, str]:
    """Delta's two settings and the site's metastore, unless the submitter chose their own."""
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    given, java = SparkConf(), cast("Any", SparkContext._jvm).java
    site = java.lang.Thread.currentThread().getContextClassLoader().getResource("hive-site.xml")
    wanted = _DELTA | ({_CATALOG: "hive"} if site else {})
    return {key: value for key, value in wanted.items() if not given.contains(key)}


def _embedded() -> dict[str, str]:
    # The rest is for the Python workers, which live outside the heap.
    heap = max(1024, psutil.virtual_memory().total * 2 // 5 >> 20)
    java, jars = jvm.require_java(f"{heap}m"), jvm.delta_jars()
    archive = class_archive.jvm_option(java, [*jars, jvm.spark_home() / "jars"])
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # Memory costs most when it is first touched, so short-lived objects reuse a little of it.
    young = f"-Xmn{min(_YOUNG_MB * cores, heap // 3)}m -XX:MaxTenuringThreshold=1"
    options = f"{_JVM_OPTIONS} {young} {archive}"
    os.environ["SPARK_LOCAL_IP"] = _LOOPBACK
    os.environ["PYSPARK_PYTHON"] = sys.executable
    logging = Path(__file__).with_name("log4j2.properties").as_uri()
    return {
        **_DELTA,
        "spark.master": f"local[{cores}]",
        "spark.app.name": "hashrec",
        "spark.driver.bindAddress": _LOOPBACK,
        "spark.driver.host": _LOOPBACK,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
        "spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={logging} {options}",
        "spark.driver.memory": f"{heap}m",
        "spark.driver.maxResultSize": "0",
        "spark.task.maxDirectResultSize": "100m",
        **({"spark.python.daemon.module": _DAEMON} if sys.platform == "linux" else {}),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": str(2 * cores),
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(2 * cores),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.icu.caseMappings.enabled": "false",  # its first use takes seconds
        # As in Spark 4. Spark 3.5 would refuse a date before 1582.
        **{
            f"spark.sql.parquet.{kind}RebaseModeIn{use}": "CORRECTED"
            for kind in ("datetime", "int96")
            for use in ("Read", "Write")
        },
        **{key: value for key, value in _FASTER.items() if key.startswith("spark.")},
        # A worker keeps the memory that it frees, rather than fault it in again on every pass.
        "spark.executorEnv.MALLOC_MMAP_MAX_": "0",
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**29),
        "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
        "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
        # Nothing crosses a network here, and factors do not compress.
        "spark.broadcast.compress": "false",
        "spark.broadcast.checksum": "false",
        "spark.shuffle.compress": "false",
        # Delta reads its log with many small queries, which are mostly planning and compiling.
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.constraintPropagation.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.legacy.parquet.nanosAsLong": "true",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }

"""Pick the engine that a session can run."""

from pyspark.sql import SparkSession

from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.connect import BlockStore, ConnectEngine
from hashrec_spark.engine.session import is_connect
from hashrec_spark.engine.settings import EngineSettings


def engine_for(
    spark: SparkSession, settings: EngineSettings, store: BlockStore | None = None
) -> Engine:
    """``store`` keeps the blocks on Spark Connect, where there may be no cache."""
    if is_connect(spark):
        return ConnectEngine(spark, settings, store)
    from hashrec_spark.engine.rdd import RddEngine  # a Connect client may have no RDD to import

    return RddEngine(spark, settings)

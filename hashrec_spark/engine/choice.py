"""Pick the engine that a session can run."""

from pyspark.sql import SparkSession

from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.connect import ConnectEngine, Shelf
from hashrec_spark.engine.session import is_connect
from hashrec_spark.engine.settings import EngineSettings


def engine_for(spark: SparkSession, settings: EngineSettings, shelf: Shelf | None = None) -> Engine:
    """``shelf`` keeps the blocks on Spark Connect, where there may be no cache."""
    if is_connect(spark):
        return ConnectEngine(spark, settings, shelf)
    from hashrec_spark.engine.rdd import RddEngine  # a Connect client may have no RDD to import

    return RddEngine(spark, settings)

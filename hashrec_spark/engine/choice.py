"""Pick the engine that a session can run."""

from pyspark.sql import SparkSession

from hashrec_spark.engine.base import Engine
from hashrec_spark.engine.rdd import RddEngine
from hashrec_spark.engine.settings import EngineSettings


def engine_for(spark: SparkSession, settings: EngineSettings) -> Engine:
    return RddEngine(spark, settings)

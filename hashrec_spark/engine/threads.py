"""Threads whose Spark jobs are cancelled and scheduled together with those of their maker."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from hashrec_spark.engine.session import is_connect

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def thread_pool(spark: SparkSession, workers: int | None = None) -> ThreadPoolExecutor:
    """Its threads have the caller's job group and scheduler pool or, on Connect, its tags."""
    if is_connect(spark):
        tags = list(spark.getTags())
        return ThreadPoolExecutor(workers, initializer=lambda: list(map(spark.addTag, tags)))
    context = spark.sparkContext._jsc.sc()
    properties = context.getLocalProperties().clone()
    # A query writes its own id into the properties, so each thread needs a copy.
    return ThreadPoolExecutor(
        workers, initializer=lambda: context.setLocalProperties(properties.clone())
    )

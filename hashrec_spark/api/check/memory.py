"""Estimate a run's memory from the size of its input. docs/deploy.md has the same sums."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import reduce
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from hashrec_spark.api.check.findings import Unsure
from hashrec_spark.api.check.inputs import ROWS, Inputs
from hashrec_spark.config import Config
from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.session import is_connect
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.io.input.settings import TIMESTAMP

COUNTING_SECONDS = 20.0
_MB = 2**20
_LIBRARIES, _TABLES = 300 * _MB, 100 * _MB
_PER_ID, _PER_BLOCK_ROW = 56, 100


class Need(NamedTuple):
    """In bytes."""

    storage: float
    worker: float
    driver: float


def estimate(
    config: Config, rows: int, entities: Sequence[int], timed: bool, most_shared_users: int
) -> Need:
    """``entities`` counts each id column. Users beyond that many stay on the executors."""
    *sources, _ = entities
    storage, block = rows * (65 if timed else 40), _PER_BLOCK_ROW
    if len(sources) > 1:
        each = 16 * config.model_settings(LHTDSettings).bits
        shard = min(each * max(sources), config.engine.broadcast_mb * _MB)
        held = each * (sum(entities) - max(sources)) + shard
    else:
        model = config.model_settings(DTMFSettings)
        assert isinstance(model, DTMFSettings)
        (users, items), factors = entities, 2 * model.width
        each = factors + model.bits // 8 + _PER_ID
        held = _TABLES + each * (items + users * (users <= most_shared_users))
        if users > most_shared_users:  # their factors are sent to the items' blocks
            storage += factors * (2 * rows + users * model.relaxed_iterations)
            block += factors
    worker = _LIBRARIES + held + block * min(rows, config.engine.block_size)
    return Need(storage + each * sum(entities), worker, _LIBRARIES + 2 * held)


def describe(inputs: Inputs) -> str:
    if not inputs.parts:
        raise Unsure("It was not estimated, as no interactions were read.")
    roles = inputs.checked[ROWS].tally.roles
    names = [name for name in inputs.layout.names if name in roles] or list(roles)[:2]
    cells = (
        part.rows.where(F.isnull("fault"))
        .select(*(f"cell_{part.positions[name]}" for name in names))
        .toDF(*names)
        for part in inputs.parts
    )
    texts = (own.select(*(own[name].cast("string") for name in names)) for own in cells)
    union = reduce(lambda a, b: a.union(b), texts)
    totals = union.agg(F.count("*"), *(F.approx_count_distinct(union[n], 0.02) for n in names))
    counted = _within(inputs.run.spark, totals, COUNTING_SECONDS)
    rows, *entities = counted or (100_000_000, *[1_000_000] * len(names))
    config = inputs.run.config
    with engine_for(inputs.run.spark, config.engine) as engine:
        need = estimate(config, rows, entities, TIMESTAMP in roles, engine.most_shared_users)
    storage, worker, driver = (f"{max(size / 2**30, 0.1):,.1f} GB" for size in need)
    sizes = " and ".join(f"{n:,} {name}s" for n, name in zip(entities, names, strict=True))
    text = (
        f"for {rows:,} rows of about {sizes}, allow\n"
        f"{storage} in the executors' memory or disks together,\n"
        f"{worker} outside the heap for each core's Python (spark.executor.memoryOverhead),\n"
        f"{driver} for the driver's heap, and as much for its Python"
    )
    if not counted:
        raise Unsure(f"The input was not counted in {COUNTING_SECONDS:g} s. As a guide, {text}")
    return text


def _within(spark: SparkSession, totals: DataFrame, seconds: float) -> Sequence[int] | None:
    """The one row of a query, or None if it had to be cancelled."""
    tag = uuid.uuid4().hex
    add, cancel = (
        (spark.addTag, spark.interruptTag)
        if is_connect(spark)
        else (spark.sparkContext.addJobTag, spark.sparkContext.cancelJobsWithTag)
    )

    def count() -> Sequence[int]:
        add(tag)  # for this thread alone
        return totals.collect()[0]

    with ThreadPoolExecutor(1) as pool:
        counting = pool.submit(count)
        try:
            return counting.result(seconds)
        except TimeoutError:
            while not counting.done():  # its job may not have started yet
                cancel(tag)
                wait([counting], 0.5)
            return None

"""spark-submit on_cluster.py ARGUMENTS: a gate and an update in a job group, and what else needs
a real cluster. It starts with one executor, and has I/O encryption."""

import os
import sys
import time

import numpy as np
from py4j.protocol import Py4JJavaError

from hashrec_spark.cli import main
from hashrec_spark.engine.rdd import RddEngine
from hashrec_spark.engine.session import get_session
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.engine.threads import thread_pool

spark = get_session()
context = spark.sparkContext
context.setJobGroup("nightly", "hashrec", interruptOnCancel=True)


def executor(_):
    time.sleep(0.2)
    return os.getcwd()


def the_cluster_grows(engine):
    blocks = engine.spread([0]).exchange(lambda _: [], lambda number, _: number, 16)
    assert blocks.rdd.getNumPartitions() == 16
    assert any(len(set(blocks.map(executor))) == 2 for _ in range(30))


def shards_can_be_read_twice(engine):
    rows = np.arange(3_000_000)
    sharded = Sharded.of(engine, [rows])
    assert len(sharded.shards) > 1
    assert sharded.whole().sum() == rows.sum()
    sums = engine.spread([0]).map(lambda _: [sharded.whole().sum() for _ in range(2)])
    assert list(sums) == [[rows.sum()] * 2]


def results_past_the_limit_arrive(engine):
    assert context.getConf().get("spark.driver.maxResultSize") == "20m"
    assert sum(map(len, engine.spread([2**22] * 8).map(os.urandom, 2**25))) == 2**25


def cancelling_reaches_other_threads(engine):
    with thread_pool(spark) as pool:
        work = pool.submit(list, engine.spread([120]).map(time.sleep))
        while not work.done():
            time.sleep(0.5)
            context.cancelJobGroup("nightly")
        failure = work.exception()
    assert isinstance(failure, Py4JJavaError)
    assert "cancelled" in str(failure)


with RddEngine(spark, EngineSettings()) as whole:
    the_cluster_grows(whole)
    results_past_the_limit_arrive(whole)
    cancelling_reaches_other_threads(whole)
with RddEngine(spark, EngineSettings(broadcast_mb=16)) as in_shards:
    shards_can_be_read_twice(in_shards)
*given, export = sys.argv[1:]
main(["gate", *given])
main(["update", *given, export])

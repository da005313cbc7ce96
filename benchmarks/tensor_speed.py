"""One epoch of LHTD on Spark, against its bare kernel on the same cores. The data is generated.

python -m benchmarks.tensor_speed [--rows 10000000] [--users 1000000] [--epochs 3]
"""

import argparse
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from hashrec_spark.engine.rdd import RddEngine
from hashrec_spark.engine.session import get_session
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.evaluation.splits import draw
from hashrec_spark.families.data import prepare
from hashrec_spark.families.lhtd.rounds import Round
from hashrec_spark.families.lhtd.rows import owning_column
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import LHTDTrainer
from hashrec_spark.kernels import tensor_ranking
from hashrec_spark.layout import VALUE, Layout

LAYOUT = Layout(names=("user", "item", "tag"))
ITEMS, TAGS, TASTES = 100_000, 10_000, 50


def generated(spark, rows, users):
    """Items and tags follow a power law, and a tag tells the taste of its user or its item."""

    def skewed(count, seed):
        return F.floor(30 * F.pow(1 + count / 30, draw(["id"], seed)) - 30)

    user, item = F.col("id") % users, skewed(ITEMS, 1)
    taste = F.when(draw(["id"], 2) < 0.5, user).otherwise(item) % TASTES
    columns = user, item, skewed(TAGS // TASTES, 3) * TASTES + taste, F.lit(1.0)
    return spark.range(rows).select(*columns).toDF(*LAYOUT.keys, VALUE)


def bare_seconds(trainer, cores):
    """The kernel alone, a thread a core, on blocks whose every input is ready beforehand."""
    s, objective = trainer.settings, trainer.objective
    work = Round(trainer.tables, owning_column(trainer.data), s.bits, (0,), objective.sample, None)
    random, ready = np.random.default_rng(0), []
    for block in trainer.blocks.map(lambda block: block):
        local = work.gather(block, random)
        tables = tensor_ranking.Tables(local.sources, local.targets, local.dictionary)
        ready.append((tables, objective.batches(local, random)))

    def run(pair):
        return tensor_ranking.run(*pair, 1.2, s.mu, s.learning_rate)

    tables, batches = ready[0]
    run((tables, batches._replace(negatives=batches.negatives[:1])))  # loads the compiled code
    with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:
        start = time.perf_counter()
        list(pool.map(run, ready))
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    spark = get_session()
    with RddEngine(spark, EngineSettings()) as engine:
        start = time.perf_counter()
        data = prepare(engine, LAYOUT, generated(spark, args.rows, args.users))
        trainer = LHTDTrainer(data, LHTDSettings())
        print(f"{data.counts}, {trainer.blocks.count} blocks")
        print(f"generating, packing and counting: {time.perf_counter() - start:.1f} s")
        for epoch in range(1, args.epochs + 1):
            start = time.perf_counter()
            loss = trainer.step().objective
            seconds = time.perf_counter() - start
            print(f"epoch {epoch}: {seconds:.1f} s, loss {loss:.4g}", flush=True)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(f"peak memory of the driver's Python: {peak:.0f} MB")
        bare = bare_seconds(trainer, spark.sparkContext.defaultParallelism)
        print(f"bare kernel: {bare:.1f} s; the last epoch took {seconds / bare:.2f} times that")


if __name__ == "__main__":
    main()

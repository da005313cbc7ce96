"""The same amount of data under skew, under a small broadcast budget, and on one core."""

import json
import os
import subprocess
import sys

from pyspark.sql import functions as F

from benchmarks.speed import common
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation.generated import DOUBAN

BUDGET_MB = 2  # the users' factors take 16


def shapes(options):
    even, spark = common.planted(options, "douban"), get_session()

    def skewed(name, rows, user, item):
        """Swap that many ratings for those of one user or of one item."""
        added = spark.range(rows).select(
            user.alias("user"), item.alias("item"), F.lit(5.0).alias("rating")
        )
        kept = common.read(even["input.interactions"]).sample(1 - rows / DOUBAN.ratings, seed=0)
        return even | {"input.interactions": common.delta(options, name, lambda: kept.union(added))}

    one = F.lit(-1).cast("long")
    cases = {
        "even": even,
        "one item rated by everyone": skewed("hit", DOUBAN.users, F.col("id"), one),
        "one user with a million events": skewed("bot", 10**6, one, F.col("id") % DOUBAN.items),
        "small budget": even | {"engine.broadcast_mb": BUDGET_MB},
    }
    common.warm_up(options)
    common.fresh_run(even)
    figures, digests = {}, {}
    for name, settings in cases.items():
        with common.scratch() as warehouse:
            figures[name] = common.command("run", warehouse, settings)
            lists = common.read(f"{warehouse}/hashrec/recommendations")
            digests[name] = lists.select(F.bit_xor(F.xxhash64("*"))).first()[0]
    return figures | {
        "same lists under the small budget": digests["even"] == digests["small budget"]
    }


def cores(options):
    """Each count of cores gets a process that is pinned to them, and the median of three runs."""
    program = (
        "import json, os, sys, types; os.sched_setaffinity(0, json.loads(sys.argv[1]))\n"
        "from benchmarks.speed import common\n"
        "options = types.SimpleNamespace(cache=sys.argv[2])\n"
        "inputs = common.planted(options, 'douban'); common.warm_up(options)\n"
        "print(json.dumps(common.median([common.fresh_run(inputs) for _ in range(3)])))"
    )
    figures = {}
    for count in (1, 2):
        chosen = json.dumps(sorted(os.sched_getaffinity(0))[:count])
        said = subprocess.check_output(
            [sys.executable, "-c", program, chosen, options.cache], text=True
        )
        figures[count] = json.loads(said.splitlines()[-1])
    return figures

"""The same amount of data under skew, and on one core."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
from pyspark.sql import functions as F

from benchmarks.speed import common
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation.generated import DOUBAN

SIZE = DOUBAN.times(0.25)


def shapes(options):
    """Runs that also publish `bought_together`. In the even one, a basket is a user's day."""
    spark, planted = get_session(), common.planted(options, "quarter", SIZE)
    plain = common.read(planted["input.interactions"])
    first, last = plain.agg(F.min("timestamp"), F.max("timestamp")).first()
    day = F.col("user") * 10**5 + F.floor(F.col("timestamp") / 86_400)

    def skewed(name, count, user, item, basket=None):
        """Swap that many rows for those of one user, one item or one basket."""
        time = F.lit(last) if basket is not None else first + F.pmod(F.xxhash64("id"), last - first)
        columns = {"user": user, "item": item, "rating": F.lit(5.0), "timestamp": time}
        added = spark.range(count).select(*(own.alias(key) for key, own in columns.items()))
        kept = plain.sample(1 - count / SIZE.ratings, seed=0).withColumn("basket", day)
        rows = kept.union(added.withColumn("basket", day if basket is None else basket))
        path = common.delta(options, name, lambda: rows)
        return planted | {"input.interactions": path, "recommend.publish": ["bought_together"]}

    one, number = F.lit(-1).cast("long"), F.col("id")
    cases = {
        "even": skewed("even", 0, one, one),
        "one item that everybody has": skewed("hit", SIZE.users, number, one),
        "one user with a million events": skewed("bot", 10**6, one, number % SIZE.items),
        "a basket of 50,000 lines": skewed("pallet", 50_000, one, number % SIZE.items, one),
    }
    common.fresh_run(cases["even"])
    figures = {}
    for name, settings in cases.items():
        figures[name] = common.fresh_run(settings) | {"workers' peak so far, MB": _peak()}
    return figures


def _peak():
    """The most memory that any Python worker has held."""
    workers = [p for p in psutil.Process().children(recursive=True) if "python" in p.name()]
    statuses = (Path(f"/proc/{worker.pid}/status").read_text() for worker in workers)
    return max(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses) // 1024


def cores(options):
    """Each count of cores gets a process that is pinned to them, and the median of its runs."""
    program = (
        "import json, os, sys, types; os.sched_setaffinity(0, json.loads(sys.argv[1]))\n"
        "from benchmarks.speed import common\n"
        "options = types.SimpleNamespace(cache=sys.argv[2])\n"
        f"rounds = range({options.rounds})\n"
        "inputs = common.planted(options, 'douban'); common.warm_up(options)\n"
        "print(json.dumps(common.median([common.fresh_run(inputs) for _ in rounds])))"
    )
    figures = {}
    for count in (1, 2):
        chosen = json.dumps(sorted(os.sched_getaffinity(0))[:count])
        said = subprocess.check_output(
            [sys.executable, "-c", program, chosen, options.cache], text=True
        )
        figures[count] = json.loads(said.splitlines()[-1])
    return figures

"""Ingest of Douban-size text, against a bare Spark read and Delta write of the same file."""

import statistics

from pyarrow import csv

from benchmarks.speed import common
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import generated

ROUNDS = 3


def ingest(_):
    """The bare job is given the schema and checks nothing. One more round warms the JVM up."""
    with common.scratch() as folder:
        path, plain = f"{folder}/ratings.txt", csv.WriteOptions(include_header=False, delimiter=" ")
        csv.write_csv(generated.ratings(generated.DOUBAN), path, plain)

        def bare(to):
            rows = get_session().read.csv(path, "user long, item long, rating double", sep=" ")
            rows.write.format("delta").save(to)

        def stage(to):
            common.command("ingest", to, {"input.interactions": path})

        rounds = [
            {
                job.__name__: common.seconds(job, f"{folder}/{job.__name__}{n}")
                for job in (bare, stage)
            }
            for n in range(ROUNDS + 1)
        ]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in rounds[0]}

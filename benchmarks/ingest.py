"""Ingest against a bare Spark read and Delta write of the same rows. The data is generated.

python benchmarks/ingest.py [--scale 1.0] [--rounds 3] [--input text delta]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from pyarrow import csv

from hashrec_spark import pipeline
from hashrec_spark.config import Config
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import generated
from hashrec_spark.ingest.settings import InputSettings
from hashrec_spark.ingest.stage import load
from hashrec_spark.store.warehouse import Warehouse


def compare(spark, kind, source, folder, rounds):
    """The bare job is given the schema and checks nothing. One more round warms the JVM up."""
    settings = InputSettings(interactions=source)

    def bare(to):
        if kind == "text":
            rows = spark.read.csv(source, "user long, item long, rating double", sep=" ")
        else:
            rows = spark.read.format("delta").load(source)
        rows.write.format("delta").save(to)

    jobs = {
        "bare read and write": bare,
        "read, check and store": lambda to: load(Warehouse(spark, to, "b"), settings, "run", None),
        "the whole stage, with merging and packing": lambda to: pipeline.execute(
            "ingest", Config(warehouse=to, input=settings), spark
        ),
    }
    seconds = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job(tempfile.mkdtemp(dir=folder))
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        ratio = median / medians["bare read and write"]
        print(f"{kind}: {name}: {median:.1f} s, {ratio:.2f} times the bare job", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="as a share of Douban's size")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--input", nargs="+", choices=["text", "delta"], default=["text", "delta"])
    options = parser.parse_args()
    rows = generated.ratings(generated.DOUBAN.times(options.scale))
    print(f"{len(rows):,} generated ratings", flush=True)
    spark = get_session()
    with tempfile.TemporaryDirectory() as folder:
        sources = {kind: str(Path(folder, kind)) for kind in ("text", "delta")}
        csv.write_csv(rows, sources["text"], csv.WriteOptions(include_header=False, delimiter=" "))
        del rows
        if "delta" in options.input:
            typed = spark.read.csv(sources["text"], "user long, item long, rating double", sep=" ")
            typed.write.format("delta").save(sources["delta"])
        for kind in options.input:
            compare(spark, kind, sources[kind], folder, options.rounds)


if __name__ == "__main__":
    main()

"""A whole process on 1,000 rows, against a bare script that copies them into one Delta table."""

import os
import subprocess
import sys

from pyarrow import csv

from benchmarks.speed.common import scratch, seconds
from hashrec_spark.evaluation import generated

BARE = """
import sys
from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

builder = SparkSession.builder.master("local[*]").config(map={
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
})
spark = configure_spark_with_delta_pip(builder).getOrCreate()
spark.read.csv(sys.argv[1], header=True).write.format("delta").save(sys.argv[2])
"""


def startup(_):
    """Each runs twice, into an empty folder, and the second time counts."""
    with scratch() as folder:
        csv.write_csv(generated.ratings(generated.Size(100, 80, 1000, 0, 4)), f"{folder}/in.csv")
        ours = sys.executable, "-m", "hashrec_spark.cli"
        commands = {
            "bare": (sys.executable, "-c", BARE, "in.csv"),
            "run": (*ours, "run", "--interactions", "in.csv", "--warehouse"),
            "help": (*ours, "--help"),
        }

        def process(*command):
            environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        return {
            name: [seconds(process, *command, f"{folder}/{name}{n}") for n in (1, 2)][1]
            for name, command in commands.items()
        }

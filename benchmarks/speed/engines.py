"""`hashrec run` on a local Spark Connect server, against classic Spark on the same input.

python -m benchmarks.speed.engines [SHARE OF DOUBAN'S SIZE]

Both are warm. Classic Spark is timed with its short way to local tables, and through Delta's
connector, as on a cluster and on Connect.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.speed import common
from hashrec_spark.evaluation import generated
from tests.platform.conftest import ROOT, connect_server, environment


def timed(folder):
    def run(name, scheme=""):
        files = {"interactions": "ratings", "trust": "trust"}
        inputs = {f"input.{k}": f"{folder}/{name}-{v}.parquet" for k, v in files.items()}
        return common.fresh_run(inputs, scheme)

    run("small", common.CONNECTOR)
    figures = {"connector": run("large", common.CONNECTOR)}
    return figures if "SPARK_REMOTE" in os.environ else figures | {"local tables": run("large")}


def engines(share=0.25):
    with common.scratch() as folder:
        for name, size in (("small", common.SMALL), ("large", generated.DOUBAN.times(share))):
            pq.write_table(generated.ratings(size, timed=True), f"{folder}/{name}-ratings.parquet")
            pq.write_table(generated.links(size), f"{folder}/{name}-trust.parquet")

        def in_process(env):
            program = f"import json, {__spec__.name} as e; print(json.dumps(e.timed({folder!r})))"
            said = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
            return json.loads(said.splitlines()[-1])

        with connect_server(Path(folder), "8g", JAVA_TOOL_OPTIONS="") as env:
            figures = {"connect": in_process(env)}
        return figures | {"classic": in_process(environment(PYTHONPATH=ROOT, JAVA_TOOL_OPTIONS=""))}


if __name__ == "__main__":
    print(json.dumps(engines(*map(float, sys.argv[1:])), indent=1))

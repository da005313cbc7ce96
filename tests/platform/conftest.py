import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from pyarrow import csv
from pyspark.find_spark_home import _find_spark_home

from hashrec_spark.engine import jvm
from hashrec_spark.evaluation import generated
from tests.support import SIZE

ROOT = Path(__file__).parents[2]
SPARK = Path(_find_spark_home())
LOOPBACK = "127.0.0.1"
ON_LOOPBACK = {
    "spark.driver.host": LOOPBACK,
    "spark.driver.bindAddress": LOOPBACK,
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
}
# These JVMs are short-lived, so the optimising compiler would cost more than it saves.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"


def environment(**more):
    """For a child process, with no trace of a session that this process may have started."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("SPARK", "PYSPARK", "PYTHON"))}
    own = {"SPARK_LOCAL_IP": LOOPBACK, "JAVA_TOOL_OPTIONS": QUICK_JVM}
    return kept | own | {"MLFLOW_DISABLE_TELEMETRY": "true"} | {k: str(v) for k, v in more.items()}


def conf(settings):
    return [f"--conf={key}={value}" for key, value in settings.items()]


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def run(command, folder, env=None):
    done = subprocess.run(
        [*map(str, command)], cwd=folder, env=env or environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, re.sub(r"\n\tat .*", "", done.stdout + done.stderr)[-6000:]
    return done.stdout


@contextmanager
def started(command, log, env):
    """A process that is ended afterwards, together with those that it started."""
    with log.open("w") as output:
        process = psutil.Popen(
            [*map(str, command)], cwd=log.parent, env=env, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def wait_for(condition, process, log, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, log.read_text()[-6000:]
        assert time.monotonic() < deadline, log.read_text()[-6000:]
        time.sleep(0.05)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    pq.write_table(generated.ratings(SIZE), folder / "ratings.parquet")
    pq.write_table(generated.links(SIZE), folder / "trust.parquet")
    csv.write_csv(generated.tags(SIZE._replace(ratings=3000), 20), folder / "tags.csv")
    return folder


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("server")) as client:
        yield client


@contextmanager
def connect_server(folder, memory="2g", **more):
    """Give the environment of a client of a real Spark Connect server."""
    log, port = folder / "log", free_port()
    settings = ON_LOOPBACK | {
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": port,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jvm.delta_jars())),
    }
    command = [
        SPARK / "bin" / "spark-submit",
        "--class=org.apache.spark.sql.connect.service.SparkConnectServer",
        "--master=local[2]",
        f"--driver-memory={memory}",
        f"--properties-file={ROOT / 'deploy' / 'spark.properties'}",
        *conf(settings),
        "spark-internal",
    ]
    env = environment(SPARK_HOME=SPARK, PYSPARK_PYTHON=sys.executable, PYTHONPATH=ROOT, **more)
    env["SPARK_LOCAL_DIRS"] = str(folder / "scratch")  # a server that is killed clears nothing
    with started(command, log, env) as server:
        wait_for(lambda: "Spark Connect server started" in log.read_text(), server, log)
        yield environment(SPARK_REMOTE=f"sc://{LOOPBACK}:{port}", PYTHONPATH=ROOT, HASHREC_TRACE=1)

"""The scripts in jobs/ on a standalone cluster that has only the packed environment."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from hashrec_spark.cli import main
from hashrec_spark.engine import jvm
from tests.platform.conftest import (
    LOOPBACK,
    ON_LOOPBACK,
    ROOT,
    SPARK,
    conf,
    environment,
    free_port,
    run,
    started,
    wait_for,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cluster is started on Linux")


class Cluster:
    def __init__(self, folder, stack):
        self.folder, port = folder, free_port()
        self.url = f"spark://{LOOPBACK}:{port}"
        # The interpreter that the virtual environment was made from, and a home that is no folder.
        path = [Path(sys.base_prefix, "bin"), Path(shutil.which("java")).parent, "/usr/bin", "/bin"]
        self.env = environment(
            PATH=os.pathsep.join(map(str, path)),
            HOME=os.devnull,
            SPARK_HOME=SPARK,
            SPARK_SCALA_VERSION="2.13",
            SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
            PEX_ROOT=folder / "unpacked",
        )
        self._start(stack, "master", "master.Master", "elected leader", "--port", port)
        self.workers = [
            self._start(
                stack,
                name,
                "worker.Worker",
                "Successfully registered",
                *("--cores", 1, "--memory", "1g", "--work-dir", folder / name, self.url),
            )
            for name in ("worker-1", "worker-2")
        ]

    def _start(self, stack, name, kind, ready, *arguments):
        log = self.folder / f"{name}.log"
        command = [SPARK / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", LOOPBACK, "--webui-port", free_port(), *arguments]
        process = stack.enter_context(started(command, log, self.env))
        wait_for(lambda: ready in log.read_text(), process, log)
        return process

    def submit(self, job, *arguments, kill_when=None):
        """Run a job, and return its event log. ``kill_when`` sees its output and that log."""
        log, events = self.folder / f"{job}.log", self.folder / f"{job}-events"
        events.mkdir()
        settings = ON_LOOPBACK | {
            "spark.pyspark.driver.python": self.folder / "hashrec.pex",
            "spark.executorEnv.PEX_ROOT": self.env["PEX_ROOT"],  # so that numba compiles once
            "spark.executor.bindAddress": LOOPBACK,
            "spark.cores.max": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": events,
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
        }
        command = [
            SPARK / "bin" / "spark-submit",
            f"--master={self.url}",
            f"--properties-file={self.folder / 'spark.properties'}",
            "--load-spark-defaults",
            f"--jars={','.join(map(str, jvm.delta_jars()))}",
            f"--files={self.folder / 'hashrec.pex'}",
            *conf(settings),
            self.folder / "jobs" / f"{job}.py",
            *arguments,
        ]

        def history():
            return "".join(path.read_text() for path in events.glob("app-*"))

        with started(command, log, self.env) as driver:
            if kill_when:
                wait_for(lambda: kill_when(log.read_text(), history()), driver, log)
                (executor,) = (c for c in self.workers[0].children() if c.name() == "java")
                executor.kill()
            assert driver.wait(600) == 0, log.read_text()[-6000:]
        return history()


@pytest.fixture
def cluster(tmp_path):
    pack = [ROOT / "deploy" / "pack.sh", tmp_path / "hashrec.pex", "--no-compress"]
    run(pack, tmp_path, environment(PYTHON=sys.executable, PEX_ROOT=tmp_path / "unpacked"))
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    shutil.copy(ROOT / "deploy" / "spark.properties", tmp_path)
    with ExitStack() as stack:
        for name in ("unpacked", "worker-1", "worker-2"):  # each holds the whole environment
            stack.callback(shutil.rmtree, tmp_path / name, ignore_errors=True)
        yield Cluster(tmp_path, stack)


def scoring_has_begun(_, events):
    """The plan that writes the lists is the only one to unpickle rows."""
    later = events.partition("unpickled")[2].splitlines()
    return any("SparkListenerJobStart" in event and "MapInArrow" in event for event in later)


def test_lists_equal_local_modes_though_executors_are_killed(cluster, spark, inputs, tmp_path):
    given = [f"--interactions={inputs / 'ratings.parquet'}", f"--trust={inputs / 'trust.parquet'}"]
    (config := tmp_path / "shop.toml").write_text("model.relaxed_iterations = 4")
    given += [str(config)]
    main(["run", *given, f"--warehouse={tmp_path / 'local'}", f"--export={tmp_path / 'local.csv'}"])
    expected = (tmp_path / "local.csv").read_text()
    assert expected.count("\n") == 4001

    given += [f"--warehouse={tmp_path / 'shared'}"]
    export = f"--export={tmp_path / 'cluster.csv'}"
    cluster.submit("ingest", *given)
    training = cluster.submit("train", *given, kill_when=lambda log, _: "iteration 2/" in log)
    scoring = cluster.submit("recommend", *given, kill_when=scoring_has_begun)
    cluster.submit("export", *given, export)
    assert "exited with code 137" in training
    assert "ExecutorLostFailure" in scoring
    assert (tmp_path / "cluster.csv").read_text() == expected
    # The kernels were compiled from the packed copy, not from the checkout.
    assert any((tmp_path / "unpacked").rglob("hashrec_spark/kernels/__pycache__/topk*.nbi"))

    # With nothing new to check or to fold in, these two must leave the lists as they are.
    (tmp_path / "cluster.csv").unlink()
    cluster.submit("gate", *given)
    cluster.submit("update", *given, export)
    assert (tmp_path / "cluster.csv").read_text() == expected

"""The scripts in jobs/ on a standalone cluster that has only the packed environment."""

import json
import shutil
import sys
from contextlib import ExitStack

import pytest

from hashrec_spark.kernels import PORTABLE
from tests.platform.conftest import ROOT, environment, run, wait_for
from tests.platform.standalone import Cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cluster is started on Linux")
BOTH_AT_ONCE = {"spark.cores.max": 2, "spark.scheduler.minRegisteredResourcesRatio": 1}
GROWING = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.minExecutors": 1,
    "spark.dynamicAllocation.maxExecutors": 2,
}


def submit(cluster, job, *arguments, kill_when=None, settings=BOTH_AT_ONCE):
    """Run a job, and return its event log. ``kill_when`` sees its output and that log."""
    folder = cluster.folder
    log, events = folder / f"{job}.log", folder / f"{job}-events"
    events.mkdir()
    settings = settings | {
        "spark.files": folder / "hashrec.pex",
        "spark.pyspark.driver.python": folder / "hashrec.pex",
        "spark.executorEnv.PEX_ROOT": cluster.env["PEX_ROOT"],  # so that it is unpacked once
        "spark.io.encryption.enabled": "true",
        "spark.sql.catalogImplementation": "hive",  # with its metastore in the folder
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": events,
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }

    def history():
        return "".join(path.read_text() for path in events.glob("app-*"))

    with cluster.submitted(folder / "jobs" / f"{job}.py", arguments, settings, log) as driver:
        if kill_when:
            wait_for(lambda: kill_when(log.read_text(), history()), driver, log)
            cluster.kill_an_executor()
        assert driver.wait(600) == 0, log.read_text()[-6000:]
    for copy in folder.glob("worker-*/app-*/*/hashrec.pex"):  # each executor was sent its own
        copy.unlink()
    return history()


@pytest.fixture
def cluster(tmp_path):
    pack = [ROOT / "deploy" / "pack.sh", tmp_path / "hashrec.pex", "--no-compress"]
    run(pack, tmp_path, environment(PYTHON=sys.executable, PEX_ROOT=tmp_path / "unpacked"))
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    shutil.copy(ROOT / "tests" / "platform" / "on_cluster.py", tmp_path / "jobs")
    with ExitStack() as stack:
        for name in ("unpacked", "worker-1", "worker-2"):  # each holds the whole environment
            stack.callback(shutil.rmtree, tmp_path / name, ignore_errors=True)
        yield Cluster(tmp_path, stack, PEX_ROOT=tmp_path / "unpacked")


def scoring_has_begun(_, events):
    """The plan that writes the lists is the only one to unpickle rows."""
    later = events.partition("unpickled")[2].splitlines()
    return any("SparkListenerJobStart" in event and "MapInArrow" in event for event in later)


def test_lists_equal_local_modes_though_executors_are_killed(cluster, inputs, tmp_path):
    given = [f"--interactions={inputs / 'ratings.parquet'}", f"--trust={inputs / 'trust.parquet'}"]
    (config := tmp_path / "shop.toml").write_text("model.relaxed_iterations = 4")
    given += [str(config)]
    # A CPU with wider vectors than the pex's kernels use would round its sums differently.
    as_packed = environment(NUMBA_CPU_NAME=PORTABLE[0], NUMBA_CPU_FEATURES=PORTABLE[1])
    local = [f"--warehouse={tmp_path / 'local'}", f"--export={tmp_path / 'local.csv'}"]
    run([sys.executable, "-m", "hashrec_spark.cli", "run", *given, *local], tmp_path, as_packed)
    expected = (tmp_path / "local.csv").read_text()
    assert expected.count("\n") == 4001

    # So little may be broadcast that the users stay apart, and the items travel as shards.
    given += ["--warehouse=spark_catalog.recs", "--set=engine.broadcast_mb=0.025"]
    export = f"--export={tmp_path / 'cluster.csv'}"
    submit(cluster, "ingest", *given)
    training = submit(cluster, "train", *given, kill_when=lambda log, _: "iteration 2/" in log)
    scoring = submit(cluster, "recommend", *given, kill_when=scoring_has_begun)
    submit(cluster, "export", *given, export)
    assert "exited with code 137" in training
    assert "ExecutorLostFailure" in scoring
    assert (tmp_path / "cluster.csv").read_text() == expected
    # The kernels are those of the packed copy, not of the checkout.
    assert any((tmp_path / "unpacked").rglob("hashrec_spark/kernels/compiled/*.kernel"))

    # With nothing new to check or to fold in, the gate and an update leave the lists as they are.
    (tmp_path / "cluster.csv").unlink()
    settings = GROWING | {"spark.driver.maxResultSize": "20m"}
    events = submit(cluster, "on_cluster", *given, export, settings=settings).splitlines()
    assert (tmp_path / "cluster.csv").read_text() == expected
    jobs = [json.loads(event) for event in events if "SparkListenerJobStart" in event]
    assert {job["Properties"].get("spark.jobGroup.id") for job in jobs} == {"nightly"}

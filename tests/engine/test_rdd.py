from pathlib import Path

import pyarrow as pa
import pytest

from hashrec_spark.engine import blobs, jvm
from hashrec_spark.engine.rdd import RddEngine
from hashrec_spark.engine.session import tuned
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import SetupError
from tests.support import by_id, fit, planted


def test_spark_equals_the_kernels_in_process_whatever_the_order_and_the_tasks(spark, monkeypatch):
    rows, trust = planted()
    settings = {"relaxed_iterations": 2, "bits": 64}
    data, local, _ = fit(rows, trust, **settings)
    for tasks, partitions in ((1, 1), (3, 9)):
        monkeypatch.setattr(RddEngine, "tasks", lambda _, blocks, n=tasks: min(blocks, n))
        frames = [spark.createDataFrame(t[::-1]).repartition(partitions) for t in (rows, trust)]
        with RddEngine(spark, EngineSettings()) as engine:
            spread, remote, _ = fit(*frames, engine=engine, **settings)
            for key in local.parameters.entities:
                assert by_id(spread, remote.parameters, *key) == by_id(data, local.parameters, *key)


@pytest.mark.slow
def test_a_hundred_iterations_leave_no_broadcasts_behind(spark):
    rows = spark.createDataFrame(planted()[0]).coalesce(1)
    files = Path(spark.sparkContext._temp_dir)
    before, cached = set(files.iterdir()), spark.sparkContext._jsc.getPersistentRDDs().size()
    with RddEngine(spark, EngineSettings()) as engine:
        _, fitted, _ = fit(rows, engine=engine, relaxed_iterations=100, tolerance=0)
        assert len(fitted.figures["steps"]) == 101
        assert len(set(files.iterdir()) - before) < 20
    assert set(files.iterdir()) <= before
    assert spark.sparkContext._jsc.getPersistentRDDs().size() <= cached


def test_the_embedded_session_is_on_loopback_with_no_ui(spark):
    assert spark.conf.get("spark.driver.bindAddress") == "127.0.0.1"
    assert spark.sparkContext.uiWebUrl is None


@pytest.mark.parametrize(
    ("version", "message"),
    [(None, "Java was not found"), ("1.8.0_292", "Java 8 is too old"), ("11.0.2", "Java 11")],
)
def test_a_missing_or_old_java_is_one_line(tmp_path, monkeypatch, version, message):
    (tmp_path / "bin").mkdir()
    if version:
        (tmp_path / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk version \"{version}\"' >&2\n")
        (tmp_path / "bin/java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(SetupError, match=f"^{message}.*Install a JDK 17"):
        jvm.require_java()


def test_a_missing_extra_says_what_to_install():
    with pytest.raises(SetupError, match=r"hashrec-spark\[spark\]"):
        jvm.version_of("not-installed")


def test_a_task_s_rows_do_not_cross_as_one_arrow_batch(spark, monkeypatch):
    """One batch overflows at 2 GiB. Here a task makes 80 MB, in blobs of 1 MB."""

    def make(_):
        return (pa.record_batch({"blob": [bytes(2**20)]}) for _ in range(80))

    def sizes(batches):
        return (pa.record_batch({"size": [batch.nbytes]}) for batch in batches)

    monkeypatch.setattr(blobs, "unpickled", sizes)
    with tuned(spark), RddEngine(spark, EngineSettings()) as engine:
        engine.scan([(spark.range(1), iter)])  # lifts the limit, for itself alone
        found = [row.size for row in engine.spread([0]).frame(make, "size long").collect()]
    assert sum(found) > 80 * 2**20
    assert max(found) < 70 * 2**20

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.engine import blobs, jvm
from hashrec_spark.engine.rdd import RddEngine
from hashrec_spark.engine.session import _overridden
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import SetupError
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests.support import as_frame, by_id, fit, lists, planted


def test_spark_equals_the_kernels_in_process_whatever_the_order_and_the_tasks(spark, monkeypatch):
    rows, trust = planted()
    settings = {"relaxed_iterations": 2, "bits": 64}
    data, local, trained = fit(rows, trust, **settings)
    expected = lists(data, local.parameters, trained)
    for cores, partitions, shared_users in ((1, 1, 1000), (3, 9, 0)):
        monkeypatch.setattr(RddEngine, "cores", cores)
        frames = [as_frame(spark, t[::-1]).repartition(partitions) for t in (rows, trust)]
        with RddEngine(spark, EngineSettings()) as engine:
            engine.most_shared_users = shared_users
            spread, remote, _ = fit(*frames, engine=engine, **settings)
            for key in local.parameters.entities:
                assert by_id(spread, remote.parameters, *key) == by_id(data, local.parameters, *key)
            assert spread.spaces["user"].apart == (not shared_users)
            made = lister(spread, remote.parameters, trained, RecommendSettings()).rows(spread)
            found = made.frame().toPandas().sort_values(["user", "rank"], ignore_index=True)
            assert found.to_csv() == expected.to_csv()


def test_a_task_reads_shared_rows_from_the_start_of_a_cache_line(spark):
    rows = np.arange(2**18, dtype=np.uint16).reshape(-1, 64)

    def read(_):
        return [(table.whole().ctypes.data % 64, table.whole()[-1].tolist()) for table in tables]

    with RddEngine(spark, EngineSettings(broadcast_mb=0.3)) as engine:
        tables = [Sharded.of(engine, [own]) for own in (rows, rows[-2000:], rows[-99:], rows[-9:])]
        assert [len(table.shards) for table in tables] == [2, 1, 1, 1]
        assert list(engine.spread([0]).map(read)) == [[(0, rows[-1].tolist())] * 4]


@pytest.mark.slow
def test_a_hundred_iterations_leave_no_broadcasts_behind(spark):
    rows = as_frame(spark, planted()[0]).coalesce(1)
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
        jvm.require_java("1g")


def test_a_missing_extra_says_what_to_install():
    with pytest.raises(SetupError, match=r"hashrec-spark\[spark\]"):
        jvm.version_of("not-installed")


def test_a_task_s_rows_do_not_cross_as_one_arrow_batch(spark, monkeypatch):
    """One batch overflows at 2 GiB, and Spark 3.5 limits only its rows. Here they are 1,000."""

    def make(_):
        return (pa.RecordBatch.from_pydict({"blob": [bytes(2**20)]}) for _ in range(8))

    def sizes(batches):
        return (pa.RecordBatch.from_pydict({"size": [batch.nbytes]}) for batch in batches)

    monkeypatch.setattr(blobs, "unpickled", sizes)
    limit = "spark.sql.execution.arrow.maxRecordsPerBatch"
    with _overridden(spark, {limit: "1000"}), RddEngine(spark, EngineSettings()) as engine:
        found = [row.size for row in engine.spread([0]).frame(make, "size long").collect()]
    assert sum(found) > 8 * 2**20
    assert max(found) < 2**20


@given(st.lists(st.binary(max_size=40)), st.integers(1, 30), st.integers(1, 9))
def test_fragments_join_again_wherever_batches_end(values, size, rows):
    pieces = [piece for value in values for piece in blobs.fragments(value, size)]
    whole = pa.table({"blob": pa.array(pieces, pa.binary())})
    assert list(blobs.unpickled(whole.to_batches(rows))) == values


def test_results_return_in_waves_whatever_the_cores(spark, monkeypatch):
    monkeypatch.setattr(RddEngine, "cores", 64)
    context, jobs = spark.sparkContext, []
    run = context.runJob
    monkeypatch.setattr(context, "runJob", lambda *own: jobs.append(own[2]) or run(*own))
    with RddEngine(spark, EngineSettings()) as engine:
        assert list(engine.spread(range(4)).map(str, 2 * engine.wave_bytes)) == list("0123")
    assert jobs == [[0, 1], [2, 3]]

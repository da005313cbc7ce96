"""`hashrec check` as a client of a Spark Connect server."""

import sys

from tests.platform.conftest import run


def test_check_works_on_connect_and_leaves_nothing(connect, inputs, tmp_path):
    given = f"--interactions={inputs / 'ratings.parquet'}", f"--warehouse={tmp_path / 'tables'}"
    command = [sys.executable, "-m", "hashrec_spark.cli", "check", *given, "--export=out/recs.csv"]
    report = run(command, tmp_path, connect)
    assert "through Connect" in report
    assert "for 8,000 rows" in report
    assert {line.split()[0] for line in report.splitlines() if line[0] != " "} == {"ok"}
    assert not list(tmp_path.iterdir())

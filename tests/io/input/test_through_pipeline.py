import logging

import pytest

from hashrec_spark.api import commands as pipeline
from hashrec_spark.config import Config
from hashrec_spark.errors import DataError
from hashrec_spark.io.input.settings import InputSettings


def ingest(spark, tmp_path, **settings):
    config = Config(warehouse=str(tmp_path / "warehouse"), input=InputSettings(**settings))
    pipeline.execute("ingest", config, spark)


def test_the_summary_of_appended_days_counts_them_as_one(spark, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hashrec")
    (tmp_path / "1.csv").write_text("user,item,rating\n1,7,0\n4294967297,7,4\n")
    (tmp_path / "2.csv").write_text("user,item,rating\n1,007,5\n1,7,2\n1,,2\n")
    (tmp_path / "trust.csv").write_text("truster,trustee,weight\n1,ann,1\n1,1,1\n4294967297,1,-1\n")
    ingest(spark, tmp_path, interactions=str(tmp_path / "1.csv"), trust=str(tmp_path / "trust.csv"))
    caplog.clear()
    ingest(spark, tmp_path, interactions=str(tmp_path / "?.csv"), append=True, max_rejected=0.5)
    assert "interactions: 5 rows read, 3 kept, 1 merged, 1 rejected" in caplog.text
    assert "1 self-links dropped" in caplog.text
    assert "3 users, 2 items, 2 links" in caplog.text


def test_trust_among_strangers_is_an_error(spark, tmp_path):
    (tmp_path / "r.csv").write_text("user,item\n1,7\n")
    (tmp_path / "t.csv").write_text("truster,trustee\n01,02\n")
    with pytest.raises(DataError, match="no user"):
        ingest(spark, tmp_path, interactions=str(tmp_path / "r.csv"), trust=str(tmp_path / "t.csv"))

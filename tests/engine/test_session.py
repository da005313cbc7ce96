import pytest

from hashrec_spark.engine import jvm, session
from hashrec_spark.errors import SetupError
from hashrec_spark.warehouse.warehouse import Warehouse


@pytest.mark.parametrize(
    ("version", "spark", "message"),
    [
        ("3.4.1-amzn-2", None, "needs Spark 3.5 or later, and this is 3.4.1"),
        ("3.5.2", object(), "needs Spark Connect 4.0 or later, and this is 3.5.2"),
    ],
)
def test_an_old_spark_gets_one_sentence(monkeypatch, version, spark, message):
    monkeypatch.setattr("pyspark.version.__version__", version)
    with pytest.raises(SetupError, match=message):
        session.tuned(spark) if spark else session.get_session()


@pytest.mark.parametrize(
    ("spark", "delta", "artifact"),
    [
        ("3.5.6", "3.3.2", "delta-spark_2.12"),
        ("4.0.1", "4.0.1", "delta-spark_2.13"),
        ("4.1.1", "4.2.0", "delta-spark_4.1_2.13"),
    ],
)
def test_delta_s_build_follows_spark(monkeypatch, spark, delta, artifact):
    monkeypatch.setattr(jvm, "version_of", {"pyspark": spark, "delta-spark": delta}.get)
    assert jvm.delta_package() == f"io.delta:{artifact}:{delta}"


def test_a_catalog_that_ends_with_the_session_is_refused(spark):
    with pytest.raises(SetupError, match="catalogImplementation=hive"):
        Warehouse(spark, "SPARK_catalog.fleeting", "shop").prepare()
    assert not spark.catalog.databaseExists("fleeting")

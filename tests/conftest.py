import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from hashrec_spark.engine.session import get_session

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
# On data this small, the JVM's second compiler costs more time than it saves.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """With a heap and a catalog folder that let two suites run side by side."""
    own = f" -Dspark.sql.warehouse.dir={tmp_path_factory.mktemp('catalog')}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_SUBMIT_OPTS", os.environ["SPARK_SUBMIT_OPTS"] + own)
        patch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=10 * 2**30))
        return get_session()


@pytest.fixture
def lasting_catalog(monkeypatch):
    """The tests' catalog is in memory, which outlasts any one test."""
    monkeypatch.setattr("hashrec_spark.engine.session.require_metastore", lambda spark: None)


@pytest.fixture(scope="session")
def real_data():
    """The public data sets, which may not be redistributed and so live beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder

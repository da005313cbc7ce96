"""What each released format version stored must open whole.

``format_1.tar.xz`` was written by release 0.1.0 from generated rows. It holds a warehouse with the
pipelines ``hashrec`` (ratings and trust) and ``tags``, and a saved model of each estimator with the
lists that it gave.
"""

import tarfile
from pathlib import Path

import pytest
from chispa import assert_df_equality

import hashrec_spark
from tests.api.conftest import Site


@pytest.fixture
def released(spark, tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return Site(spark, tmp_path)


@pytest.mark.parametrize("name", ["hashrec", "tags"])
def test_a_warehouse_gives_its_lists_again_and_is_updated(released, name):
    def lists():
        return released.table("recommendations", name).read().drop("score")

    before = released.spark.createDataFrame(lists().toArrow())
    released("recommend", "--name", name, "--k", 3)
    assert_df_equality(lists(), before, ignore_row_order=True)

    new = released.write("new.csv", {"user": [900], "item": [4], "tag": [4], "rating": [5]})
    tensor = "--sources", "user,item", "--target", "tag", "--set", "input.columns.rating="
    given = "--interactions", new, "--append", *(tensor if name == "tags" else ())
    released("update", "--name", name, "--k", 3, *given)
    assert lists().where("user = 900 AND origin = 'model'").count() == 3
    released("models", "rollback", "--name", name, "--set", "keep=1")
    assert_df_equality(lists(), before, ignore_row_order=True)


@pytest.mark.parametrize("kind", ["DTMFModel", "LHTDModel"])
def test_a_saved_model_gives_its_lists_again(released, kind):
    model = getattr(hashrec_spark, kind).load(f"{released.folder}/{kind}")
    found = model.recommendForAllUsers(3)
    found = found.withColumn("recommendations", found.recommendations[model.getItemCol()])
    saved = released.spark.read.parquet(f"{released.folder}/{kind}-lists")
    assert_df_equality(found, saved, ignore_row_order=True, ignore_nullable=True)

"""What each released format version stored must open whole.

``format_1.tar.xz`` was written by release 0.1.0 from generated rows. It holds a warehouse with the
pipelines ``hashrec`` (ratings and trust) and ``tags``, and a saved model of each estimator with the
lists that it gave.

``release_0_2.tar.xz``, of the same format, was written by release 0.2.0. Its ``hashrec`` has times,
a rejected row, and users spelled ``0.0`` to ``40.0``. It was published with a deny list at
``/tmp/shop/deny.csv``; then ``7.0`` was forgotten, and ``40.0`` came in an update.

``format_2.tar.xz`` was written by release 0.3.0, and holds what the first does. Its ``hashrec`` has
times, an item table, the blend and published ``similar_items``.
"""

import tarfile
from pathlib import Path

import pytest
from chispa import assert_df_equality

import hashrec_spark
from hashrec_spark.warehouse.snapshots import Ingest
from tests.api.conftest import Site


def unpacked(name, spark, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return Site(spark, folder)


@pytest.fixture(
    params=[
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("format_1", "release_0_2")),
        "format_2",
    ]
)
def released(request, spark, tmp_path):
    return unpacked(request.param, spark, tmp_path)


@pytest.fixture
def shop(spark, tmp_path):
    return unpacked("release_0_2", spark, tmp_path)


def pairs(site, name="hashrec"):
    rows = site.table("recommendations", name).read().drop("score").collect()
    return sorted(map(tuple, rows))


@pytest.mark.parametrize("name", ["hashrec", "tags"])
def test_a_warehouse_gives_its_lists_again_and_is_updated(released, name):
    before, deny = pairs(released, name), released.folder / "deny.csv"
    given = ["--name", name]
    given += ["--set", f"recommend.deny={deny}"] * (deny.exists() and name == "hashrec")
    released("recommend", *given)
    assert pairs(released, name) == before

    rows = {"user": [900], "item": [4], "tag": ["t4"], "rating": [5], "timestamp": [1702000000]}
    rows = {key: rows[key] for key in ("user", "item", "tag")} if name == "tags" else rows
    tensor = ("--sources", "user,item", "--target", "tag") if name == "tags" else ()
    new = "--interactions", released.write("new.csv", rows), "--append", *tensor
    released("update", "--name", name, *new)
    assert len([row for row in pairs(released, name) if str(row[0]) == "900"]) == 3
    released("models", "rollback", "--name", name, "--set", "keep=1")
    assert pairs(released, name) == before


def test_its_deny_list_and_its_earlier_publication_are_still_there(shop):
    assert "/tmp/shop/deny.csv" in shop.fails("update")
    shop("models", "rollback")
    assert {row[0] for row in pairs(shop)} == {f"{user}.0" for user in range(40) if user != 7}


@pytest.mark.slow
def test_its_users_are_forgotten_under_either_spelling(shop):
    assert len(shop.holding("3.0")) == 6
    shop("forget", "--user", "3")
    assert not shop.holding("3.0")
    rows = {"user": [3, 7, 8], "item": [1, 1, 1]}
    shop("ingest", "--interactions", shop.write("again.csv", rows))
    assert [bool(shop.holding(user)) for user in rows["user"]] == [False, False, True]


def test_an_append_does_not_split_a_user_whose_id_has_a_point(shop):
    rows = {"user": ["5.0"], "item": [2], "rating": [5], "timestamp": [1702000000]}
    shop("ingest", "--interactions", shop.write("more.csv", rows), "--append")
    assert shop.registry().all(Ingest)[-1].counts["user"] == 40


@pytest.mark.parametrize("kind", ["DTMFModel", "LHTDModel"])
def test_a_saved_model_gives_its_lists_again(released, kind):
    model = getattr(hashrec_spark, kind).load(f"{released.folder}/{kind}")
    found = model.recommendForAllUsers(3)
    found = found.withColumn("recommendations", found.recommendations[model.getItemCol()])
    saved = released.spark.read.parquet(f"{released.folder}/{kind}-lists")
    assert_df_equality(found, saved, ignore_row_order=True, ignore_nullable=True)

"""What pruning keeps, and what a commit may rest on. None of this needs Spark."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pyarrow as pa
import pytest

from hashrec_spark.errors import StoreError
from hashrec_spark.layout import Layout
from hashrec_spark.warehouse.pruning import clear, obsolete
from hashrec_spark.warehouse.records import Checkpoint, Lists, ModelRecord, Publication
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.snapshots import Batch, Ingest
from hashrec_spark.warehouse.transaction import Transaction
from hashrec_spark.warehouse.warehouse import Warehouse

_ticks = count()


def made(days_ago):
    time = datetime.now(UTC) - timedelta(days=days_ago)
    return {"id": f"{time:%Y%m%d}-000000-{next(_ticks):08}", "run_id": "run"}


def ingest(days_ago, *earlier):
    batch = Batch(id=made(days_ago)["id"], columns=("user",), rows=1)
    return Ingest(**made(days_ago), layout=Layout(), interactions=(*earlier, batch))


def model(days_ago, rows, kind=ModelRecord):
    about = {"family": "dtmf", "settings": {}, "layout": Layout(), "arrays": {}}
    return kind(**made(days_ago), **about, ingest=rows.id, started_from=None, fingerprint=rows.id)


def lists(days_ago, of, whole=True):
    about = {"layout": Layout(), "settings": {}, "origins": {}}
    return Lists(**made(days_ago), **about, model=of.id, ingest=of.ingest, whole=whole)


def night(days_ago, sequence=0):
    rows = ingest(days_ago)
    own = lists(days_ago, trained := model(days_ago, rows))
    pointer = Publication(**made(days_ago), sequence=sequence, model=trained.id, lists=own.id)
    return [rows, trained, own, pointer]


def ids(*records):
    return {record.id for record in records}


@pytest.fixture
def warehouse(spark, tmp_path):
    return Warehouse(spark, str(tmp_path), "shop")


def test_old_publications_go_with_all_that_only_they_need():
    nights = [night(3 - n, n + 1) for n in range(3)]
    records = [record for own in nights for record in own]
    assert obsolete(records, 3) == set()
    assert obsolete(records, 1) == ids(*nights[0], *nights[1])


def test_the_unfinished_work_of_another_run_stays_for_a_week():
    abandoned, waiting, training = ingest(9), ingest(3), ingest(3)
    old = [abandoned, model(9, abandoned), model(3, waiting, Checkpoint)]
    live = [waiting, model(3, waiting), training, model(3, training, Checkpoint), ingest(3)]
    assert obsolete([*old, *live, *night(1, 1)], 1) == ids(*old)


def test_a_pipeline_that_only_scores_subsets_is_pruned_too():
    trained = model(20, rows := ingest(20))
    subsets = [lists(days, trained, whole=False) for days in (12, 11, 10, 9)]
    assert obsolete([rows, trained, *subsets], 2) == ids(*subsets[:2])


def test_only_removed_rows_and_week_old_strays_are_deleted_even_after_a_crash(warehouse):
    first, second, table = night(2), night(1), warehouse.table("interactions")
    stray, being_written = made(8)["id"], made(3)["id"]
    for version in (first[0].batches[0].id, second[0].batches[0].id, stray, being_written):
        table.add_version(version, pa.table({"user": [version]}))
    for records in (first, second):  # and it dies before it deletes anything
        Transaction(Registry(warehouse), "run").commit(lambda own=records: own, keep=1)
    assert ids(*Registry(warehouse).records) == ids(*second)
    clear(Registry(warehouse))
    assert {row["user"] for row in table.collect()} == {second[0].batches[0].id, being_written}
    assert [record.kind for record in Registry(warehouse).stored].count("ingest") == 1
    Registry(warehouse).add(later := ingest(0))
    assert Registry(warehouse).get(Ingest, later.id).sequence == 3


def test_nothing_is_recorded_on_top_of_what_another_run_has_pruned(warehouse):
    Registry(warehouse).add(*(first := night(2)))
    slow = Registry(warehouse)
    Transaction(Registry(warehouse), "fast").commit(lambda: night(1), keep=1)
    for record in (model(0, first[0]), ingest(0, *first[0].batches)):
        with pytest.raises(StoreError, match="another run has pruned"):
            slow.add(record)

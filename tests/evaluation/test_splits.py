import numpy as np
import pandas as pd
import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.evaluation import splits
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.layout import Layout

KEYS = ["user", "item"]


@pytest.fixture(scope="module")
def events():
    """With repeats, tied times, and a user who has one item."""
    random = np.random.default_rng(0)
    user, item, time = random.integers((60, 50, 400), size=(1500, 3)).T
    rows = pd.DataFrame({"user": user, "item": item, "value": 1.0, "time": time})
    return pd.concat([rows, rows[:1].assign(user=99)], ignore_index=True)


def parts(rows, **settings):
    options = EvaluateSettings(**settings)
    found = splits.split(rows, Layout(), options, options.seed)[:2]
    return [part.toPandas().sort_values(rows.columns, ignore_index=True) for part in found]


def pairs(rows):
    return set(zip(rows.user, rows.item, strict=True))


@pytest.mark.parametrize("split", ["random", "per_user", "time", "last"])
def test_a_split_parts_the_pairs_whatever_the_order_and_partitions(spark, events, split):
    training, test = parts(spark.createDataFrame(events).coalesce(1), split=split)
    again = parts(spark.createDataFrame(events[::-1]).repartition(3), split=split)
    pd.testing.assert_frame_equal(training, again[0])
    pd.testing.assert_frame_equal(test, again[1])
    assert list(test.columns) == list(events.columns)
    assert not pairs(training) & pairs(test)
    assert pairs(training) | pairs(test) == pairs(events)

    items, held = (rows.groupby("user").item.nunique() for rows in (events, test))
    if split == "last":
        assert held.to_dict() == dict.fromkeys(range(60), 1)
        firsts = events.groupby(KEYS).time.min().groupby("user").max()
        assert test.groupby("user").time.min().equals(firsts.drop(99))
    elif split == "time":
        assert training.time.max() < test.time.min()
        assert len(training) / len(events) == pytest.approx(0.8, abs=0.01)
    else:
        assert held.sum() / items.sum() == pytest.approx(0.2, abs=0.03)
    if split == "per_user":
        assert ((held - 0.2 * items).drop(99).abs() < 1).all()
        assert 99 not in held


def test_tuning_holds_out_other_rows_than_any_test_split(spark, events):
    options = EvaluateSettings(split="random")
    first = splits.split(spark.createDataFrame(events), Layout(), options, options.seed)
    validation = pairs(splits.for_tuning(first, Layout(), options).test.toPandas())
    assert len(validation) / len(pairs(events)) == pytest.approx(0.16, abs=0.03)
    assert not validation & pairs(first.test.toPandas())


@pytest.mark.parametrize("split", ["time", "last"])
def test_a_split_by_time_needs_times(spark, events, split):
    with pytest.raises(DataError, match="needs times"):
        parts(spark.createDataFrame(events.drop(columns="time")), split=split)

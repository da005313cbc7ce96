import numpy as np
import pandas as pd
import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.evaluation import splits
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.layout import Layout

KEYS, PLAIN = ["user", "item"], Layout()
SHOP = Layout(events=("buy", "cart"), goal=("buy",))
DAY, NEW_YEAR = 86_400_000, 1_735_689_600_000


@pytest.fixture(scope="module")
def events():
    """With repeats, tied times, and a user who has one item."""
    random = np.random.default_rng(0)
    user, item, time = random.integers((60, 50, 400), size=(1500, 3)).T
    rows = pd.DataFrame({"user": user, "item": item, "value": 1.0, "time": time})
    return pd.concat([rows, rows[:1].assign(user=99)], ignore_index=True)


def parts(rows, layout=PLAIN, repeats=False, **settings):
    options = EvaluateSettings(**settings)
    found = splits.split(rows, layout, options, options.seed, repeats)[:2]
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


def test_the_split_follows_the_times_that_there_are(spark, events):
    def chosen(rows):
        return splits.split(spark.createDataFrame(rows), PLAIN, EvaluateSettings(), 0)

    dated = chosen(events.assign(time=NEW_YEAR + DAY * (events.index % 8)))
    assert dated.kind == "time"
    assert dated.held_out.endswith("(after 2025-01-07 00:00:00 UTC)")
    others = events, events.drop(columns="time"), events.assign(time=NEW_YEAR)
    assert [chosen(rows).kind for rows in others] == ["last", "random", "random"]


@pytest.mark.parametrize(
    ("settings", "repeats", "trained", "tested"),
    [
        ({"cutoff": "2025-01-03"}, False, [0, 1, 2], [3]),
        ({"test_days": 3}, True, [0, 1, 2], [3, 5]),
        ({"split": "last"}, False, [0, 1, 2], [3]),
        ({"split": "last"}, True, [0, 1, 2, 3, 4], [5]),
    ],
)
def test_only_goal_rows_are_tested_and_nothing_later_trains(
    spark, settings, repeats, trained, tested
):
    story = ["buy a", "cart b", "cart c", "buy b", "cart d", "buy a"]
    rows = [(1, step[-1], 1.0, NEW_YEAR + n * DAY, step[:-2]) for n, step in enumerate(story)]
    rows = spark.createDataFrame(
        rows, "user long, item string, value double, time long, event string"
    )
    found = parts(rows, SHOP, repeats, **settings)
    assert [sorted((part.time - NEW_YEAR) // DAY) for part in found] == [trained, tested]


def test_a_row_dated_2099_does_not_move_the_last_days(spark):
    rows = [(n, n, 1.0, NEW_YEAR + n % 10 * DAY) for n in range(1000)]
    rows = [*rows, (0, 1, 1.0, 4_070_908_800_000)]
    rows = spark.createDataFrame(rows, "user long, item long, value double, time long")
    found = splits.split(rows, Layout(), EvaluateSettings(test_days=2), 0)
    assert found.held_out.endswith("(after 2025-01-08 00:00:00 UTC)")

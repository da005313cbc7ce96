import pickle
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.arrays import NO_TIME
from hashrec_spark.engine import indexing, spaces
from hashrec_spark.engine.narrow import Narrow
from hashrec_spark.engine.sharded import Sharded
from hashrec_spark.errors import DataError
from hashrec_spark.families.data import prepare
from hashrec_spark.layout import Layout
from tests.local_engine import LocalEngine
from tests.support import RATINGS, planted, table

IDS = st.sampled_from(["7", "007", "4294967297", "é", "日本", "a b"])
ROWS = st.lists(st.tuples(IDS, IDS, st.integers(-2, 5), st.none() | st.integers(-1, 1)), min_size=1)


def unpacked(data, part="interactions", columns="item"):
    users, others = (data.spaces[name].ids.whole().to_pylist() for name in ("user", columns))
    return {
        (users[block.span.start + row], others[column]): value
        for block in data.blocks.values
        for row, column, value in zip(block.part(part).rows, *block.part(part)[1:], strict=True)
    }


@given(ROWS, st.sampled_from(["rating", "count"]), st.integers(1, 7))
def test_repeats_merge_by_the_rule_in_any_partitioning(rows, meaning, partition):
    repeats = defaultdict(list)
    for user, item, value, time in rows:
        repeats[user, item].append((-9 if time is None else time, value))
    expected = {
        pair: np.mean([value for time, value in own if time == max(own)[0]])
        if meaning == "rating"
        else sum(value for _, value in own)
        for pair, own in repeats.items()
    }
    types = pa.string(), pa.string(), pa.float64(), pa.int64()
    columns = [pa.array(c, t) for c, t in zip(zip(*rows, strict=True), types, strict=True)]
    whole = pa.table(columns, ["user", "item", "value", "time"])
    parts = pa.Table.from_batches(whole.to_batches(partition))
    assert unpacked(prepare(LocalEngine(), Layout(values=meaning), parts)) == pytest.approx(
        expected
    )


def test_indexes_past_one_digit_of_the_sort_stay_with_their_ids():
    ids = np.arange(140_000)
    data = prepare(
        LocalEngine(), RATINGS, pa.table({"user": ids % 3, "item": ids, "value": ids / 1})
    )
    assert unpacked(data) == {(str(i % 3), str(i)): i for i in ids}
    for block in data.blocks.values:
        entries = block.part("interactions")
        assert (np.diff(entries.rows * 140_000 + entries.columns) > 0).all()


def test_ids_with_one_hash_stay_apart(monkeypatch):
    for module in (indexing, spaces):
        monkeypatch.setattr(module, "hash_ids", lambda ids: np.zeros(len(ids), np.uint64))
    data = prepare(LocalEngine(), RATINGS, table(user="abc", item="zyx", value=[1.0, 2, 3]))
    assert unpacked(data) == {("a", "z"): 1, ("b", "y"): 2, ("c", "x"): 3}


@given(
    st.sampled_from([-(2**63), -3, 10**12, 2**63 - 9]),
    st.lists(st.integers(0, 8), min_size=1, max_size=20),
    st.lists(st.sampled_from([-(2**63), 2**63 - 1]), max_size=2),
)
def test_integer_ids_keep_their_rows_whether_close_or_far_apart(least, steps, far):
    users = [least + step for step in steps] + far
    rows = pa.table({"user": users, "item": range(len(users)), "value": np.ones(len(users))})
    data = prepare(LocalEngine(), RATINGS, rows)
    assert unpacked(data) == {(str(user), str(item)): 1 for item, user in enumerate(users)}
    assert len(data.spaces["user"]) == len(set(users))


def test_an_integer_id_is_its_text_in_another_table():
    rows = table(user=[7, 8], item=[1, 1], value=[1.0, 1])
    data = prepare(LocalEngine(), RATINGS, rows, table(a=["007"], b=["7"], value=[1.0]))
    assert data.counts == {"user": 3, "item": 1, "interactions": 2, "links": 1}


def test_trust_that_shares_no_user_is_refused():
    rows = table(user=[7], item=[1], value=[1.0])
    data = prepare(LocalEngine(), RATINGS, rows, table(a=["007"], b=["x"], value=[1.0]))
    with pytest.raises(DataError, match="shares no user"):
        _ = data.counts


def test_blocks_are_balanced_by_ratings():
    data = prepare(LocalEngine(block_size=2000), RATINGS, planted()[0])
    sizes = [len(block.part("interactions").values) for block in data.blocks.values]
    assert len(sizes) == 8
    assert max(sizes) < 1.3 * np.mean(sizes)


@given(st.lists(st.integers(0, 999), max_size=200), st.integers(0, 1000))
def test_shards_fit_the_budget_and_read_like_one_array(rows, start):
    whole, rows = np.arange(4000).reshape(1000, 4), np.array(rows, np.int32)
    engine = LocalEngine(broadcast_mb=0.004)
    sharded = Sharded.of(engine, np.split(whole, [10, 700]))
    assert max(shard.nbytes for shard in sharded) <= engine.budget < whole.nbytes
    np.testing.assert_array_equal(sharded.take(rows), whole[rows])
    np.testing.assert_array_equal(sharded.slice(start, start + 300), whole[start : start + 300])


@pytest.mark.parametrize(
    ("values", "kind", "width"),
    [
        ([1, 5, 3], "f4", 1),
        ([1, 1], "f4", 0),
        ([0.5, 2], "f4", 4),
        ([-0.0, 2], "f4", 4),
        ([np.nan, 300, -1], "f4", 4),
        ([3, 65_535], "i4", 2),
        ([-(2**31), 2**31 - 1], "i4", 4),
        ([-70_000, -69_900], "i4", 1),
        ([1_600_000_000_000, 1_700_000_001_000], "i8", 4),
        ([1_600_000_000_000, 1_700_000_000_001], "i8", 8),
        ([1_600_000_000_250, 1_700_000_001_250], "i8", 4),
        ([NO_TIME, 1_700_000_000_000], "i8", 8),
        ([NO_TIME], "i8", 0),
        ([0, 2], "u1", 1),
    ],
)
def test_a_block_s_arrays_travel_narrow_and_arrive_exact(values, kind, width):
    array = np.tile(np.array(values, kind), 1000)
    arrived = pickle.loads(blob := pickle.dumps(Narrow(array), 5))
    assert (arrived.dtype, arrived.tobytes()) == (array.dtype, array.tobytes())
    assert arrived.flags.writeable
    assert len(blob) < width * len(array) + 400

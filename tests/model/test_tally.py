import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.model.tally import add, changes, concentration, tally

LISTS = st.dictionaries(
    st.sampled_from("abcdef"),
    st.lists(st.sampled_from("vwxyz"), min_size=1, max_size=3, unique=True),
    min_size=1,
)


def tallied(lists, share=1):
    """In parts of two rows, which cut lists apart."""
    rows = [(u, item, n + 1, "model") for u, own in lists.items() for n, item in enumerate(own)]
    table = pa.table(list(zip(*rows, strict=True)), ["user", "item", "rank", "origin"])
    types = {"user": "string", "item": "string"}
    return add(*(tally(3, types, share, [batch]) for batch in table.to_batches(2)))


@given(LISTS, LISTS)
def test_the_figures_are_those_of_their_definitions(now, before):
    found = tallied(now)
    assert (found.lists, found.full) == (len(now), sum(len(own) == 3 for own in now.values()))
    counts = np.array([sum(item in own for own in now.values()) for item in "tuvwxyz"])
    gini = np.abs(counts[:, None] - counts).mean() / (2 * counts.mean())
    assert concentration(np.asarray(found.counts["count"]), 7) == pytest.approx(gini)
    both, expected = now.keys() & before.keys(), None
    if both:
        new = [item not in before[user] for user in both for item in now[user]]
        expected = pytest.approx((np.mean([now[u] != before[u] for u in both]), np.mean(new)))
    assert changes(found.sample, tallied(before).sample) == expected


def test_a_sample_has_whole_lists():
    sample = tallied({f"user-{n}": list("xyz") for n in range(200)}, share=0.25).sample
    users, rows = np.unique(sample[:, 0], return_counts=True)
    assert 30 < len(users) < 70
    assert set(rows) == {3}


@pytest.mark.parametrize(
    ("user", "fits"), [("-7", True), ("007", False), ("0x7", False), ("7.0", False), ("128", False)]
)
def test_an_id_that_its_integer_type_would_change_is_found(user, fits):
    rows = {"user": ["1", user], "rank": [1, 1], "origin": ["model", "popular"]}
    found = tally(1, {"user": "tinyint"}, None, [pa.RecordBatch.from_pydict(rows)])
    assert found.misfits == (set() if fits else {"user"})
    assert found.origins == {"model": 1, "popular": 1}

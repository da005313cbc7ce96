from collections import Counter

import numpy as np
import pytest

from hashrec_spark.evaluation.tensor_baselines import by_counts, source_sets
from hashrec_spark.layout import VALUE, key_columns

KEYS = key_columns(3)
ROWS = np.random.default_rng(0).integers((4, 5, 12, 3), size=(90, 4)).tolist()
QUERIES = [(0, 0), (1, 2), (1, 2), (3, 99), (99, 99)]


def slow_list(query, columns, exclude_seen):
    likes = {tuple(row[:3]) for row in ROWS if row[3] > 0}
    popularity, scores = Counter(row[2] for row in likes), Counter()
    for column in columns:
        own = [row[2] for row in likes if row[column] == query[column]]
        for target in own:
            scores[target] += 1 / len(own)
    seen = {row[2] for row in ROWS if tuple(row[:2]) == query and exclude_seen}
    ranked = sorted(popularity, key=lambda t: (-round(scores[t], 9), -popularity[t], str(t)))
    return [target for target in ranked if target not in seen][:4]


@pytest.mark.parametrize(("number", "exclude_seen"), [(0, True), (2, False), (3, True)])
def test_lists_equal_counting_by_hand(spark, number, exclude_seen):
    rows, queries = (
        spark.createDataFrame(ROWS, [*KEYS, VALUE]),
        spark.createDataFrame(QUERIES, KEYS[:2]),
    )
    counted, found = source_sets(KEYS)[number], {}
    lists = by_counts(rows, queries, KEYS, counted, 4, exclude_seen).collect()
    for row in sorted(lists, key=lambda row: row["rank"]):
        found.setdefault(row[:2], []).append(row[2])
    columns = [KEYS.index(source) for source in counted]
    assert found == {query: slow_list(query, columns, exclude_seen) for query in QUERIES}

from collections import Counter

import numpy as np
import pytest

from hashrec_spark.io.input.prepare import commonest, core, with_genres
from hashrec_spark.io.input.read import read_input
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.research.presets import preset_plan

KEYS = ("source_1", "source_2", "target")


def frame(spark, rows, columns):
    values = ", ".join(map(repr, rows))
    return spark.sql(f"SELECT * FROM VALUES {values} t({', '.join(columns)})").coalesce(1)


def slow_core(rows, p, by_posts):
    while True:
        triples = set(rows)
        sources = {row[:2] for row in triples} if by_posts else triples
        counts = [Counter(row[i] for row in (triples if i == 2 else sources)) for i in range(3)]
        kept = [row for row in rows if all(counts[i][row[i]] >= p for i in range(3))]
        if kept == rows:
            return rows
        rows = kept


@pytest.mark.parametrize("by_posts", [True, False])
def test_the_core_equals_its_definition(spark, by_posts):
    rows = list(map(tuple, np.random.default_rng(1).geometric(0.3, (90, 3)).tolist()))
    expected = slow_core(rows, 4, by_posts)
    assert expected not in ([], rows, slow_core(rows, 4, not by_posts))
    found = core(frame(spark, rows, KEYS), KEYS, 4, by_posts)
    assert sorted(map(tuple, found.collect())) == sorted(expected)


def test_commonest_breaks_ties_by_the_id_as_text(spark):
    rows = frame(spark, [(tag, 0) for tag in (5, 5, 9, 10)], ["tag", "item"])
    assert sorted(row.tag for row in commonest(rows, "tag", 2).collect()) == [5, 5, 10]


def test_a_rating_counts_once_for_each_genre(spark):
    rows = frame(spark, [(1, 7), (1, 8)], ["user", "item"])
    listed = [("7", "War|Drama"), ("7", "War"), ("8", "(no genres listed)")]
    found = with_genres(rows, frame(spark, listed, ["item", "genre"]))
    assert sorted(map(tuple, found.collect())) == [(1, 7, "Drama"), (1, 7, "War")]


def test_the_fifty_commonest_movielens_tags(spark, real_data):
    path = str(real_data / "hetrec2011-movielens-2k")
    settings = InputSettings(
        dataset="movielens", path=path, sources="tag,user", target="movie", commonest={"tag": 50}
    )
    assert read_input(spark, settings, preset=preset_plan).interactions.count() == 9_452

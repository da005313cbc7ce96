import pytest

from hashrec_spark.evaluation.search import best, search, usual_grid
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings

GRID = {"a": range(10), "b": range(10)}


def hill(point):
    return -abs(point["a"] - 7) - abs((5 if point["b"] is None else point["b"]) - 2)


@pytest.mark.parametrize("start", [{"a": 5, "b": 4}, {"a": 9.5, "b": None}])
def test_it_climbs_to_the_top_and_tries_nothing_twice(start):
    tried = search(GRID, start, hill, 30)
    assert tried[0][0] == start
    assert best(tried) == {"a": 7, "b": 2}
    assert len({tuple(point.values()) for point, _ in tried}) == len(tried) < 15


def test_it_keeps_to_the_budget():
    assert len(search(GRID, {"a": 0, "b": 9}, hill, 4)) == 4


def test_a_grid_within_the_budget_is_tried_whole():
    grid = {"a": [1, 2, 3], "b": ["x", "y"]}
    tried = search(grid, {"a": 1, "b": "x"}, lambda point: point == {"a": 3, "b": "y"}, 6)
    assert best(tried) == {"a": 3, "b": "y"}


def test_the_start_wins_a_tie():
    assert best(search(GRID, {"a": 5, "b": 5}, lambda _: 0, 9)) == {"a": 5, "b": 5}


@pytest.mark.parametrize("kind", [DTMFSettings, LHTDSettings])
@pytest.mark.parametrize("objective", ["ranking", "paper"])
def test_the_usual_grids_hold_valid_settings(kind, objective):
    for key, values in usual_grid(kind(objective=objective), True, True).items():
        assert [getattr(kind(objective=objective, **{key: v}), key) for v in values] == values

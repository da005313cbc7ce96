import numpy as np
import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import spelling
from hashrec_spark.io.input.values import combine, meaning

RANDOM = np.random.default_rng(0)
STARS = RANDOM.integers(1, 6, 5000)


def figures(values):
    v = np.asarray(values, float)
    low = np.where(v <= 100, v, 0)
    counts = {"positive": v > 0, "negative": v < 0, "ones": v == 1, "sum": low.clip(0)}
    counts |= {f"over_{top}": v > top for top in (5, 10, 100)}
    counts["with_cents"] = abs(v * 10 - np.rint(v * 10)) > 0.01
    totals = {name: each.sum() for name, each in counts.items()}
    return {"least": v.min(), "most": low.max(), "named_as_count": 0, **totals}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (STARS, "rating"),
        (STARS / 2, "rating"),
        ([*STARS, 999], "rating"),
        ([1] * 90 + [5] * 10, "rating"),
        (RANDOM.integers(0, 11, 500), "rating"),
        (RANDOM.integers(0, 101, 500), "rating"),
        ([0, 1, 1], "rating"),
        ([-1, 1, 1], "rating"),
        (RANDOM.uniform(-10, 10, 500).round(2), "rating"),
        ([1] * 90 + [5] * 10 + [1e12], "rating"),
        ([*RANDOM.integers(0, 101, 500), 1e12], "rating"),
        ([*RANDOM.zipf(2, 500), -9360], "count"),
        (RANDOM.uniform(5, 60, 500).round(2), "count"),
        ([1, 1, 1], "count"),
        (np.ceil(RANDOM.lognormal(5, 1.5, 500)), "count"),
        (RANDOM.zipf(2, 500).clip(max=60), "count"),
        (RANDOM.geometric(0.5, 500), "count"),
    ],
)
def test_ratings_are_told_from_counts(values, expected):
    assert meaning(figures(values))[0] == expected


def test_figures_of_batches_add_up_to_those_of_the_whole():
    assert combine([figures([1, 50]), figures([0, 3, 1])]) == figures([1, 50, 0, 3, 1])


@pytest.mark.parametrize(
    ("cells", "mark"), [(["1,234", "3,5"], ","), (["1,234", "1,234,567"], "."), (["1,234"], None)]
)
def test_the_decimal_mark_needs_evidence(cells, mark):
    assert spelling.decimal_mark(cells) == mark


def test_day_and_month_are_never_guessed():
    assert spelling.time_patterns(["01/02/2024", "13/02/2024"], "f")[0].startswith("d/M/yyyy")
    assert spelling.time_patterns(["01/02/2024", "02/13/2024"], "f")[0].startswith("M/d/yyyy")
    with pytest.raises(DataError, match="time_format to 'd/M/yyyy H:mm' or 'M/d/yyyy H:mm'"):
        spelling.time_patterns(["01/02/2024 10:30"], "f")

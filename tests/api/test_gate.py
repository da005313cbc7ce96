import numpy as np
import pandas as pd
import pytest

from hashrec_spark.api.gating import refusal_of
from hashrec_spark.warehouse.records import Scores, Verdict
from tests.api.conftest import QUICK

OVERRIDE = "gate.enabled=false"


def measured(random, users, ours, popularity):
    """Each user is a hit with that chance."""
    hits = random.random((2, users)) < np.array([[ours], [popularity]])
    errors = np.std([hits[0], hits[0] * 1.0 - hits[1]], axis=1) / np.sqrt(users)
    return Scores(*hits.mean(axis=1), users, *errors)


@pytest.mark.parametrize("users", [3, 30, 100, 3000])
def test_chance_alone_seldom_refuses_a_model(users):
    random = np.random.default_rng(0)
    nights = [measured(random, users, 0.08, 0.08) for _ in range(1000)]
    refused = [own for own in map(refusal_of, nights, nights[1:], [0.1] * 999) if own]
    assert len(refused) <= 3


def test_a_clearly_worse_model_is_refused_for_its_cause():
    random = np.random.default_rng(0)
    good, halved = measured(random, 2000, 0.2, 0.05), measured(random, 2000, 0.1, 0.05)
    assert "popularity" in refusal_of(measured(random, 2000, 0.05, 0.1), None, 0.1)
    assert "the current model's" in refusal_of(halved, good, 0.1)
    assert refusal_of(halved, good, 0.6) is None
    assert refusal_of(good, halved, 0.1) is None


def test_a_season_that_is_as_hard_for_popularity_refuses_nothing():
    assert refusal_of(Scores(0.1, 0.025, 2000, 0.005), Scores(0.2, 0.05, 2000, 0.005), 0.2) is None
    assert refusal_of(Scores(0.01, 0, 2000, 0.002), Scores(0.2, 0.001, 2000, 0.005), 0.2)


def test_an_input_that_has_lost_most_of_its_rows_or_users_is_refused(first_night, second_night):
    site, rows = second_night, second_night.ratings
    busiest = rows[rows.user.isin(rows.user.value_counts().index[:150])]
    for part, cause in (
        (rows[:3000], "3,000 rows, and had 8,000"),
        (busiest, "150 users, and had 400"),
    ):
        said = site.fails("run", "--interactions", site.write("ratings.csv", part), *QUICK)
        assert cause in said
        assert OVERRIDE in said
    assert site.registry().records == first_night.registry().records


@pytest.mark.slow
def test_a_night_of_shuffled_items_is_refused_until_the_gate_is_off(site):
    users = np.repeat(np.arange(1500), 12)
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"user": users, "item": users % 20 * 15 + random.integers(15, size=len(users))}
    )
    given = "--interactions", site.write("events.csv", rows), *QUICK
    site("run", *given)
    site("update", "--interactions", site.write("more.csv", {"user": [1], "item": [2]}), "--append")
    before = site.current()
    site.write("events.csv", rows.assign(item=random.permutation(rows.item)))
    said = site.fails("run", *given)
    assert "below the current model's" in said
    assert OVERRIDE in said
    assert site.current().equals(before)
    refused = site.registry().all(Verdict)[-1].model
    site("run", *given, "--set", OVERRIDE)
    assert site.registry().current.model == refused

    # Another data set is not compared with this one, and random rows do not fall below popularity.
    other = {"user": random.integers(300, size=3000), "item": random.integers(90, size=3000)}
    site("run", "--interactions", site.write("other.csv", other), *QUICK)
    assert site.current().user.nunique() == 300

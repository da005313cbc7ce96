import numpy as np
import pyarrow as pa
import pytest

from hashrec_spark.families import base
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import INTERACTIONS, prepare
from hashrec_spark.layout import Layout
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests.local_engine import LocalEngine
from tests.support import by_id, fit, planted

SINCE, DAY = 1_700_000_000_000, 86_400_000
ROWS = planted()[0].to_pandas()
ROWS["time"] = SINCE + DAY * np.random.default_rng(0).integers(-20, 40, len(ROWS))
ROWS.loc[ROWS.user == 5, "time"] = SINCE - DAY
OLD = ROWS.time < SINCE
LAYOUT = Layout(values="rating", since=SINCE)


def fitted(rows):
    data, found, settings = fit(pa.table(rows), layout=LAYOUT, relaxed_iterations=3)
    return data, found.parameters, settings


def listed(data, parameters, trained, **settings):
    rows = lister(data, parameters, trained, RecommendSettings(**settings)).rows(data)
    return rows.frame().to_pandas()


def pairs(rows, columns=("user", "item")):
    return set(map(tuple, rows[list(columns)].astype(str).to_numpy()))


@pytest.fixture(scope="module")
def model():
    return fitted(ROWS)


def test_what_came_before_the_window_is_not_learned_from(model):
    other = fitted(ROWS.assign(value=ROWS.value.where(~OLD, 1.0), time=ROWS.time - OLD * 99 * DAY))
    assert model[0].counts[INTERACTIONS] == (~OLD).sum()
    for space in ("user", "item"):
        assert by_id(*model[:2], space, "factors") == by_id(*other[:2], space, "factors")


@pytest.mark.parametrize(
    ("mode", "columns"), [("items", ("user", "item")), ("users", ("item", "user"))]
)
def test_what_came_before_the_window_stays_excluded(model, mode, columns):
    def found(**settings):  # the ranker's columns go by place
        return pairs(listed(*model, mode=mode, **settings), columns)

    unseen = found()
    assert len(unseen) > 2000
    assert not unseen & pairs(ROWS)
    assert found(exclude_seen=False) & pairs(ROWS[OLD])


@pytest.mark.parametrize("since", [SINCE, SINCE + 39 * DAY])
def test_a_tensor_has_a_window_too(since):
    layout = Layout(names=("user", "shelf", "item"), since=since)
    rows = ROWS.assign(shelf=ROWS.item % 2)[[*layout.names, "value", "time"]]
    rows.columns = [*layout.keys, "value", "time"]
    rows = rows[(rows.time < since) | (rows.source_1 < 9) | (since == SINCE)]
    data, family = prepare(LocalEngine(), layout, pa.table(rows)), family_of(layout)
    settings = family.settings(iterations=1)
    found = listed(data, base.train(family.trainer(data, settings, None)).parameters, settings)
    assert data.counts[INTERACTIONS] == (rows.time >= since).sum()
    assert len(found)
    assert not pairs(found, layout.keys) & pairs(rows, layout.keys)

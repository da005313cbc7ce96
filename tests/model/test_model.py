from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc
import pytest

from hashrec_spark.errors import StoreError
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.format import Description, Stored
from hashrec_spark.model.model import Model
from tests import support
from tests.local_engine import LocalEngine

ROWS, _ = support.planted()
SETTINGS = DTMFSettings(factors=8, bits=32, relaxed_iterations=2)


def packer(rows=ROWS, layout=support.RATINGS, **engine):
    return partial(prepare, LocalEngine(**engine), layout, rows, None)


def stored(model, keep=lambda rows: rows):
    rows = keep(model.rows().frame())

    def select(columns, space):
        return rows.filter(pc.field("space") == space).select([*columns])

    return Stored(Description.model_validate_json(model.describe().model_dump_json()), select)


def lists(model):
    rows = model.lists(RecommendSettings()).rows(model.data).frame()
    return rows.sort_by([("user", "ascending"), ("rank", "ascending")])


@pytest.fixture(scope="module")
def model():
    return Model.fit(packer()(), SETTINGS)


@pytest.fixture(scope="module")
def with_tables(model):
    random = np.random.default_rng(0)
    tables = {
        "test.next.values": random.random((70_001, 3)).astype(np.float16),
        "test.strided": random.integers(9, size=(300, 400)).T[::2],
        "test.words": np.array(["a", "größe"] * 9000),
        "test.pairs": np.ones(9001, [("item", "<i4"), ("weight", "<f8")]),
        "test.flags": random.random(2**16 + 1) < 0.5,
        "test.none": np.zeros((0, 4), np.uint8),
        "test.number": np.array(2.5),
    }
    shared = model.parameters.shared | tables
    return replace(model, parameters=replace(model.parameters, shared=shared))


def test_a_loaded_model_is_the_same_model(model):
    loaded = Model.load(packer(), stored(model))
    assert lists(loaded) == lists(model)
    assert (loaded.settings, loaded.figures) == (model.settings, model.figures)


@pytest.mark.parametrize("read", ["load", "update"])
def test_large_shared_arrays_are_rows_and_come_back_alike(with_tables, read):
    saved = stored(with_tables, lambda rows: rows.take(np.arange(len(rows))[::-1]))
    assert "bytes" not in saved.description.arrays["shared"]["test.next.values"]
    pack = packer(broadcast_mb=0.2)
    again = Model.load(pack, saved) if read == "load" else Model.update(pack(), saved)
    for name, array in with_tables.parameters.shared.items():
        if name.startswith("test."):
            found = again.parameters.shared[name]
            assert (found.dtype, found.shape) == (array.dtype, array.shape)
            np.testing.assert_array_equal(found, array)


def test_a_model_that_lacks_rows_of_its_tables_is_refused(with_tables):
    with pytest.raises(StoreError, match="damaged: 1 of"):
        Model.load(packer(), stored(with_tables, lambda rows: rows.slice(0, len(rows) - 1)))


def test_training_resumes_from_a_checkpoint_as_if_it_had_never_stopped(model):
    checkpoints = []
    Model.fit(packer()(), SETTINGS, after_step=lambda state: checkpoints.append(stored(state)))
    assert lists(Model.fit(packer()(), SETTINGS, checkpoints[0])) == lists(model)


def test_a_model_of_other_columns_is_refused(model):
    other = support.RATINGS.model_copy(update={"names": ("user", "tag")})
    with pytest.raises(StoreError, match="of user, item, but the rows are of user, tag"):
        Model.update(packer(layout=other)(), stored(model))

"""An update of a few users, on the rows of those users alone."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from hashrec_spark.core.item_side import TABLES, within
from hashrec_spark.core.item_tables import ItemTables
from hashrec_spark.errors import DataError
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.item_side import item_side
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.model.model import Model
from tests import support
from tests.local_engine import LocalEngine
from tests.nights import Nights

ROWS = generated.ratings(support.SIZE, timed=True).rename_columns(["user", "item", "value", "time"])
ROWS = ROWS.set_column(3, "time", pc.multiply(ROWS["time"], 1000))
NOW, NEW = pc.max(ROWS["time"]).as_py(), 1000
FANS = range(0, 120, 4)


def bought(users, item=NEW):
    count = len(users)
    return support.table(user=users, item=[item] * count, value=[5.0] * count, time=[NOW] * count)


def touched(*days):
    """Of taste 0, and not yet among the new item's users."""
    return pa.concat_tables([ROWS, *days, bought(range(120, 200, 4), 236)])


@pytest.fixture(scope="module", params=[True, False], ids=["blend", "factors"])
def trained(request):
    data = prepare(LocalEngine(), support.RATINGS, ROWS)
    return Model.fit(data, DTMFSettings(factors=8, bits=32, blend=request.param))


def arrays(model, space):
    return {n: support.by_id(model.data, model.parameters, space, n) for n in ("codes", "factors")}


def test_only_the_changed_users_and_the_new_item_are_stored(trained):
    nights = Nights(trained)
    written = nights.update(pa.concat_tables([ROWS, bought(FANS)]), FANS).rows().frame()
    ids = written.filter(pc.is_valid(written["id"])).select(["space", "id"]).to_pylist()
    assert {(*row.values(),) for row in ids} == {
        ("item", "1000"),
        *(("user", str(u)) for u in FANS),
    }
    after = nights.whole()
    for space, changed in (("user", {*map(str, FANS)}), ("item", {"1000"})):
        then, now = arrays(trained, space)["factors"], arrays(after, space)["factors"]
        assert {own for own in now if now[own] != then.get(own)} == changed


def test_a_new_item_reaches_the_lists_of_those_who_would_like_it(trained):
    nights = Nights(trained)
    nights.update(pa.concat_tables([ROWS, bought(FANS)]), FANS)
    nights.update(touched(bought(FANS)), range(120, 200, 4))
    holders = nights.lists.query("item == '1000'").user.astype(int)
    assert len(holders) >= 8
    assert set(holders) <= set(range(120, 200, 4))


@pytest.mark.parametrize("apart", [False, True])
def test_the_stored_layers_give_the_lists_that_the_update_made(trained, apart):
    nights = Nights(trained, apart)
    nights.update(pa.concat_tables([ROWS, bought(FANS)]), FANS)
    nights.update(touched(bought(FANS)), later := range(120, 200, 4))
    model, asked = nights.whole(), "user in @users"
    users = [*map(str, later)]
    again = support.lists(model.data, model.parameters, model.settings).query(asked)
    made = nights.lists.query(asked).sort_values(["user", "rank"])
    assert again.item.tolist() == made.item.tolist()
    assert len(made) == 10 * len(users)


def test_a_new_items_rows_do_not_depend_on_how_many_updates_brought_its_users(trained):
    rows, once, twice = pa.concat_tables([ROWS, bought(FANS)]), Nights(trained), Nights(trained)
    once.update(rows, FANS)
    twice.update(pa.concat_tables([ROWS, bought(FANS[:10])]), FANS[:10])
    twice.update(rows, FANS[10:])
    a, b = (item_side(m.data, m.parameters, m.settings) for m in (once.whole(), twice.whole()))
    for name, array in a.arrays.items():
        np.testing.assert_array_equal(b.arrays[name], array, name)
    if trained.settings.blend:
        pairs = ItemTables.of(within(a.arrays, TABLES)).neighbours
        assert np.all((np.diff(pairs.values) <= 0) | (np.diff(pairs.rows) > 0))


def test_an_item_that_only_the_item_table_knows_is_listed_by_its_attributes():
    def items(ids):
        return support.table(item=ids, taste=[f"taste{own % 4}" for own in ids])

    pack = partial(prepare, LocalEngine(), support.RATINGS, ROWS)
    nights = Nights(Model.fit(pack(items=items(range(240))), DTMFSettings(factors=8, bits=32)))
    nights.update(ROWS, range(100), items([*range(240), *range(NEW, NEW + 20)]))
    new = nights.lists.query("origin == 'new'").astype({"user": int, "item": int})
    assert len(new) >= 10
    assert (new.item >= NEW).all()
    assert (new.item % 4 == new.user % 4).mean() > 0.7


def test_a_user_who_has_left_loses_their_list_and_their_row(trained):
    nights = Nights(trained)
    nights.update(ROWS.filter(pc.field("user") != 7), [7])
    assert nights.lists.user.nunique() == 399
    assert "7" not in arrays(nights.whole(), "user")["codes"]


def test_an_update_that_is_mostly_of_unknown_items_is_refused(trained):
    others = ROWS.set_column(1, "item", pc.add(ROWS["item"], NEW))
    more = others.set_column(1, "item", pc.add(ROWS["item"], 2 * NEW))
    with pytest.raises(DataError, match="never seen"):
        Nights(trained).update(pa.concat_tables([others, more]), range(400))

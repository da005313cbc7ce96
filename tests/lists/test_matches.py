from hashrec_spark.engine.spaces import Relation
from hashrec_spark.families.data import prepare
from hashrec_spark.lists import filters, matches
from tests.local_engine import LocalEngine
from tests.support import RATINGS, table


def test_each_side_input_says_how_many_of_its_ids_matched():
    rows = table(user=[1, 1, 2], item=["a", "b", "a"], value=[1.0] * 3)
    sides = {
        "queries": table(user=["01", "01"]),
        "deny": table(item=["a", "new"]),
        "exclude": table(user=[1, 3], item=["a", "B"]),
    }
    tables = {"items": table(item=["a", "b", "new"]), "profiles": table(user=[2, 3])}
    relations = filters.side_relations(RATINGS, "items", sides)
    found = matches.report(prepare(LocalEngine(), RATINGS, rows, None, *relations, **tables))
    assert list(map(str, found)) == [
        "input.items: 2 of 3 item ids have events; 'new' is one of the others",
        "input.profiles: 1 of 2 user ids have events; '3' is one of the others",
        "recommend.queries: 0 of 1 user ids are known; '01' is one of the others",
        "recommend.deny: 2 of 2 item ids are known",
        "recommend.exclude: 2 of 2 user ids are known",
        "recommend.exclude: 1 of 2 item ids are known; 'B' is one of the others",
    ]


def test_a_filter_that_comes_after_packing_is_counted_too():
    data = prepare(LocalEngine(), RATINGS, table(user=[1, 2], item=["a", "b"], value=[1.0] * 2))
    deny = Relation(table(item=["a", "y", "x", "x"]), ("item",))
    (match,) = matches.report(data.marking({"deny": deny}))
    assert str(match) == "recommend.deny: 1 of 3 item ids are known; 'x' is one of the others"

from datetime import date

import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.read import read_entities
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.warehouse.batches import read_ingest
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.warehouse import Warehouse

PRODUCTS = """\
title;id;in_stock;price;zip;sold_in;tags;launched;unit.count;is_new;text
Mug | Blue;1.0;TRUE;12,50 €;01234;DE|FR;"[""a"", ""b""]";31.01.2024;3;1;x
Cup;2.0;no;1\u00a0060;99999;DE;['c'];;NA;0;
Cup;2.0;no;1\u00a0060;99999;DE;['c'];;NA;0;
"""


def test_a_text_file_gets_real_types_and_keeps_them_in_the_warehouse(spark, tmp_path):
    saved = {
        "events": "user,sku,event,order_id\n1,1,View,\n1,2,buy,a\n,1,buy,b\n,2,view,b\n",
        "products": PRODUCTS,
        "more": "user,sku,event,order_id\n2,1,cart,\n",
    }
    for name, text in saved.items():
        (tmp_path / f"{name}.csv").write_text(text)
    warehouse = Warehouse(spark, str(tmp_path / "warehouse"), "shop")
    given = InputSettings(interactions=f"{tmp_path}/events.csv", items=f"{tmp_path}/products.csv")
    profiles = spark.sql("SELECT 'ann' customer_id, timestamp'2024-01-31 12:00:00.123456' joined")
    first = load(warehouse, given, "run", None, {"profiles": profiles})
    more = InputSettings(interactions=f"{tmp_path}/more.csv", append=True)
    found = read_ingest(warehouse, load(warehouse, more, "run", first))

    assert (found.layout.events, found.layout.goal) == (("buy", "cart", "view"), ("buy",))
    assert found.interactions.columns == ["user", "item", "value", "event", "basket"]
    assert [(row.item, row.value) for row in found.guests.collect()] == [("1", 1.0)]
    assert found.profiles.columns == ["user", "joined"]
    assert list(map(tuple, found.profiles.collect())) == list(map(tuple, profiles.collect()))
    assert found.items.columns[:2] == ["item", "title"]
    day = date(2024, 1, 31)
    assert sorted(map(tuple, found.items.collect())) == [
        (1, "Mug | Blue", True, 12.5, "01234", ["DE", "FR"], ["a", "b"], day, 3, True, "x"),
        (2, "Cup", False, 1060.0, "99999", ["DE"], ["c"], None, None, False, None),
    ]
    assert found.items.where("in_stock AND price < 50 AND is_new").count() == 1

    restocked = spark.sql("SELECT 'x' sku, 'dear' price")
    second = load(warehouse, InputSettings(), "run", first, {"items": restocked}, continues=True)
    assert (second.interactions, second.profiles) == (first.interactions, first.profiles)
    assert list(map(tuple, read_ingest(warehouse, second).items.collect())) == [("x", "dear")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,price,size\n1,5,S\n1,6,S", "several rows for the item 1, which differ in price\\."),
        ("id,sku\n1,a", "item could be sku or id.*input.columns.items=NAME"),
        ("item,size,Size\n1,a,b", "two columns called 'size'"),
        ("1,red\n2,blue", "no column 'item'"),
    ],
)
def test_doubts_about_a_table_of_items_are_named(spark, tmp_path, text, message):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_entities(spark, str(tmp_path / "f.csv"), "item")

import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.columns import Roles
from hashrec_spark.io.input.settings import Format
from hashrec_spark.io.input.sniff import sniff
from hashrec_spark.io.input.syntax import Syntax

RATED = Roles(("user", "item"), "rating", "timestamp")
LINKED = Roles(("truster", "trustee"), "weight")
LISTED = Roles(("item",))


def rows_of(text, roles=RATED, **given):
    dialect = sniff(text.split("\n"), roles, Format(**given), "f")
    positions = dict(dialect.positions)
    return [[row[positions[r]] for r in roles.all if r in positions] for row in dialect.sample]


@pytest.mark.parametrize(
    "text",
    [
        "user,item,rating\n1,007,4\n2,7,5",
        "userId;movieId;Stars\n1;007;4\n2;7;5",
        "User ID\tItem ID\tRating (1-5)\n1\t007\t4\n2\t7\t5",
        "Book-Rating|ISBN|User-ID|avg_rating\n4|007|1|3\n5|7|2|3",
        '"customer_id" , "sku" , "score"\n"1" , "007" , "4"\n 2 , 7 , 5 ',
        "user item ratings, March\n\nExported by: shop\nuser,item,rating\n1,007,4\n,,\n2,7,5",
        "sep=;\nuser;item;rating;\n1;007;4;\n2;7;5;",
        ",user,item,rating\n0,1,007,4\n1,2,7,5",
        "1,007,4\n2,7,5",
        "1::007::4\n2::7::5",
        " 1  007 4\n 2 7\t5",
        "My ratings\n1,007,4\n2,7,5",
        "# from to stars\n1\t007\t4\n2\t7\t5",
        '{"userId": 1, "item": "007", "rating": 4}\n{"rating": 5, "item": 7, "userId": "2"}',
    ],
)
def test_layouts_give_the_same_rows(text):
    assert rows_of(text) == [["1", "007", "4"], ["2", "7", "5"]]


@pytest.mark.parametrize("separator", [";", " ", "\t"])
def test_a_decimal_comma_is_no_separator(separator):
    text = "1 2 3,5\n4 5 1,5".replace(" ", separator)
    assert rows_of(text) == [["1", "2", "3,5"], ["4", "5", "1,5"]]


def test_words_without_a_header_are_rows():
    assert rows_of("ann,red hat\nbob,blue cap") == [["ann", "red hat"], ["bob", "blue cap"]]


@pytest.mark.parametrize("time", ["1700000000", "2024-03-01 10:00", "31/01/2024"])
def test_a_third_column_of_times_is_no_rating(time):
    dialect = sniff([f"1,2,{time}"], RATED, Format(), "f")
    assert dict(dialect.positions) == {"user": 0, "item": 1, "timestamp": 2}


@pytest.mark.parametrize(
    "text", ["user_id,friend_id\n1,2", "user_id,follower_id\n2,1", "target,source\n2,1", "1 2"]
)
def test_links_keep_their_direction(text):
    assert rows_of(text, LINKED) == [["1", "2"]]


@pytest.mark.parametrize("head", ["", "item\n", "Item ID\n", "id\n", "sku\n", "In stock\nitem\n"])
def test_a_list_of_ids_loses_none(head):
    ids = ["New York", "book", "Fly, The", "7", "x"]
    assert rows_of(head + "\n".join(ids), LISTED) == [[each] for each in ids]


def test_a_list_that_starts_with_a_word_for_items_keeps_it():
    assert rows_of("game\n101\n102", LISTED) == [["game"], ["101"], ["102"]]
    assert rows_of("customer\n101", Roles(("user",))) == [["101"]]


@pytest.mark.parametrize("mapping", [{"user": "Kunde", "item": "ware"}, {"user": 2, "item": 1}])
def test_mapping_by_name_or_position(mapping):
    roles = Roles(("user", "item"), "rating", mapping={**mapping, "rating": ""})
    assert rows_of("Ware,Kunde,rating\n7,1,5", roles) == [["1", "7"]]


def test_a_row_that_spells_the_positions_is_no_header():
    roles = Roles(("user", "item"), mapping={"user": 1, "item": 2})
    assert rows_of("5,6\n1,2\n3,4", roles) == [["5", "6"], ["1", "2"], ["3", "4"]]


def test_settings_override_detection():
    text = 'user~item\n"a~b"'
    assert rows_of(text, separator="~", header=False, quoted=False) == [
        ["user", "item"],
        ['"a', 'b"'],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,track_id,artist_id\n1,2,3", "track_id or artist_id.*input.columns.item"),
        ("user,item,item\n1,2,3", "item could be item or item"),
        ("kunde,ware\nk1,w1\nk2,w2", "no column 'user'. Its columns are: kunde, ware"),
        ("user,rating\n1,5", "no column 'item'"),
        ("1,2,3,4,5\n1,2,3,4,5", "5 columns and no header"),
        ("1~2\n3~4", "input.separator"),
        ('[\n{"user": 1}\n]', "JSON Lines"),
    ],
)
def test_doubts_are_named(text, message):
    with pytest.raises(DataError, match=message):
        rows_of(text)


def test_a_tag_may_begin_or_end_with_a_colon():
    split = Syntax("::", quoted=False).split
    assert [split(f"1::2::{tag}::9")[2] for tag in (":)", "a:", '"q', "")] == [":)", "a:", '"q', ""]


def test_a_stray_quote_swallows_no_rows():
    lines = ['1,"open', "2,b", '3,"c"', '4,5" disk']
    assert list(Syntax(",", quoted=True).records(lines)) == lines


def test_two_stray_quotes_swallow_no_rows():
    lines = ['a\t"open band\t3', "b\tone\t7", 'c\tsingles 12"\t5', "d\ttwo\t9"]
    assert list(Syntax("\t", quoted=None).records(lines)) == lines
    assert len(list(Syntax("\t", quoted=True).records(lines))) == 2


@pytest.mark.parametrize(
    "record", ['u,"a\nb",c', '1,2,"a\nb,c,d"', 'mug,"Large\nred, or blue"', '1,"a\n\nb ""c"""']
)
def test_prose_in_quotes_may_span_lines(record):
    assert list(Syntax(",", quoted=None).records(record.split("\n"))) == [record]


CELL = st.text('ab,;"\n é', max_size=5).map(lambda text: text.strip(" "))


@given(st.lists(st.lists(CELL, min_size=2, max_size=4), max_size=5), st.sampled_from(",;\t|"))
@example([["", "\n,"], ["1", "a,"], ["2", '"']], ",")
def test_what_the_csv_module_writes_is_read_back(rows, separator):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator, lineterminator="\n").writerows(rows)
    syntax = Syntax(separator, quoted=True)
    records = syntax.records(saved.getvalue().split("\n")[:-1])

    def filled(row):
        return [(i, cell) for i, cell in enumerate(row) if cell]

    assert [filled(syntax.split(record)) for record in records] == list(map(filled, rows))

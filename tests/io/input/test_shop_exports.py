"""Files as tills, spreadsheets and pandas write them."""

import gzip
import logging
import random
import zipfile
from collections import Counter
from datetime import UTC, datetime

import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import files, ids
from hashrec_spark.io.input.read import read_ids, read_input
from hashrec_spark.io.input.settings import InputSettings

MARCH = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp() * 1000)


@pytest.fixture
def read(spark, tmp_path, caplog):
    caplog.set_level(logging.INFO, "hashrec")

    def saved(text, name="f.csv", **settings):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_input(spark, InputSettings(interactions=str(tmp_path / name), **settings))

    return saved


def rows(frame, *columns):
    return Counter(map(tuple, frame.select(*columns or "*").collect()))


def test_a_till_export_needs_no_setting(read):
    lines = ["OrderNo,SKU,Weight,Quantity,InvoiceDate,CustomerID"]
    lines += ["1,a,0.5,3,2024-03-01,5.0", "1,b,9,1,2024-03-01,5.0", "C1,a,0.5,-3,2024-03-01,5"]
    lines += [f"2,a,0.5,1,2024-03-01,{nobody}" for nobody in ("", "NULL", "nan", "None", "NA")]
    found = read("\n".join(lines), max_rejected=0)
    assert rows(found.interactions, "user", "item", "value", "time") == {
        (5, item, value, MARCH): 1 for item, value in (("a", 3), ("b", 1), ("a", -3))
    }
    assert sorted(rows(found.interactions, "basket").values()) == [1, 2]
    assert list(rows(found.guests, "item", "basket").values()) == [5]
    assert found.layout.values == "count"


def test_point_zero_goes_only_where_all_ids_are_whole_numbers(read, spark, tmp_path):
    (tmp_path / "trust.csv").write_text("truster,trustee\n7.0,ann\n7.0,7\n")
    found = read("user,item\n007,2.0\n7,2\n7.0,2.1\n", trust=str(tmp_path / "trust.csv"))
    assert set(rows(found.interactions, "user", "item")) == {
        ("007", "2.0"),
        ("7", "2"),
        ("7", "2.1"),
    }
    assert set(rows(found.trust, "truster", "trustee")) == {(7, "ann")}
    (tmp_path / "side.csv").write_text("user,item\n7.0,2.0\n")
    side = read_ids(spark, str(tmp_path / "side.csv"), ["user", "item"], layout=found.layout)
    assert set(rows(side)) == {("7", "2.0")}


def test_an_argument_has_both_spellings():
    assert [ids.plain_id(text) for text in ("7.0", "007", "7.50", "a.0")] == [
        "7",
        "007",
        "7.50",
        "a.0",
    ]
    assert ids.spellings("7") == ids.spellings("7.0") == {"7", "7.0"}
    assert ids.spellings("ann") == {"ann"}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("user,isbn\n1,9.78000E+12", {}, "isbn: an id has been rounded, as by a spreadsheet"),
        ('user\titem\na\t"open\nb\tx\nc\t12"', {}, r"1 of 3 rows(?s:.*)input\.quoted"),
        ("user,item,stars\n1,2,1e308\n1,2,3", {}, "stars: the value .* is beyond 1e15"),
        ("user,item,ts\n1,1,64\n1,2,2024-03-01\n1,3,2024-03-01", {}, "ts: the time .*'1,1,64'"),
        ("user,item\n,1\nNULL,2", {}, "the rows have no user in user"),
        ("user,item,event\n1,2,view\n1,2,cart", {"goal": "Buy"}, "'buy' never .*: cart, view"),
        (
            "user,item,kind\n" + "".join(f"1,2,e{n}\n" for n in range(33)),
            {"columns": {"event": "kind"}},
            "kind has over 32 different values",
        ),
    ],
    ids=["rounded", "quotes", "absurd", "time", "guests", "goal", "events"],
)
def test_what_would_be_misread_is_refused_with_its_cause(read, text, settings, message):
    with pytest.raises(DataError, match=message):
        read(text, **settings)


def test_names_that_mislead_are_left_out_and_named(read, caplog):
    late = "".join(f"1,2,9.5,e{n},2024-03-01,mug\n" for n in range(40))
    found = read("user,item,weight,event,ShipDate,type\n" + "1,2,3,a,,mug\n" * 1000 + late)
    assert rows(found.interactions) == {(1, 2, 1.0): 1040}
    for advice in ("input.columns.rating=weight", "timestamp=ShipDate", "event is not the event"):
        assert advice in caplog.text


def test_a_word_is_no_rating_and_positions_are_times(read, caplog):
    found = read("liked,UserId,ItemId,timestamp,type\nliked,1,2,0,View\nliked,1,3,64,like\n")
    assert set(rows(found.interactions)) == {(1, 2, 1.0, 0, "view"), (1, 3, 1.0, 64_000, "like")}
    assert "liked is not the rating" in caplog.text
    assert (found.layout.goal, "All of the events like, view" in caplog.text) == ((), True)


def test_a_date_and_a_time_of_day_are_joined(read):
    found = read("user;item;Date;Time\n1;2;01.03.2024;0:01\n1;3;01.03.2024;\n")
    assert set(rows(found.interactions, "time")) == {(MARCH + 60_000,), (MARCH,)}


def test_a_truncated_gz_is_refused_with_its_cause(read):
    numbers = random.Random(0).sample(range(10**9), 40_000)
    packed = gzip.compress("".join(f"{n},1\n" for n in numbers).encode())
    with pytest.raises(DataError, match="Unexpected end of input"):
        read(packed[:-1000], "f.csv.gz")


def workbook(path, sheets):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(own):
        if isinstance(own, str):
            return f'<c t="inlineStr"><is><t>{own}</t></is></c>'
        return f"<c><v>{own}</v></c>"

    with zipfile.ZipFile(path, "w") as book:
        listed = linked = ""
        for n, (name, table) in enumerate(sheets.items(), 1):
            listed += f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>'
            linked += (
                f'<Relationship Id="r{n}" Type="{links}/worksheet" Target="worksheets/{n}.xml"/>'
            )
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in table)
            sheet = f"<worksheet {main}><sheetData>{body}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{n}.xml", sheet)
        head = f'<workbook {main} xmlns:r="{links}">'
        book.writestr("xl/workbook.xml", f"{head}<sheets>{listed}</sheets></workbook>")
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{linked}</Relationships>")
        root = f'<Relationship Id="r" Type="{links}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return path.read_bytes()


def test_a_remote_workbook_gives_its_sheets_of_rows_and_stays_off_the_driver(
    read, spark, tmp_path, monkeypatch
):
    header = ["user", "item", "rating"]
    sheets = {
        "Notes": [["made", "today"]],
        "2023": [header, [9780000000001, 'a, "b"\nc', 3.5]],
        "2024": [header, [2, "007", 1]],
    }
    collect, collected = type(spark.range(1)).collect, []
    monkeypatch.setattr(files, "shares_local_disk", lambda spark: False)
    monkeypatch.setattr(
        type(spark.range(1)), "collect", lambda own: collected.append(own.columns) or collect(own)
    )
    found = read(workbook(tmp_path / "made.zip", sheets), "f.xlsx")
    assert set(rows(found.interactions)) == {(9780000000001, 'a, "b"\nc', 3.5), (2, "007", 1.0)}
    assert ["content"] not in collected

import gzip
import zipfile
from collections import Counter
from datetime import UTC, datetime

import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.io.input import files
from hashrec_spark.io.input.faults import MAX_ID, MAX_LINE
from hashrec_spark.io.input.read import read_ids, read_input
from hashrec_spark.io.input.settings import InputSettings

NOON = int(datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp() * 1000)
MANY = "user,item,rating\n" + "1,2,3\n" * 1100
"""Longer than the sample, so that what follows is first met by Spark."""


def read(spark, path, **settings):
    return read_input(spark, InputSettings(interactions=str(path), **settings))


def rows(frame):
    return Counter(map(tuple, frame.collect()))


def test_files_as_people_save_them_give_the_same_rows(spark, tmp_path):
    saved = {
        "clean.csv": "user,item,rating,timestamp\n@,007,3.5,1706702400\n@,Café,0,\n",
        "excel.CSV": "\ufeffSales\r\n\r\nUser ID;Item ID;Stars;Date;\r\n"
        "@;007;3,5;31.01.2024 12:00;\r\n;;;;\r\n@;Café;0;;\r\n",
        "mac.tsv": "@\t 007\u00a0\t3.5\t1706702400000\r  \r@\tCafé\t0\t\r",
        "quoted.csv": 'user,item,rating,time,note\n"@", "007" ,"3.5",1/31/2024 12:00 PM,"a,""b"""\n'
        'user,item,rating,time,note\n@,Café,0e0,,"two\nlines"',
        "spaces.txt.gz": " @  007 3.5 2024-01-31T13:00:00+01:00\n@ Café 0\n",
        "lines.jsonl": '{"user":"@","item":"007","rating":3.5,"ts":1706702400000000}\n\n'
        '{"user":"@","item":"Caf\\u00e9","rating":false}\n',
    }
    folder = tmp_path / "März [1]"
    folder.mkdir()
    for name, text in saved.items():
        content = text.replace("@", name).encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    (folder / "README.txt").write_text("About these files")
    (folder / "_SUCCESS").touch()
    found = read(spark, folder, max_rejected=0)
    expected = [row for n in saved for row in [(n, "007", 3.5, NOON), (n, "Café", 0.0, None)]]
    assert rows(found.interactions) == Counter(expected)
    assert found.layout.values == "rating"


@pytest.mark.parametrize("separator", [",", "|", "\t", " "])
def test_a_file_with_every_text_in_quotes(spark, tmp_path, separator):
    items = ["a", " padded ", f"x{separator}y", 'say "hi"', '"', "é", "^]"]
    lines = ['"user"@"item"@"rating"', '""@""@""']
    lines += ['"1"@"{}"@2'.format(item.replace('"', '""')) for item in items]
    lines += ['1@5"@"2"', '1@""@2', '"1@2"@2']
    (tmp_path / "f.csv").write_text("\n".join(lines).replace("@", separator))
    found = read(spark, tmp_path / "f.csv", max_rejected=0.3)
    assert rows(found.interactions) == {("1", item, 2.0): 1 for item in (*items, '5"')}


def test_a_last_field_may_end_in_a_quoted_separator(spark, tmp_path):
    (tmp_path / "f.csv").write_text('user,item\n1,"a,"\n2,"b"\n')
    found = read(spark, tmp_path / "f.csv", max_rejected=0)
    assert rows(found.interactions) == {(1, "a,", 1.0): 1, (2, "b", 1.0): 1}


def test_late_rows_undo_what_the_first_ones_suggested(spark, tmp_path):
    late = '4294967297,007,1\n1,7,1\n1,"a\nb",1\n1,"open,1\n1,9223372036854775808,1\n'
    (tmp_path / "f.csv").write_text(MANY + late)
    found = read(spark, tmp_path / "f.csv")
    items = [(4294967297, "007"), (1, "7"), (1, "a\nb"), (1, "9223372036854775808")]
    assert rows(found.interactions) == {(1, "2", 3.0): 1100} | {(*i, 1.0): 1 for i in items}
    assert found.layout.id_types == ("string", "string")


@pytest.mark.parametrize("start", [b"", MANY.encode()], ids=["early", "late"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1,Caf\xe9,3", "input.encoding"),
        (b"1,2," + b"3" * MAX_LINE, "line is over the limit of 1,000,000"),
    ],
    ids=["bytes", "line"],
)
def test_one_such_line_fails_the_run(spark, tmp_path, start, line, message):
    (tmp_path / "f.csv").write_bytes(start + line)
    with pytest.raises(DataError, match=message):
        read(spark, tmp_path / "f.csv", max_rejected=1)


@pytest.mark.parametrize(
    ("row", "message"),
    [(("x" * (MAX_ID + 1), "1"), "id is over the limit of 1,000"), (("x", "1,234"), "decimal")],
    ids=["id", "number"],
)
def test_one_such_cell_fails_the_run(spark, row, message):
    frame = spark.sql("SELECT 1 user, '{}' item, '{}' rating".format(*row))
    with pytest.raises(DataError, match=message):
        read_input(spark, InputSettings(max_rejected=1), {"interactions": frame})


def test_another_encoding_inside_a_zip(spark, tmp_path):
    with zipfile.ZipFile(tmp_path / "f.zip", "w") as archive:
        archive.writestr("f.txt", "user\titem\tplays\r\nZoë\t€\t1.200\r\n".encode("utf-16"))
    with pytest.raises(DataError, match=r"input\.encoding"):
        read(spark, tmp_path / "f.zip")
    found = read(spark, tmp_path / "f.zip", encoding="utf-16", decimal=",")
    assert (rows(found.interactions), found.layout.values) == ({("Zoë", "€", 1200.0): 1}, "count")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({}, "holds no data files"),
        ({"f.csv": "\n"}, "has no rows"),
        ({"10:30.csv": "1,2"}, "colon in its name"),
        ({"f.xlsx": "PK"}, "cannot be read"),
        ({"f.orc": "ORC"}, "Save it as CSV"),
        ({"f.zip": "PK"}, "cannot be read"),
        ({"f.csv.gz": "1,2"}, "cannot be read"),
        ({"f.parquet": "1,2"}, "cannot be read"),
        ({"a.csv": "user,item,rating\n1,2,3", "b.csv": "user,item\n1,2"}, "b.csv has none"),
        ({"a.csv": "item,user\n1,2", "b.csv": "1,2"}, "Give every file a header"),
    ],
)
def test_unusable_inputs_are_named(spark, tmp_path, saved, message):
    for name, text in saved.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=message):
        read(spark, tmp_path)


@pytest.mark.parametrize("location", ["nowhere.csv", "no.such.table", "/no/where/*.csv"])
def test_a_missing_input_is_named(spark, location):
    with pytest.raises(DataError, match="was not found"):
        read(spark, location)


def test_typed_columns_keep_their_types(spark):
    frame = spark.sql(
        "SELECT `user.id`, CAST(item AS double) item, CAST(liked AS boolean) liked,"
        " timestamp'2024-01-31 12:00:00Z' ts FROM VALUES (1, '7', 0), (2, 'NaN', 1), (NULL, '7', 1)"
        " t(`user.id`, item, liked)"
    )
    links = spark.sql("SELECT * FROM VALUES (1, '1', 1), (1, '01', -1) t(src, dst, weight)")
    found = read_input(
        spark, InputSettings(max_rejected=0.7, mutual=True), {"interactions": frame, "trust": links}
    )
    assert rows(found.interactions) == {(1, 7, 0.0, NOON): 1}
    assert rows(found.trust) == {("1", "01", -1.0): 1, ("01", "1", -1.0): 1}
    assert found.layout.id_types == ("int", "bigint")


def test_partitioned_parquet_as_a_tensor(spark, tmp_path):
    frame = spark.sql("SELECT 1 userId, 'Blur' artist_id, 'pop' label, 'uk' shop")
    frame.write.partitionBy("shop").parquet(str(tmp_path / "t"))
    found = read(
        spark, tmp_path / "t", sources="user,artist,shop", target="tag", columns={"tag": "label"}
    )
    assert found.interactions.columns == ["source_1", "source_2", "source_3", "target", "value"]
    assert rows(found.interactions) == {(1, "Blur", "uk", "pop", 1.0): 1}


def test_a_glob_on_a_file_system_that_only_spark_reaches(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "shares_local_disk", lambda spark: False)
    (tmp_path / "day 1.csv").write_text("Title\nuser;item\n1;é\n")
    (tmp_path / "other.csv").write_text("user;item\n3;c\n")
    with zipfile.ZipFile(tmp_path / "day 2.zip", "w") as archive:
        archive.writestr("f.csv", "user;item\n2;b\n")
    found = read(spark, f"file://{tmp_path}/day*")
    assert rows(found.interactions) == {(1, "é", 1.0): 1, (2, "b", 1.0): 1}


def test_side_files(spark, tmp_path):
    def ids(text, names, **more):
        (tmp_path / "f.csv").write_text(text)
        return read_ids(spark, str(tmp_path / "f.csv"), names, **more)

    assert rows(ids("007\n\nNew York\n7\n", ["item"])) == {("007",): 1, ("New York",): 1, ("7",): 1}
    mapped = InputSettings(columns={"user": "Kunde"})
    pairs = ids("item,note,Kunde\n1,x,2\n", ["user", "item"], settings=mapped, keys=["a", "b"])
    assert (pairs.columns, rows(pairs)) == (["a", "b"], {("2", "1"): 1})
    assert ids("", ["item"]).dtypes == [("item", "string")]

import bz2
import io
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input.checks import check
from hashrec_spark.io.input.read import read_input
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.research import editions as presets
from hashrec_spark.research.presets import preset_plan

FLAGS = "|".join("1" if i in (1, 5) else "0" for i in range(19))
PLAYS_1K = "userid-timestamp-artid-artname-traid-traname.tsv"
RATED = {"user": "1", "item": "2", "rating": "4"}
TIMED = RATED | {"timestamp": "9"}
LINK = {"truster": "1", "trustee": "3"}
# For each edition, its made-up files and the cells to be found in the first row of each.
EDITIONS = {
    "epinions": {
        "ratings_data.txt.bz2": (bz2.compress(b"1 2 4\n"), RATED),
        "trust_data.txt": (b" 1 3 1\n", LINK | {"weight": "1"}),
    },
    "douban-cuhk": {"uir.index": (b"1 2 4\n", RATED), "social.index": (b"1 3 7\n", LINK)},
    "douban-book": {"user_book.dat": (b"1\t2\t4\n", RATED), "user_user.dat": (b"1\t3\n", LINK)},
    "douban-movie": {"user_movie.dat": (b"1\t2\t4", RATED), "user_user.dat": (b"1\t3\t1", LINK)},
    "lastfm-1k": {
        PLAYS_1K: (
            'u_1\t2009-05-04T23:08:57Z\t\t"É\t\tSong\n'.encode(),
            {"user": "u_1", "item": '"É', "timestamp": "2009-05-04T23:08:57Z"},
        )
    },
    "movielens-100k": {
        "u.data": (b"1\t2\t4\t9\n", TIMED),
        "u.item": (f"2|É (1)|d||url|{FLAGS}\n".encode("latin1"), {"item": "2", "name": "É (1)"}),
    },
    "movielens-1m": {
        "ratings.dat": (b"1::2::4::9\n", TIMED),
        "movies.dat": ("2::É: II::War\n".encode("latin1"), {"item": "2", "name": "É: II"}),
    },
    "movielens-10m": {
        "ratings.dat": (b"1::2::4::9\n", TIMED),
        "tags.dat": (b'1::2:::")::9\n1::2::b:::9\n', None),
        "movies.dat": ("2::É::War\n".encode(), {"item": "2", "name": "É"}),
    },
    "movielens-csv": {
        "ratings.csv": (b"userId,movieId,rating,timestamp\r\n1,2,4,9\r\n", TIMED),
        "movies.csv": (b'movieId,title,genres\r\n2,"A, B",War\r\n', {"item": "2", "name": "A, B"}),
    },
    "movielens-2k": {
        "user_ratedmovies-timestamps.dat": (b"userID\tmovieID\trating\tt\n1\t2\t4\t9\n", TIMED),
        "movies.dat": ("id\ttitle\ty\n2\tÉ\t\\N\n".encode("latin1"), {"item": "2", "name": "É"}),
    },
}


def download(folder, edition, packing):
    contents = {f"set/{name}": content for name, (content, _) in EDITIONS[edition].items()}
    path = folder / f"download{packing}"
    if packing == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
    elif packing == ".tar.gz":
        with tarfile.open(path, "w:gz") as archive:
            for name, content in contents.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    else:
        (path / "set").mkdir(parents=True)
        for name, content in contents.items():
            (path / name).write_bytes(content)
    return {"dataset": edition.partition("-")[0], "path": str(path)}


@pytest.mark.parametrize("edition", EDITIONS)
def test_each_edition_is_recognised_and_split(spark, tmp_path, edition):
    plan = preset_plan(spark, InputSettings(**download(tmp_path, edition, ".zip")))
    found = {}
    for request in filter(None, (plan.interactions, plan.trust, *plan.names.values())):
        (part,) = request.source.parts(request.roles, request.format)
        found[Path(part.where).name] = {r: part.first_cells(r)[0] for r in part.positions}
    assert found == {name: cells for name, (_, cells) in EDITIONS[edition].items() if cells}


@pytest.mark.parametrize(
    ("edition", "packing", "asked", "expected"),
    [
        ("lastfm-1k", ".tar.gz", {}, [("u_1", '"É', 1.0, 1241478537000)]),
        (
            "movielens-10m",
            "",
            {"sources": "tag,user", "target": "movie"},
            [(':")', 1, 2, 1.0, 9000), ("b:", 1, 2, 1.0, 9000)],
        ),
        (
            "movielens-100k",
            "",
            {"sources": "genre,user", "target": "movie"},
            [("Action", 1, 2, 4.0, 9000), ("Comedy", 1, 2, 4.0, 9000)],
        ),
    ],
)
def test_rows_of_the_odd_layouts(spark, tmp_path, edition, packing, asked, expected):
    found = read_input(
        spark, InputSettings(**download(tmp_path, edition, packing), **asked), preset=preset_plan
    )
    assert sorted(map(tuple, found.interactions.collect())) == expected


def test_mistakes_are_named(spark, tmp_path):
    given = download(tmp_path, "douban-book", "")
    with pytest.raises(ConfigError, match="Choose from epinions, douban"):
        preset_plan(spark, InputSettings(**given | {"dataset": "netflix"}))
    with pytest.raises(DataError, match=r"no ratings_data\.txt"):
        preset_plan(spark, InputSettings(**given | {"dataset": "epinions"}))
    with pytest.raises(ConfigError, match="among: user, book"):
        preset_plan(spark, InputSettings(**given, sources="user,book", target="tag"))
    with pytest.raises(DataError, match="douban-book and douban-movie"):
        presets.detect("douban", ["user_book.dat", "user_movie.dat"], "there")


def test_every_family_has_a_config():
    configs = (Path(__file__).parents[3] / "conf").glob("*.toml")
    inputs = [InputSettings(**tomllib.loads(c.read_text()).get("input", {})) for c in configs]
    covered = {
        e.name for given in inputs if given.dataset for e in presets.editions_of(given.dataset)
    }
    assert covered == {e.name for e in presets.EDITIONS}


@pytest.mark.parametrize(
    ("dataset", "path", "rows", "links", "self_links"),
    [
        ("epinions", "epinions", 664_824, 487_183, 181),
        ("lastfm", "hetrec2011-lastfm-2k.zip", 92_834, 25_434, 0),
        ("douban", "douban-book", 649_381, 169_150, 8),
        ("douban", "douban-3000", 136_891, 2_690, None),
        ("movielens", "ml-latest-small", 100_836, None, None),
    ],
)
@pytest.mark.slow
def test_published_counts(spark, real_data, dataset, path, rows, links, self_links):
    plan = preset_plan(spark, InputSettings(dataset=dataset, path=str(real_data / path)))
    assert check(plan.interactions.allowing(0)).tally.rows == rows
    if links:
        trust = check(plan.trust.allowing(0)).tally
        assert trust.rows + trust.self_links == links
        assert self_links in (None, trust.self_links)

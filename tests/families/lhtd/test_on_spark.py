import csv

import numpy as np

from hashrec_spark.cli import main
from tests.tensors import Fit, planted


def write(path, header, rows):
    np.savetxt(path, rows, "%d", ",", header=header, comments="")
    return str(path)


def test_the_command_gives_the_lists_of_the_kernels_in_one_process(spark, tmp_path):
    """Of order 4, with the rows in another order and the model read back from its table."""
    rows = planted(3000, (20, 30, 10))
    queries = [[1, 2, 3], [4, 5, 6], [99, 5, 6], [99, 99, 99]]
    options = {
        "interactions": write(tmp_path / "tags.csv", "user,artist,hour,tag", rows[::-1]),
        "queries": write(tmp_path / "posts.csv", "user,artist,hour", queries),
        "sources": "user,artist,hour",
        "target": "tag",
        "set": "model.iterations=3",
        "export": tmp_path / "out.csv",
        "warehouse": tmp_path / "warehouse",
    }
    main(["run", *(f"--{flag}={value}" for flag, value in options.items())])

    header, *lines = csv.reader(options["export"].read_text().splitlines())
    assert header == ["user", "artist", "hour", "tag", "rank", "score", "origin"]
    found = {}
    for *query, tag, _, score, origin in lines:
        found.setdefault(tuple(map(int, query)), []).append((int(tag), np.float32(score), origin))
    assert found == Fit(rows, iterations=3).lists(queries=queries)
    assert [own[0][2] for own in found.values()] == ["model", "model", "partial", "popular"]

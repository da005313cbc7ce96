"""The sets of the quality benchmark, each with its protocol.

    python -m benchmarks.quality_sets DATA --cache FOLDER    # read and split them all, once

Spark reads and splits a set once. From then on, `load` needs only the Parquet files in the cache.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as F

from benchmarks.quality_data import parser
from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import splits
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.io.input.read import read_input
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.layout import ITEM, TIME, USER, Layout
from hashrec_spark.research.presets import preset_plan


class Task(NamedTuple):
    """One split of a set, as Arrow tables. Every tested user has training rows."""

    layout: Layout
    training: pa.Table
    test: pa.Table
    trust: pa.Table | None
    items: pa.Table | None
    k: int
    exclude_seen: bool
    among: pa.Table | None
    """If given, the only items to rank."""


def _by(repeats=False, **options):
    settings = EvaluateSettings(**options)
    return lambda rows, layout, seed: splits.split(rows, layout, settings, seed, repeats)[:2]


def _one_purchase(rows, layout, seed):
    """Beibei's: one purchase a user, with no times to choose it by. Its cart stays."""
    goal = splits.is_goal(layout)
    parts = splits.last_out(rows.where(goal).withColumn(TIME, F.lit(0)), layout, seed)
    training, test = (part.drop(TIME) for part in parts)
    return training.union(rows.where(~goal)), test


def _last_purchase(rows, layout, seed):
    """Retail Rocket's: no event of a tested pair trains."""
    training, test = splits.last_out(rows, layout, seed)
    return training.join(test, [USER, ITEM], "left_anti"), test


def _unseen_items(rows, layout, seed):
    unseen = splits.draw([ITEM], seed) < 0.1
    return rows.where(~unseen), rows.where(unseen)


class Protocol(NamedTuple):
    source: dict
    """Input settings, with paths inside the data folder."""
    divide: Callable
    test: str | None = None
    """The test rows of a set that comes split. `divide` then makes only its validation split."""
    k: int = 10
    exclude_seen: bool = True


def _whole(folder, **more):
    names = {name: f"{folder}/{name}.parquet" for name in ("interactions", "items")}
    return names | more


def _presplit(folder, divide, k=10, **more):
    source = {"interactions": f"{folder}/train.parquet", **more}
    return Protocol(source, divide, f"{folder}/test.parquet", k)


_FIFTH, _LAST = _by(split="random"), _by(split="last")
_SMALL = {"dataset": "movielens", "path": "ml-latest-small"}
SETS = {
    "beauty": Protocol(_whole("amazon-beauty"), _LAST),
    "ml-1m": Protocol(_whole("ml-1m", columns={"rating": ""}), _LAST),
    "online-retail": Protocol(_whole("online-retail"), _by(test_days=14)),
    "online-retail-repeats": Protocol(
        _whole("online-retail"), _by(True, test_days=14), exclude_seen=False
    ),
    "beibei": _presplit("beibei-cart-buy", _one_purchase, goal="buy"),
    "gowalla": _presplit("gowalla", _by(split="per_user"), k=20),
    "epinions": Protocol({"dataset": "epinions", "path": "epinions"}, _FIFTH),
    "lastfm": Protocol({"dataset": "lastfm", "path": "hetrec2011-lastfm-2k.zip"}, _FIFTH),
    "douban-book": Protocol({"dataset": "douban", "path": "douban-book"}, _FIFTH),
    "beauty-unseen": Protocol(_whole("amazon-beauty"), _unseen_items),
    "retailrocket": _presplit("retailrocket", _last_purchase, goal="buy"),
    "ml-latest-small": Protocol(_SMALL, _LAST),
    "ml-latest-small-dates": Protocol(_SMALL, _by(split="time")),
}


def load(name, cache, validation=False, users=None):
    """A set's test split or, for ``validation``, the same split of its training rows.

    ``users`` caps the number of tested users, by a fixed draw.
    """
    protocol, folder = SETS[name], Path(cache, name)
    layout = Layout.model_validate_json((folder / "layout.json").read_text())
    prefix = "validation-" if validation else ""

    def table(part):
        path = folder / f"{part}.parquet"
        return pq.read_table(path).combine_chunks() if path.exists() else None

    training, test = table(f"{prefix}training"), table(f"{prefix}test")
    unseen = protocol.divide is _unseen_items
    among = pa.table({ITEM: pc.unique(test[ITEM])}) if unseen else None
    known = np.intersect1d(pc.unique(training[USER]), pc.unique(test[USER]))
    tested = np.random.default_rng(0).permutation(known)[:users]
    return Task(
        layout,
        training,
        test.filter(pc.field(USER).isin(tested)),
        table("trust"),
        table("items"),
        protocol.k,
        protocol.exclude_seen,
        among,
    )


def fill(name, data, cache):
    """Read and split a set, unless the cache has it."""
    protocol, folder = SETS[name], Path(cache, name)
    if (folder / "layout.json").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    rows, trust, layout, items, *_ = _read(data, protocol.source)
    if protocol.test:
        training = rows
        test = _read(data, protocol.source | {"interactions": protocol.test}).interactions
    else:
        training, test = protocol.divide(rows.localCheckpoint(), layout, 0)
    training = training.localCheckpoint()
    parts = {"training": training, "test": test, "trust": trust, "items": items}
    parts["validation-training"], parts["validation-test"] = protocol.divide(training, layout, ~0)
    for part, frame in parts.items():
        if frame is not None:
            pq.write_table(frame.toArrow(), folder / f"{part}.parquet")
    (folder / "layout.json").write_text(layout.model_dump_json())


def _read(data, source):
    paths = {
        key: str(data / source[key]) for key in ("interactions", "items", "path") if key in source
    }
    return read_input(get_session(), InputSettings(**source | paths), preset=preset_plan)


if __name__ == "__main__":
    arguments = parser(__doc__)
    if not (args := arguments.parse_args()).cache:
        arguments.error("give --cache")
    for name in SETS:
        fill(name, args.data.resolve(), args.cache)
        print(name, flush=True)

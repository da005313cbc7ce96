"""The papers' sets, read and split by Spark, for models that then run in this process.

The tests' in-process engine gives the same lists as Spark, and is faster on data this small. Splits
are kept as Parquet under ``--cache``, so that Spark starts only for one that is not there yet.
"""

import argparse
import hashlib
import tempfile
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

from hashrec_spark.engine.session import get_session
from hashrec_spark.evaluation import splits
from hashrec_spark.evaluation.holdout import Holdout
from hashrec_spark.evaluation.methods import Comparison
from hashrec_spark.evaluation.settings import EvaluateSettings
from hashrec_spark.io.input.read import read_input
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.research.presets import preset_plan
from tests.local_engine import LocalEngine

_LASTFM = {"dataset": "lastfm", "path": "hetrec2011-lastfm-2k.zip"}
SETS = {
    "epinions": {"dataset": "epinions", "path": "epinions"},
    "lastfm": _LASTFM,
    "douban-book": {"dataset": "douban", "path": "douban-book"},
    "lastfm-tags": {
        **_LASTFM,
        **{"sources": "user,artist", "target": "tag", "core": 20, "core_by": "triples"},
    },
    "movielens-retrieval": {
        **{"dataset": "movielens", "path": "hetrec2011-movielens-2k"},
        **{"sources": "tag,user", "target": "movie", "commonest": {"tag": 50}},
    },
}


def parser(description):
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found.add_argument("data", type=Path, help="the folder that holds the downloads")
    found.add_argument("--cache", type=Path, help="a folder to keep splits and results in")
    return found


class Public:
    def __init__(self, name, args):
        self.name = name
        path = str((args.data / SETS[name]["path"]).resolve())
        self.settings = InputSettings(**SETS[name] | {"path": path})
        self._scratch = None if args.cache else tempfile.TemporaryDirectory()
        self.folder = Path(args.cache or self._scratch.name, f"{name}-{_digest(self.settings)}")
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def _read(self):
        given = read_input(get_session(), self.settings, preset=preset_plan)
        if given.trust is not None:
            pq.write_table(given.trust.toArrow(), self.folder / "trust.parquet")
        (self.folder / "layout.json").write_text(given.layout.model_dump_json())
        return given.interactions.coalesce(1).localCheckpoint(), given.layout

    @property
    def layout(self):
        return Layout.model_validate_json((self.folder / "layout.json").read_text())

    @property
    def trust(self):
        path = self.folder / "trust.parquet"
        return pq.read_table(path) if path.exists() else None

    def parts(self, label, divide):
        """The two Arrow tables that ``divide(rows, layout)`` gives as DataFrames."""
        paths = [self.folder / f"{label}-{side}.parquet" for side in ("training", "test")]
        if not all(path.exists() for path in paths):
            for rows, path in zip(divide(*self._read), paths, strict=True):
                pq.write_table(rows.toArrow(), path)
        return [pq.read_table(path) for path in paths]

    def split(self, options: EvaluateSettings):
        """As ``hashrec evaluate`` makes it."""
        label = f"{options.kind}-{options.test_share}-{options.seed}"
        return self.parts(label, lambda *rows: splits.split(*rows, options, options.seed)[:2])

    def comparison(self, parts, options, trust=None):
        holdout = Holdout(
            LocalEngine(), self.layout, *parts, self.trust if trust is None else trust
        )
        return Comparison(holdout, RecommendSettings(), options)


def _digest(settings):
    return hashlib.sha256(settings.model_dump_json().encode()).hexdigest()[:8]

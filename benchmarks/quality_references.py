"""The lists that ours are measured against, made once and kept beside the splits.

python -m benchmarks.quality_references --cache FOLDER [--sets NAME ...]
"""

import argparse
import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.quality_sets import SETS, load
from hashrec_spark.evaluation.metrics import catalogue_metrics
from hashrec_spark.layout import EVENT, ITEM, USER

ALS, POPULARITY, MOST_BOUGHT, COSINE = "als", "popularity", "most-bought", "attribute-cosine"
ALS_SETTINGS = ((2, 10), (5, 30), (11, 30), (11, 100), (31, 100), (31, 300))
"""A like's confidence, and the ridge."""
_USERS_AT_ONCE = 500


class Measure(NamedTuple):
    ndcg: float
    coverage: float
    """The share of the training items (or of `among`) that are in a tested user's list."""


def measure(task, lists):
    """Of an Arrow table with `user`, `item` and `rank`. A tested user with no list scores 0."""
    test = task.test.select([USER, ITEM]).to_pandas().astype(str).drop_duplicates()
    lists = lists.select([USER, ITEM, "rank"]).to_pandas().astype({USER: str, ITEM: str})
    relevant = test[USER].value_counts()
    lists = lists[lists[USER].isin(relevant.index) & (lists["rank"] <= task.k)]
    found, hits = lists.merge(test), np.zeros((len(relevant), task.k), bool)
    hits[relevant.index.get_indexer(found[USER]), found["rank"] - 1] = True
    ndcg = catalogue_metrics(hits, relevant.to_numpy())["ndcg"][:, -1].mean()
    catalogue = (task.among or task.training)[ITEM].unique()
    return Measure(float(ndcg), lists[ITEM].nunique() / len(catalogue))


def references(name, cache, validation=False, users=None):
    """Each reference's `Measure`, over the users that `load` gives for the same arguments."""
    folder = Path(cache, name, "validation-references" if validation else "references")
    if not (folder / "chosen.json").exists():
        _make(name, cache, validation, folder)
    task = load(name, cache, validation, users)
    return {path.stem: measure(task, pq.read_table(path)) for path in folder.glob("*.parquet")}


def _make(name, cache, validation, folder):
    task, chosen = load(name, cache, validation), None
    matrices = Matrices(task)
    if task.among:
        made = {COSINE: matrices.by_attributes()}
    else:
        points = [(*setting, all_events) for setting, all_events in _grid(task)]
        if validation:
            points = [json.loads(Path(cache, name, "references", "chosen.json").read_text())]
        tried = [(point, matrices.by_als(*point)) for point in points]
        chosen, best = max(tried, key=lambda one: measure(task, one[1]).ndcg)
        made = {ALS: best, POPULARITY: matrices.by_counts(own=False)}
        if not task.exclude_seen:
            made[MOST_BOUGHT] = matrices.by_counts(own=True)
    folder.mkdir(exist_ok=True)
    for method, lists in made.items():
        pq.write_table(lists, folder / f"{method}.parquet")
    (folder / "chosen.json").write_text(json.dumps(chosen))


def _grid(task):
    return product(ALS_SETTINGS, (False, True) if task.layout.goal else (False,))


class Matrices:
    """A task's training rows, as counts of users by items."""

    def __init__(self, task):
        self.task, rows = task, task.training.to_pandas()
        user, self.users = pd.factorize(rows[USER], sort=True)
        items = np.union1d(rows[ITEM].unique(), (task.among or task.training)[ITEM].unique())
        # Some sets number their items in order of appearance, which must not break ties.
        self.items = pd.Index(np.random.default_rng(0).permutation(items))
        places, shape = (user, self.items.get_indexer(rows[ITEM])), (len(self.users), len(items))
        goal = rows[EVENT].isin(task.layout.goal) if task.layout.goal else np.ones(len(rows))
        self.events, self.goals = (
            sparse.csr_matrix((np.asarray(counted, np.float32), places), shape)
            for counted in (np.ones(len(rows)), goal)
        )
        self.goals.eliminate_zeros()
        self.tested = self.users.get_indexer(task.test[USER].unique().to_numpy(False))

    def by_als(self, confidence, ridge, all_events):
        model = AlternatingLeastSquares(
            64, ridge, confidence, iterations=10, num_threads=1, random_state=0
        )
        model.fit((self.events if all_events else self.goals).sign(), show_progress=False)
        seen, task = self.goals[self.tested], self.task
        return self._table(model.recommend(self.tested, seen, task.k, task.exclude_seen)[0])

    def by_counts(self, own):
        """By each item's number of users; for `own`, by the user's count of it before that."""
        buyers = np.asarray(self.goals.sign().sum(axis=0), float)[0]
        best = np.argsort(-buyers, kind="stable")[: self.task.k + self.goals.getnnz(1).max()]
        among = np.arange(len(buyers)) if own else best
        tiebreak = buyers[among] / (buyers.max() + 1)
        return self._best(among, lambda rows: own * self.goals[rows][:, among].toarray() + tiebreak)

    def by_attributes(self):
        """The cosine of an item's TF-IDF vector to the sum of those of the user's items."""
        pairs = self.task.items.to_pandas().explode("attributes").drop_duplicates()
        pairs = pairs[pairs[ITEM].isin(self.items)]
        word = pd.factorize(pairs["attributes"])[0]
        weights = np.log(len(self.items) / np.bincount(word))[word]
        vectors = sparse.csr_matrix((weights, (self.items.get_indexer(pairs[ITEM]), word)))
        vectors = sparse.diags(1 / sparse.linalg.norm(vectors, axis=1).clip(1e-9)) @ vectors
        among = np.sort(self.items.get_indexer(self.task.among[ITEM].to_numpy()))
        tastes = self.goals.sign() @ vectors
        return self._best(among, lambda rows: (tastes[rows] @ vectors[among].T).toarray())

    def _best(self, among, score):
        lists = []
        for rows in np.array_split(self.tested, -(-len(self.tested) // _USERS_AT_ONCE)):
            scores = score(rows)
            if self.task.exclude_seen:
                scores[self.goals[rows][:, among].nonzero()] = -np.inf
            lists.append(among[np.argsort(-scores, kind="stable")[:, : self.task.k]])
        return self._table(np.concatenate(lists))

    def _table(self, lists):
        count, k = lists.shape
        users, ranks = self.users[self.tested].repeat(k), np.tile(np.arange(1, k + 1), count)
        return pa.table({USER: users, ITEM: self.items[lists.ravel()], "rank": ranks})


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--cache", type=Path, required=True)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    args = arguments.parse_args()
    for name, validation in product(args.sets, (False, True)):
        found = references(name, args.cache, validation)
        cells = (f"{method} {m.ndcg:.4f} ({m.coverage:.1%})" for method, m in sorted(found.items()))
        print(name, "validation:" if validation else "test:", *cells, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

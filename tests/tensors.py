"""Made-up tensors, and LHTD from rows to lists without Spark."""

import numpy as np
import pyarrow as pa

from hashrec_spark.families import stored
from hashrec_spark.families.base import train
from hashrec_spark.families.data import prepare
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import LHTDTrainer
from hashrec_spark.families.lhtd.update import fold_in
from hashrec_spark.layout import VALUE, Layout, key_columns
from hashrec_spark.lists import filters
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from tests.local_engine import LocalEngine
from tests.support import selecting

GROUPS, TARGETS = 6, 60


def planted(rows=6000, sizes=(60, 90), seed=0):
    """A row's target is in the group (the id modulo ``GROUPS``) of one of its sources."""
    random = np.random.default_rng(seed)
    sources = random.integers(sizes, size=(rows, len(sizes)))
    group = sources[np.arange(rows), random.integers(len(sizes), size=rows)] % GROUPS
    return np.column_stack(
        [sources, group + GROUPS * random.integers(TARGETS // GROUPS, size=rows)]
    )


def table(rows, **more):
    rows = np.asarray(rows, np.int64)
    return pa.table({**{f"c{i}": column for i, column in enumerate(rows.T)}, **more})


def packed(rows, values=None, meaning="count", sides=None, model=None, **engine):
    """``sides`` are side inputs by name, and ``model`` is what ``saved`` gave."""
    layout = Layout(names=key_columns(rows.shape[1]), values=meaning)
    values = np.ones(len(rows)) if values is None else np.asarray(values, float)
    frames = {name: table(own) for name, own in (sides or {}).items()}
    extra, views = filters.side_relations(layout, "items", frames)
    if model:
        extra |= stored.relations(*model)
    return prepare(
        LocalEngine(**engine), layout, table(rows, **{VALUE: values}), None, extra, views
    )


def saved(data, parameters):
    return selecting(stored.to_rows(data, parameters)), stored.describe(parameters)


class Fit:
    def __init__(self, rows, values=None, meaning="count", engine=None, **settings):
        self.given, self.engine = (rows, values, meaning), engine or {}
        self.data, self.settings = packed(*self.given, **self.engine), LHTDSettings(**settings)
        fitted = train(LHTDTrainer(self.data, self.settings))
        self.parameters, self.figures = fitted.parameters, fitted.figures
        self.model = saved(self.data, self.parameters)

    def update(self, rows):
        self.given, self.data = (rows,), packed(rows, model=self.model, **self.engine)
        fitted = fold_in(self.data, self.settings, stored.load(self.data, self.model[1]))
        self.parameters, self.figures = fitted.parameters, fitted.figures
        self.model = saved(self.data, self.parameters)

    def by_id(self, space, name):
        """For ids from 0 with no gaps."""
        ids = np.array(self.data.spaces[space].ids.whole().to_pylist(), int)
        return self.parameters.entities[space, name].whole()[np.argsort(ids)]

    def lists(self, rows=None, **options):
        """{query: [(target, score, origin)]} from the stored model. Side inputs are arrays."""
        names = (filters.QUERIES, filters.ALLOW, filters.DENY, filters.EXCLUDE)
        sides = {name: options.pop(name) for name in names if name in options}
        given = self.given if rows is None else (rows,)
        data = packed(*given, sides=sides, model=self.model, **self.engine)
        model, settings = stored.load(data, self.model[1]), RecommendSettings(**options)
        found = {}
        for row in lister(data, model, self.settings, settings).rows(data).frame().to_pylist():
            *query, target = (int(row[key]) for key in data.layout.keys)
            found.setdefault(tuple(query), []).append((target, row["score"], row["origin"]))
        return found


def share_in_group(lists):
    """How many of the listed targets are in the group of one of their query's sources."""
    hits = [t % GROUPS in np.mod(query, GROUPS) for query, own in lists.items() for t, *_ in own]
    return np.mean(hits)

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc
import pytest

from hashrec_spark.core.rules import Rules
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists import modes, rules
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model import folder
from hashrec_spark.model.format import Stored
from hashrec_spark.model.model import Model
from hashrec_spark.serving import Recommender
from tests.local_engine import LocalEngine

LAYOUT = Layout(id_types=("string", "bigint"), events=("buy", "cart", "view"), goal=("buy",))


def named(rows):
    return rows.set_column(0, "user", [[f"customer-{n}" for n in rows["user"].to_pylist()]])


class Shop:
    """A model that was trained without some customers, and then updated with them."""

    def __init__(self, folders):
        events, self.items, profiles = generated.shop()
        self.folders, self.profiles, events = folders, named(profiles), named(events)
        emails = [f"{user}@example.com" for user in self.profiles["user"].to_pylist()]
        self.profiles = self.profiles.append_column("email", [emails])
        self.events = events.drop_columns("basket")
        rows = events.select(["user", "item"]).append_column("value", [np.ones(len(events))])
        rows = rows.append_column("time", pc.multiply(events["timestamp"], 1000))
        rows = rows.append_column("event", events["event"])
        self.late = [f"customer-{n}" for n in range(0, 400, 13)]
        early = rows.filter(~pc.field("user").isin(self.late))
        pack = partial(prepare, LocalEngine(), LAYOUT, items=self.items, profiles=self.profiles)
        first = Model.fit(pack(early), DTMFSettings(factors=16, relaxed_iterations=3))
        saved = first.rows().frame()

        def select(columns, space):
            return saved.filter(pc.field("space") == space).select([*columns])

        self.model = Model.update(pack(rows), Stored(first.describe(), select))

    def rules(self, settings):
        """What Spark would have selected for ``where``, ``max_per`` and ``match``."""
        if not settings.rules:
            return None
        items = self.items.select(["item", "in_stock", "category", "sold_in"])
        items = items.rename_columns(["id", "eligible", "cap_0", "match_0"])
        profiles = self.profiles.select(["user", "country"]).rename_columns(["id", "match_0"])
        return rules.from_tables(self.model.data, settings, items, profiles)

    def export(self, model=None, **given):
        settings, path = RecommendSettings(**given), self.folders.mktemp("served")
        own = self.rules(settings).items.load() if settings.rules else Rules()
        folder.write(model or self.model, settings, own, self.profiles.schema.remove(0), path)
        return path

    def batch(self, **given):
        settings, model = RecommendSettings(**given).applicable, self.model
        shared = self.rules(settings)
        if shared and settings.mode != "items":
            shared = shared._replace(segments=None)
        lister = modes.with_rules(model.data, model.parameters, model.settings, settings, shared)
        return lister.rows(model.data).frame().to_pandas().groupby("user")

    def visitor(self, user):
        own = pc.field("user") == user
        events = self.events.filter(own).drop_columns("user").to_pylist()
        return events, self.profiles.filter(own).to_pylist()[0]

    def with_settings(self, **settings):
        return replace(self.model, settings=self.model.settings.model_copy(update=settings))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory)


@pytest.fixture(scope="session")
def exported(shop):
    return shop.export()


@pytest.fixture(scope="session")
def served(exported):
    return Recommender.load(exported)

"""The one entry to every kind of list."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hashrec_spark.families.base import CODES, LIKES, Parameters
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.item_side import low_ratings_end
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.plug import NearestPlug, alike
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import ITEM, USER
from hashrec_spark.lists import audience, driver, filters, together, trending
from hashrec_spark.lists.lists import Lister
from hashrec_spark.lists.newcomers import WithNewcomers
from hashrec_spark.lists.rules import SharedRules, read
from hashrec_spark.lists.settings import RecommendSettings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def lister(
    data: Data,
    model: Parameters,
    trained: ModelSettings,
    settings: RecommendSettings,
    items: DataFrame | None = None,
    profiles: DataFrame | None = None,
) -> Lister:
    """The lists of ``settings.mode``. The two tables are read only if a setting needs them."""
    settings = settings.applicable
    rules = read(data, settings, items, profiles)
    return with_rules(data, model, trained, settings, rules, items, profiles)


def with_rules(
    data: Data,
    model: Parameters,
    trained: ModelSettings,
    settings: RecommendSettings,
    rules: SharedRules | None,
    items: DataFrame | None = None,
    profiles: DataFrame | None = None,
) -> Lister:
    """``rules`` were read for ``settings.applicable``."""
    family, mode = family_of(data.layout), settings.mode
    listed = data.layout.keys[filters.axes(data.layout, mode)[1]]
    if listed == USER and mode != "items":  # every task ranks all the users
        data, model = data.everywhere(), model.everywhere(data.engine, CODES, FACTORS, LIKES)
    if mode == "users":
        nearest = NearestPlug(model, ITEM, USER, trained.bits, settings.rerank)
        return audience.lister(data, nearest, settings, rules)
    above = max(trained.positive_above, low_ratings_end(model))
    segmented = data, above, settings, rules, items, profiles
    if mode == "trending":
        return trending.lister(*segmented)
    if mode == "bought_together":
        return together.lister(data, above, settings, rules)
    data.require_room(listed, trained.bits)
    popularity = model.entities[listed, LIKES]
    if mode == "items":
        plug = family.items(data, model, trained, settings)
        if listed == ITEM and (segments := trending.for_newcomers(*segmented)):
            plug = WithNewcomers(plug, data.spaces[USER], *segments)
        return driver.for_users(data, plug, popularity, settings, rules)
    if mode == "similar_users":
        plug = alike(model, listed, trained.bits, settings.rerank)
    else:
        plug = family.similar_items(data, model, trained, settings)
    return driver.neighbours(data, data.spaces[listed], plug, popularity, settings, rules)

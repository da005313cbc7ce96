"""What DTMF plugs into the ranker, and its predictions for given pairs."""

from __future__ import annotations

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.families.base import CODES, Parameters
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf import trustees
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.sides import FACTORS
from hashrec_spark.families.dtmf.trainer import SCALE
from hashrec_spark.families.plug import NearestPlug, Plug, alike
from hashrec_spark.kernels.ranking import products
from hashrec_spark.layout import ITEM, USER, Layout
from hashrec_spark.lists.settings import RecommendSettings


def items(
    data: Data, model: Parameters, trained: DTMFSettings, settings: RecommendSettings
) -> Plug:
    """Items for users. A block is one of ``data.blocks``."""
    nearest = NearestPlug(model, USER, ITEM, trained.bits, settings.rerank)
    return trustees.beside(nearest, data, trained.positive_above, settings.k)


def similar_items(
    data: Data, model: Parameters, trained: DTMFSettings, settings: RecommendSettings
) -> Plug:
    """Items for items. A block is a span of items, with no parts."""
    return alike(model, ITEM, trained.bits, settings.rerank)


def predict(
    layout: Layout, model: Parameters, trained: DTMFSettings, rerank: bool, keys: Array
) -> Array:
    """With ``rerank``, the product of the factors; else the share of bits that agree.

    The ``paper`` objective maps either to the scale of the training values, and stays within it.
    """
    arrays = model.entities
    if rerank and (ITEM, FACTORS) in arrays:
        table, places = arrays[ITEM, FACTORS].gather(keys[1, :, None])
        scores = products(arrays[USER, FACTORS].take(keys[0]), table, places)[:, 0]
        agreement = (1 + scores / trained.bits) / 2
    else:
        differing = arrays[USER, CODES].take(keys[0]) ^ arrays[ITEM, CODES].take(keys[1])
        scores = agreement = 1 - np.bitwise_count(differing).sum(axis=1) / trained.bits
    if SCALE not in model.shared:
        return scores
    least, greatest = model.shared[SCALE]
    values: Array = least + (greatest - least) * np.clip(agreement, 0, 1)
    return np.expm1(values) if layout.values == "count" else values

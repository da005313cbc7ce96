"""The two models, behind the few verbs that the stages need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from hashrec_spark.arrays import Array
from hashrec_spark.families.base import Fitted, Parameters, Trainer
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf import ranking as dtmf
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.dtmf.trainer import DTMFTrainer
from hashrec_spark.families.dtmf.update import fold_in
from hashrec_spark.families.lhtd import ranking as lhtd
from hashrec_spark.families.lhtd import update as lhtd_update
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.lhtd.trainer import LHTDTrainer
from hashrec_spark.families.plug import Plug
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings


class Family(NamedTuple):
    name: str
    settings: type[ModelSettings]
    trainer: Callable[[Data, Any, Parameters | None], Trainer]
    fold_in: Callable[[Data, Any, Parameters], Fitted]
    items: Callable[[Data, Parameters, Any, RecommendSettings], Plug]
    similar_items: Callable[[Data, Parameters, Any, RecommendSettings], Plug]
    predict: Callable[[Layout, Parameters, Any, bool, Array], Array]


DTMF = Family(
    "dtmf", DTMFSettings, DTMFTrainer, fold_in, dtmf.items, dtmf.similar_items, dtmf.predict
)
LHTD = Family(
    "lhtd",
    LHTDSettings,
    LHTDTrainer,
    lhtd_update.fold_in,
    lhtd.items,
    lhtd.similar_items,
    lhtd.predict,
)


def family_of(layout: Layout) -> Family:
    return DTMF if len(layout.keys) == 2 else LHTD

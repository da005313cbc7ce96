"""Move a model between an estimator and a pipeline's warehouse."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic.alias_generators import to_camel
from pyspark.sql import DataFrame

from hashrec_spark.api import BatchRecommender
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import StoreError
from hashrec_spark.lists.filters import EXCLUDE
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.ml.fitted import Fitted
from hashrec_spark.ml.list_params import FILTERS, LIST_KEYS
from hashrec_spark.model.model import Model

if TYPE_CHECKING:
    from hashrec_spark.ml.models import RecommenderModel


def load(blank: RecommenderModel, warehouse: str, name: str) -> None:
    """Make ``blank`` the current model, with the rules and filters of its published lists."""
    stored, given, settings, filters = BatchRecommender(warehouse, name=name).current()
    user, *context, item = given.layout.names
    if bool(context) != blank.hasParam("contextCols"):
        other = "LHTDModel" if context else "DTMFModel"
        raise StoreError(f"The current model is of {', '.join(given.layout.names)}. Use {other}.")
    rules = settings.model_dump(include=set(LIST_KEYS), exclude_defaults=True)
    blank.setParams(userCol=user, itemCol=item, **{to_camel(k): v for k, v in rules.items()})
    blank.setParams(**{"contextCols": context} if context else {})
    blank._take(given)
    blank._frames = {**blank._frames, **filters}
    blank._fitted = Fitted.of(partial(Model.load, source=stored), given, EngineSettings())


def publish(
    own: RecommenderModel, warehouse: str, name: str, settings: dict[str, Any]
) -> DataFrame:
    spark = own._fitted.given.interactions.sparkSession
    pipeline = BatchRecommender(warehouse, spark=spark, name=name)
    # A matrix's columns are called user and item in every pipeline that does not say otherwise.
    names = tuple(own._id_columns()) if own.hasParam("contextCols") else own._layout.names
    layout = own._layout.model_copy(update={"names": names})
    rules = own._section(RecommendSettings).model_dump(exclude_defaults=True)
    for key in set(FILTERS) & set(own._frames):
        rules[key] = own._frames[key].toDF(*names[0 if key == EXCLUDE else -1 :])
    items, profiles = own._tables
    given = own._fitted.given._replace(layout=layout, items=items, profiles=profiles)
    with own._fitted.working() as model:
        model = replace(model, data=replace(model.data, layout=layout))
        return pipeline.adopt(model, given, **rules | settings)

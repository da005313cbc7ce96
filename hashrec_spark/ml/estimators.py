"""``DTMF`` and ``LHTD``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.cells import INTEGERS
from hashrec_spark.io.input.read import Input, check_frames
from hashrec_spark.io.input.settings import RATING, TIMESTAMP, InputSettings
from hashrec_spark.layout import TRUSTEE, TRUSTER, key_columns
from hashrec_spark.lists.public import misfits
from hashrec_spark.ml.learned import Learned
from hashrec_spark.ml.models import DTMFModel, LHTDModel, RecommenderModel, RecommenderParams
from hashrec_spark.ml.params import Context, ValueColumns, with_params
from hashrec_spark.ml.saving import Saved

__all__ = ["DTMF", "LHTD", "DTMFModel", "LHTDModel"]

M = TypeVar("M", bound=RecommenderModel)


@with_params(ValueColumns)
@with_params(InputSettings, "values", "max_rejected")
@with_params(EngineSettings)
class Recommender(RecommenderParams, Saved, Estimator[M]):
    _settings: ClassVar[type[ModelSettings]]
    _model: type[M]
    _trust: DataFrame | None = None

    def _fit(self, dataset: DataFrame) -> M:
        settings, engine = self._model_settings(), self._section(EngineSettings)
        self._lists(1)  # a bad value should not wait for the end of training
        model = self._model()._resetUid(self.uid)  # so that a param map fits both, as in MLlib
        model._learned = Learned.fit(self._checked(dataset), settings, engine)
        return self._copyValues(model)

    def _model_settings(self) -> ModelSettings:
        return self._section(self._settings)

    def _checked(self, dataset: DataFrame) -> Input:
        ids, values = self._id_columns(), self._section(ValueColumns)
        *sources, target = keys = key_columns(len(ids))
        columns = dict(zip(keys, ids, strict=True))
        columns |= {RATING: values.rating_col, TIMESTAMP: values.timestamp_col}
        if values.rating_col.lower() not in ("", *map(str.lower, dataset.columns)):
            raise DataError(
                f"The DataFrame has no column {values.rating_col!r}. Set ratingCol to one of "
                f'{", ".join(dataset.columns)}, or to "" if every row counts alike.'
            )
        self._require(dataset, [name for name in columns.values() if name])
        settings = self._section(InputSettings, sources=sources, target=target, columns=columns)
        rows, trust, layout = check_frames(dataset, self._trust, settings)
        user_type, *others = layout.id_types
        if trust is not None and user_type in INTEGERS:
            strangers = misfits(TRUSTER, user_type) | misfits(TRUSTEE, user_type)
            as_text = trust.selectExpr(f"string({TRUSTER})", f"string({TRUSTEE})")
            if not as_text.where(strangers).isEmpty():
                layout = layout.model_copy(update={"id_types": ("string", *others)})
        return Input(rows, trust, layout)

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        return {}, {} if self._trust is None else {"trust": self._trust}

    def _restore(self, details: Mapping[str, Any], frames: Mapping[str, DataFrame]) -> None:
        self._trust = frames.get("trust")


@with_params(DTMFSettings)
class DTMF(Recommender[DTMFModel]):
    """Binary codes for users and items, learned from interactions and, if given, trust links.

    It stands in for ``pyspark.ml.recommendation.ALS``. ``explainParams()`` lists its params.
    """

    _settings, _model = DTMFSettings, DTMFModel

    def __init__(self, *, trust: DataFrame | None = None, **params: Any) -> None:
        super().__init__(**params)
        self.setTrust(trust)

    def setTrust(self, trust: DataFrame | None) -> Self:
        """Links as ``truster``, ``trustee`` and an optional ``weight``."""
        self._trust = trust
        return self

    def _model_settings(self) -> ModelSettings:
        settings = super()._model_settings()
        if self.isSet("alpha") and settings.objective == "ranking":
            raise ConfigError(
                'alpha belongs to objective="paper". What ALS calls alpha is confidence here.'
            )
        return settings


@with_params(Context)
@with_params(LHTDSettings)
class LHTD(Recommender[LHTDModel]):
    """Binary codes for queries of several entities: ``userCol`` and ``contextCols`` to ``itemCol``.

    ``explainParams()`` lists its params.
    """

    _settings, _model = LHTDSettings, LHTDModel

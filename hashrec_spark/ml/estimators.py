"""``DTMF`` and ``LHTD``."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.families.data import INTERACTIONS, ITEMS_TABLE, PROFILES, TRUST
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.io.input.cells import INTEGERS
from hashrec_spark.io.input.read import Input, read_input
from hashrec_spark.io.input.settings import RATING, TIMESTAMP, InputSettings
from hashrec_spark.layout import BASKET, EVENT, TRUSTEE, TRUSTER, Layout, key_columns
from hashrec_spark.lists.public import misfits
from hashrec_spark.ml import als
from hashrec_spark.ml.fitted import Fitted
from hashrec_spark.ml.list_params import FILTERS, ListParams
from hashrec_spark.ml.models import DTMFModel, LHTDModel, RecommenderModel
from hashrec_spark.ml.params import Context, EventColumns, ValueColumns, with_params
from hashrec_spark.ml.saving import Saved
from hashrec_spark.model.model import Model, Pack
from hashrec_spark.progress import log

__all__ = ["DTMF", "LHTD", "DTMFModel", "LHTDModel"]

M = TypeVar("M", bound=RecommenderModel)


@with_params(ValueColumns)
@with_params(InputSettings, "values", "max_rejected")
@with_params(EngineSettings)
class Recommender(ListParams, Saved, Estimator[M]):
    _model: type[M]

    def _trained_with(self) -> tuple[ModelSettings, ModelSettings | None, list[str]]:
        """The model's settings, those of any second model for ratings, and what to tell."""
        raise NotImplementedError

    def _engine(self) -> EngineSettings:
        return self._section(EngineSettings)

    def _checks(self) -> list[Callable[[], object]]:
        return [self._engine, self._id_columns, partial(self._lists, 1)]

    def _fit(self, dataset: DataFrame) -> M:
        faults = []
        for check in self._checks():
            try:
                check()
            except ConfigError as error:
                faults.append(str(error))
        if faults:
            raise ConfigError("\n".join(dict.fromkeys(faults)))
        settings, rater, notes = self._trained_with()
        given = self._read(dataset)
        model = self._copyValues(self._model()._resetUid(self.uid))  # a param map fits both
        model._take(given)
        model.setParams(**{name: self._frames.get(name) for name in FILTERS})
        model._check_rules(self._lists(1))
        if notes := [*self._guesses(given.layout, dataset), *notes]:
            log.warning("%s: %s", type(self).__name__, " ".join(notes))
        train = partial(_trained, settings)
        model._fitted = Fitted.of(train, given, self._engine(), rater)
        return model

    def _guesses(self, layout: Layout, dataset: DataFrame) -> list[str]:
        """The choices that change the result, and that nobody made."""
        notes, given = [], self._given()
        column = self._section(ValueColumns).rating_col
        if column and given.get("values", "auto") == "auto":
            other = "count" if layout.values == "rating" else "rating"
            notes.append(f'{column!r} is read as {layout.values}s; values="{other}" changes that.')
        if layout.events and not given.get("goal"):
            goal = ", ".join(layout.goal) or "every event"
            notes.append(f"The goal is {goal}; the param goal changes that.")
        timed = TIMESTAMP in map(str.lower, dataset.columns) and len(layout.keys) == 2
        if timed and "timestamp_col" not in given:
            notes.append("Times make better lists, and are used only if timestampCol names them.")
        return notes

    def _read(self, dataset: DataFrame) -> Input:
        ids, values = self._id_columns(), self._section(ValueColumns)
        *sources, target = keys = key_columns(len(ids))
        columns = dict(zip(keys, ids, strict=True))
        columns |= {RATING: values.rating_col, TIMESTAMP: values.timestamp_col}
        if len(ids) == 2:
            events = self._section(EventColumns)
            columns |= {EVENT: events.event_col, BASKET: events.basket_col}
        if values.rating_col.lower() not in ("", *map(str.lower, dataset.columns)):
            raise DataError(
                f"The DataFrame has no column {values.rating_col!r}. Set ratingCol to one of "
                f'{", ".join(dataset.columns)}, or to "" if every row counts alike.'
            )
        self._require(dataset, [name for name in columns.values() if name])
        frames = {INTERACTIONS: dataset}
        frames |= {n: self._frames[n] for n in (TRUST, ITEMS_TABLE, PROFILES) if n in self._frames}
        columns |= self._table_ids(frames)
        settings = self._section(InputSettings, sources=sources, target=target, columns=columns)
        given = read_input(dataset.sparkSession, settings, frames)
        user_type, *others = given.layout.id_types
        if given.trust is not None and user_type in INTEGERS:
            strangers = misfits(TRUSTER, user_type) | misfits(TRUSTEE, user_type)
            as_text = given.trust.selectExpr(f"string({TRUSTER})", f"string({TRUSTEE})")
            if not as_text.where(strangers).isEmpty():
                layout = given.layout.model_copy(update={"id_types": ("string", *others)})
                return given._replace(layout=layout)
        return given

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        return {}, dict(self._frames)

    def _restore(self, details: dict[str, Any], frames: dict[str, DataFrame]) -> None:
        self._frames = frames


def _trained(settings: ModelSettings, pack: Pack) -> Model:
    data = pack({}, {})
    if TRUST in data.indexed.relations:
        _ = data.counts  # refuses links that share no user with the interactions
    return Model.fit(data, settings)


@with_params(als.ALSParams)
@with_params(InputSettings, "goal")
@with_params(EventColumns)
@with_params(DTMFSettings)
class DTMF(Recommender[DTMFModel]):
    """Binary codes for users and items, from interactions and any links, items and profiles.

    It stands in for ``pyspark.ml.recommendation.ALS``. ``explainParams()`` lists its params.
    """

    _model = DTMFModel
    _frame_names = (*ListParams._frame_names, TRUST)

    def setTrust(self, trust: DataFrame | None) -> Self:
        """Links as ``truster``, ``trustee`` and an optional ``weight``."""
        return self._set_frame(TRUST, trust)

    def _checks(self) -> list[Callable[[], object]]:
        sections = (partial(self._section, kind) for kind in (als.ALSParams, DTMFSettings))
        return [*sections, self._no_conflicts, *super()._checks()]

    def _no_conflicts(self) -> None:
        if found := als.conflicts(self._given()):
            raise ConfigError("\n".join(found))

    def _engine(self) -> EngineSettings:
        if als.is_block_of_als(self._given().get("block_size")):
            return self._section(EngineSettings, block_size=EngineSettings().block_size)
        return super()._engine()

    def _trained_with(self) -> tuple[ModelSettings, ModelSettings | None, list[str]]:
        params, own = self._section(als.ALSParams), self._section(DTMFSettings)
        has_values = bool(self._section(ValueColumns).rating_col)
        return als.translate(params, own, self._given(), has_values)


@with_params(Context)
@with_params(LHTDSettings)
class LHTD(Recommender[LHTDModel]):
    """Binary codes for queries of several entities: ``userCol`` and ``contextCols`` to ``itemCol``.

    ``explainParams()`` lists its params.
    """

    _model = LHTDModel

    def _checks(self) -> list[Callable[[], object]]:
        return [self._trained_with, *super()._checks()]

    def _trained_with(self) -> tuple[ModelSettings, ModelSettings | None, list[str]]:
        return self._section(LHTDSettings), None, []

"""A model, lined up with the packed rows that say what each user has seen."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from hashrec_spark.arrays import Array
from hashrec_spark.engine.base import BlockRows
from hashrec_spark.engine.packing import View
from hashrec_spark.engine.spaces import Relation
from hashrec_spark.errors import StoreError
from hashrec_spark.families import shared_arrays, stored
from hashrec_spark.families.base import Parameters, Trainer, train
from hashrec_spark.families.choice import family_of
from hashrec_spark.families.data import Data
from hashrec_spark.families.dtmf.partial_update import fold_in_some
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.lists import Lister
from hashrec_spark.lists.modes import lister
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model import frames
from hashrec_spark.model.format import Description, Stored

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

Pack = Callable[[Mapping[str, Relation], Mapping[str, View]], Data]
"""``families.data.prepare``, given everything but ``extra`` and ``views``."""


@dataclass(frozen=True)
class Model:
    data: Data
    parameters: Parameters
    settings: ModelSettings
    figures: dict[str, Any] = field(default_factory=dict)
    amends: tuple[stored.Description, dict[str, Array]] | None = None
    """After ``update_some``: how the earlier model is stored, and the shared arrays on top."""

    @classmethod
    def fit(
        cls,
        data: Data,
        settings: ModelSettings,
        start: Stored | None = None,
        after_step: Callable[[Model], None] | None = None,
    ) -> Model:
        """``start`` is a checkpoint to resume, or a finished model for a warm start.

        ``after_step`` is given a checkpoint, which is valid until it returns.
        """

        def offer(trainer: Trainer) -> None:
            if after_step:
                after_step(cls(data, trainer.parameters(), settings))

        first = _for_ids_of(data, start) if start else None
        fitted = train(family_of(data.layout).trainer(data, settings, first), offer)
        return cls(data, fitted.parameters, settings, fitted.figures)

    @classmethod
    def update(cls, data: Data, earlier: Stored) -> Model:
        """Fold in the entities that are new or changed in ``data``, which has whole histories."""
        settings = earlier.description.trained_with
        fitted = family_of(data.layout).fold_in(data, settings, _for_ids_of(data, earlier))
        return cls(data, fitted.parameters, settings, fitted.figures)

    @classmethod
    def update_some(
        cls,
        pack: Pack,
        earlier: Stored,
        extra: Mapping[str, Relation],
        views: Mapping[str, View] | None = None,
    ) -> Model:
        """Fold in the users of the relation ``stored.CHANGED``, and any new items. Its ``rows``
        replace those of the same ids among the earlier model's."""
        model = cls.load(pack, earlier, extra, views)
        assert isinstance(model.settings, DTMFSettings)
        fitted, recent = fold_in_some(model.data, model.settings, model.parameters)
        amends = earlier.description.arrays, recent
        return cls(model.data, fitted.parameters, model.settings, fitted.figures, amends)

    @classmethod
    def load(
        cls,
        pack: Pack,
        source: Stored,
        extra: Mapping[str, Relation] | None = None,
        views: Mapping[str, View] | None = None,
    ) -> Model:
        """Read a model in the same pass as the rows and any side inputs."""
        about = source.description
        data = pack({**stored.relations(source.select, about.arrays), **(extra or {})}, views or {})
        _require_same_ids(about.layout, data.layout)
        return cls(data, stored.load(data, about.arrays), about.trained_with, about.figures)

    @property
    def layout(self) -> Layout:
        return self.data.layout

    def describe(self) -> Description:
        if self.amends:
            arrays = self.amends[0] | {stored.RECENT: shared_arrays.describe(self.amends[1])}
        else:
            arrays = stored.describe(self.parameters)
        return Description(
            family=family_of(self.layout).name,
            settings=self.settings.model_dump(),
            layout=self.layout,
            arrays=arrays,
            figures=self.figures,
        )

    def rows(self) -> BlockRows:
        """What is stored with ``describe``."""
        if self.amends:
            changes = replace(self.parameters, shared=self.amends[1])
            return stored.to_rows(self.data, changes, stored.RECENT)
        return stored.to_rows(self.data, self.parameters)

    def marking(self, relations: Mapping[str, Relation]) -> Model:
        """With side inputs of one known id each, for which nothing needs packing again."""
        return replace(self, data=self.data.marking(relations))

    def lists(
        self,
        settings: RecommendSettings,
        items: DataFrame | None = None,
        profiles: DataFrame | None = None,
    ) -> Lister:
        """The two tables are for the rules."""
        return lister(self.data, self.parameters, self.settings, settings, items, profiles)

    def predict(self, rows: DataFrame, name: str, *ids: Column, rerank: bool = True) -> DataFrame:
        """The rows with the score of their ids, as text. It is null where the model lacks one."""
        model = self.data, self.parameters, self.settings
        return frames.with_predictions(*model, rerank, rows, name, ids)

    def codes(self, key: str) -> DataFrame:
        """``id`` and ``code``, for one of ``layout.keys``."""
        return frames.codes(self.data, self.parameters, key, self.settings.bits)

    def factors(self, key: str) -> DataFrame:
        """``id`` and ``features``, for one of ``layout.keys``."""
        return frames.factors(self.data, self.parameters, key)


def _for_ids_of(data: Data, source: Stored) -> Parameters:
    _require_same_ids(source.description.layout, data.layout)
    return stored.load(data, source.description.arrays, source.select)


def _require_same_ids(model: Layout, rows: Layout) -> None:
    if model.names != rows.names:
        raise StoreError(
            f"The model is of {', '.join(model.names)}, but the rows are of "
            f"{', '.join(rows.names)}. Train afresh, or use another name."
        )

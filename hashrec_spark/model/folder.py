"""Write a model's item side, with its rules, as the folder that ``serving`` reads."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.core import folder
from hashrec_spark.core.item_side import SOLVER, prefixed, within
from hashrec_spark.core.rules import Rules
from hashrec_spark.errors import ConfigError
from hashrec_spark.families.base import LIKES
from hashrec_spark.families.dtmf.item_side import item_side
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import ITEM, Layout
from hashrec_spark.lists import filters, rules, tables
from hashrec_spark.lists.settings import RULES, RecommendSettings
from hashrec_spark.model.model import Model

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_SETTINGS = {"k", "rerank", "candidates", "exclude_seen", *RULES}


def require_servable(layout: Layout) -> None:
    if len(layout.keys) > 2:
        raise ConfigError(
            f"Serving needs a model of users and items, and this one is a tensor of "
            f"{', '.join(layout.names)}. Export its lists or its codes."
        )


def save(
    model: Model,
    settings: RecommendSettings,
    items: DataFrame | None,
    profiles: DataFrame | None,
    path: Path,
) -> None:
    """``model`` is marked with any ``allow`` and ``deny``. Of the profiles, only types are kept."""
    from pyspark.sql.pandas.types import to_arrow_schema

    require_servable(model.layout)
    shared = rules.from_tables(
        model.data, settings, tables.selected(settings, items, profiles)[0], None
    )
    columns = pa.schema([]) if profiles is None else to_arrow_schema(profiles.schema).remove(0)
    write(model, settings, shared.items.load() if shared else Rules(), columns, path)


def write(
    model: Model, settings: RecommendSettings, rules: Rules, profile: pa.Schema, path: Path
) -> None:
    assert isinstance(model.settings, DTMFSettings)
    if model.settings.objective == "paper":
        raise ConfigError(
            "A model of the paper objective cannot be served. Export its lists or its codes, or "
            "train with the default objective."
        )
    if not within(model.parameters.shared, SOLVER):
        raise ConfigError(
            "This model is from a release that could not serve. Run `hashrec run`, and export "
            "again."
        )
    side, space = item_side(model.data, model.parameters, model.settings), model.data.spaces[ITEM]
    ids, order = space.ids.whole(), filters.listed_order(space, side.arrays[LIKES])
    arrays = prefixed(side.arrays, "model.") | prefixed(rules.arrays, "rules.")
    arrays |= prefixed(folder.Ids.of(ids.to_pylist())._asdict(), "ids.") | {"order": order}
    whole = pc.all(pc.match_substring_regex(ids.take(order), r"^(0|-?[1-9]\d*)$")).as_py()
    about = {
        "model": side.details,
        "rules": rules.spec,
        "recommend": settings.model_dump(include=_SETTINGS),
        "layout": model.layout.model_dump(),
        "integer_ids": bool(whole) and model.layout.id_types[-1].endswith("int"),
        "profile": base64.b64encode(profile.serialize()).decode(),
    }
    folder.write(path, arrays, about)

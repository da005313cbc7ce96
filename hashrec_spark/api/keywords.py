"""The keywords of the Python verbs, as the dotted keys of a config."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from pyspark.sql import DataFrame

from hashrec_spark.api.options import FLAGS
from hashrec_spark.config import DATAFRAME, Config
from hashrec_spark.errors import ConfigError
from hashrec_spark.lists.settings import RecommendSettings

_SHORT = {
    **{name: f"recommend.{name}" for name in RecommendSettings.model_fields},
    **{flag.replace("-", "_"): key for flag, (key, _) in FLAGS.items()},
    "append": "input.append",
}
_TABLES = {
    *(f"input.{name}" for name in ("interactions", "trust", "items", "profiles")),
    *(f"recommend.{name}" for name in ("queries", "allow", "deny", "exclude")),
    *("evaluate.lists", "evaluate.test"),
}


def dotted(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A keyword is a flag, a key of ``[recommend]``, or a section with a dict of its keys."""
    return dict(_entries(keywords))


def split(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, DataFrame]]:
    """What a config can hold, and the DataFrames by their roles."""
    plain, frames = dict(settings), {}
    for key, value in settings.items():
        if isinstance(value, DataFrame):
            if key not in _TABLES:
                raise ConfigError(f"{key} cannot be a DataFrame.")
            plain[key], frames[key.partition(".")[2]] = DATAFRAME, value
        elif isinstance(value, os.PathLike):
            plain[key] = os.fspath(value)
        elif type(value).__name__ == "DataFrame":
            raise ConfigError(f"{key} must be a Spark DataFrame: use spark.createDataFrame.")
    return plain, frames


def _entries(keywords: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in keywords.items():
        if name in Config.model_fields and isinstance(value, Mapping):
            yield from ((f"{name}.{key}", own) for key, own in value.items())
        else:
            yield _SHORT.get(name, name), value

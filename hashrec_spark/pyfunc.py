"""A folder for serving, as an MLflow model. This is its loader module, so nothing is pickled."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import pandas as pd

from hashrec_spark.errors import DataError
from hashrec_spark.serving import Recommender


def save(folder: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Write an MLflow model at ``path``, with a copy of ``folder`` in it."""
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import Array

    settings = Recommender.load(folder).settings
    example = {"history": ["an item"], "profile": json.dumps(dict.fromkeys(settings.match))}
    signature = ModelSignature(
        Schema(
            [
                ColSpec(Array("string"), "history", required=False),
                ColSpec("string", "events", required=False),
                ColSpec("string", "profile", required=False),
            ]
        ),
        Schema([ColSpec(Array("string"), "items"), ColSpec(Array("double"), "scores")]),
        ParamSchema([ParamSpec("k", "long", settings.k)]),
    )
    pyfunc.save_model(
        os.fspath(path),
        loader_module=__name__,
        data_path=os.fspath(folder),
        signature=signature,
        input_example=pd.DataFrame([example]),
        pip_requirements=[f"hashrec-spark=={metadata.version('hashrec-spark')}", "pandas"],
    )


class _Model:
    def __init__(self, recommender: Recommender) -> None:
        self.recommender = recommender

    def predict(self, visitors: pd.DataFrame, params: Mapping[str, Any] | None = None) -> Any:
        """A row a visitor: ``history`` of ids, or ``events`` as JSON, and ``profile`` as JSON."""
        if visitors.columns.intersection(["history", "events", "profile"]).empty:
            raise DataError("The input needs a column `history`, `events` or `profile`.")
        lists = [self._list(row, (params or {}).get("k")) for row in visitors.to_dict("records")]
        items = [[str(item) for item, _ in own] for own in lists]
        scores = [[score for _, score in own] for own in lists]
        return pd.DataFrame({"items": items, "scores": scores}, visitors.index)

    def _list(self, row: Mapping[str, Any], k: int | None) -> list[tuple[str | int, float]]:
        events, profile = (_parsed(row, column) for column in ("events", "profile"))
        history = list(row["history"]) if pd.api.types.is_list_like(row.get("history")) else []
        if events and history:
            raise DataError("A row has both `history` and `events`. Give one of them.")
        return self.recommender.recommend(events or history, k, profile=profile)


def _parsed(row: Mapping[str, Any], column: str) -> Any:
    try:
        return json.loads(text) if isinstance(text := row.get(column), str) and text else None
    except ValueError as error:
        raise DataError(f"`{column}` must be JSON: {error}") from None


def _load_pyfunc(path: str) -> _Model:
    return _Model(Recommender.load(path))

"""A batch recommender for Spark that learns binary codes and ranks by Hamming distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashrec_spark.api import BatchRecommender
    from hashrec_spark.ml.estimators import DTMF, LHTD
    from hashrec_spark.ml.models import DTMFModel, LHTDModel

__all__ = ["DTMF", "LHTD", "BatchRecommender", "DTMFModel", "LHTDModel"]


def __getattr__(name: str) -> Any:
    """Import them on first use: they load Spark and numba, which `--help` must not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "api" if name == "BatchRecommender" else "ml.estimators"
    return getattr(import_module(f"{__name__}.{module}"), name)

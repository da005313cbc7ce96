"""A batch recommender for Spark that learns binary codes and ranks by Hamming distance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashrec_spark.ml.estimators import DTMF, LHTD
    from hashrec_spark.ml.models import DTMFModel, LHTDModel

__all__ = ["DTMF", "LHTD", "DTMFModel", "LHTDModel"]


def __getattr__(name: str) -> Any:
    """Import the estimators on first use: they load Spark and numba, which `--help` must not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.ml.estimators"), name)

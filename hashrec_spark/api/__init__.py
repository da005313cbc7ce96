"""Every verb of the product. The command and the estimators are callers of this package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashrec_spark.api.recommender import BatchRecommender

__all__ = ["BatchRecommender"]


def __getattr__(name: str) -> Any:
    """Import it on first use: it loads Spark and numba, which `hashrec --help` must not."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.recommender"), name)

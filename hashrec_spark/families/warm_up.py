"""Start the Python workers while the driver is still planning its first queries."""

from importlib import import_module

import pyarrow as pa

from hashrec_spark.engine.base import Engine
from hashrec_spark.kernels.bits import hash_ids


def warm_up(engine: Engine) -> None:
    """A new worker takes seconds to import what training needs, and to load its first kernel."""
    list(engine.spread(range(engine.cores)).map(_load))


def _load(number: int) -> None:
    import_module("hashrec_spark.families.choice")
    hash_ids(pa.array([str(number)], pa.large_string()))

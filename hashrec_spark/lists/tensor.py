"""Moved to ``lists.modes`` and ``lists.driver``."""

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block
from hashrec_spark.engine.spaces import Space
from hashrec_spark.lists.driver import _combinations
from hashrec_spark.lists.modes import lister as scorer

__all__ = ["queries_of", "scorer"]


def queries_of(block: Block, asked: str, barred: list[str], sources: int) -> tuple[Array, Csr]:
    first = Space("", None, None, None, ((asked, 0),), ())  # type: ignore[arg-type]
    return _combinations(first, sources, bool(barred), block)[:2]

"""Moved to ``lists.modes`` and ``lists.driver``."""

from hashrec_spark.arrays import Array, Csr
from hashrec_spark.engine.packing import Block
from hashrec_spark.lists.driver import combinations
from hashrec_spark.lists.modes import lister as scorer

__all__ = ["queries_of", "scorer"]


def queries_of(block: Block, asked: str, barred: list[str], sources: int) -> tuple[Array, Csr]:
    return combinations(asked, sources, bool(barred), block)[:2]

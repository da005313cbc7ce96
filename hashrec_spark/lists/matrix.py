"""Moved to ``lists.modes``."""

from hashrec_spark.lists.modes import lister as scorer

__all__ = ["scorer"]

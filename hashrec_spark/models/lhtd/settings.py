"""The settings of tensor hashing."""

from typing import Literal

from pydantic import Field

from hashrec_spark.settings import Settings


class LHTDSettings(Settings):
    """The ``[model]`` section when there are two or more source columns."""

    bits: int = Field(64, ge=8, le=256)
    """Length of each code."""
    objective: Literal["ranking", "paper"] = "ranking"
    """``ranking`` trains the binary codes to rank targets; ``paper`` is the published loss."""
    iterations: int = Field(20, ge=1)
    """Passes over the rows."""
    seed: int = Field(0, ge=0)
    """Seeds the start and the sampling."""
    positive_above: float = 0.0
    """A row with a value at or below this is seen, but never liked."""
    mu: float = Field(0.25, ge=0, le=1)
    """Weight of the auxiliary codes. 0 is LHTD, and more is LHTDi."""

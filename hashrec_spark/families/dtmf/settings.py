from typing import Literal

from pydantic import Field, model_validator

from hashrec_spark.families.settings import ModelSettings

_PAPER_DEFAULTS = {"bits": 32, "iterations": 20, "sweeps": 5, "trust_weight": 1.0}


class DTMFSettings(ModelSettings):
    """Users and items, with or without trust."""

    blend: bool = True
    """`ranking`: learn to blend several signals. If false, the factors alone re-rank."""
    factors: int = Field(64, ge=2, le=256)
    """`ranking`: the length of the factors, at most 256."""
    relaxed_iterations: int = Field(7, ge=0)
    """The most iterations on the factors. With 0, `paper` starts every bit at +1."""
    iterations: int = Field(1, ge=0)
    """The most iterations on the codes (20 in `paper`)."""
    tolerance: float = Field(1e-4, ge=0)
    """A phase ends once an iteration moves its objective, or its bits, by at most this share."""
    solver_steps: int = Field(2, ge=1)
    """Conjugate-gradient steps on a row of factors in one iteration."""
    sweeps: int = Field(1, ge=1)
    """The most passes over a code's bits in one iteration (5 in `paper`)."""
    ridge: float | None = Field(None, ge=0)
    """The penalty on the factors' squared length. Unset, it follows the data."""
    ridge_per_like: float = Field(0.25, ge=0)
    """`ranking`: each like adds this to the ridge of its user and of its item."""
    confidence: float = Field(7, ge=0)
    """`ranking`: the extra weight of an average like, over 1 for any other pair."""
    code_confidence: float = Field(20, ge=0)
    """`ranking`: the same for the codes."""
    code_margin: float = Field(0.2, ge=0, le=1)
    """`ranking`: other pairs are pulled to an inner product of minus this share of the bits."""
    code_anchor: float = Field(40, ge=0)
    """`ranking`: how firmly a code is held to its factors, for each row of the other side."""
    trust_weight: float = Field(0.1, ge=0)
    """The weight of trust against interactions: the paper's lambda (1 in `paper`)."""
    trust_model: Literal["factor", "distance"] = "factor"
    """`factor` gives trustees codes of their own (DTMF); `distance` draws linked users together
    (DTMF-D)."""
    bias_ridge: float = Field(3, ge=0)
    """`paper`: the factors' biases shrink as if by this many mean ratings. 0 leaves them out."""
    alpha: float = Field(0.001, ge=0)
    """`paper`: the pull of the users' codes towards balanced, uncorrelated bits."""
    beta: float = Field(0.001, ge=0)
    """`paper`: the same for items."""
    gamma: float = Field(0.001, ge=0)
    """`paper`: the same for trustees."""

    paper_defaults = _PAPER_DEFAULTS

    @model_validator(mode="after")
    def _has_a_start(self) -> "DTMFSettings":
        if self.objective == "ranking" and not self.relaxed_iterations:
            raise ValueError("the ranking objective needs relaxed_iterations of 1 or more")
        if not self.relaxed_iterations + self.iterations:
            raise ValueError("relaxed_iterations and iterations cannot both be 0")
        return self

    @property
    def blends(self) -> bool:
        return self.blend and self.objective == "ranking"

    @property
    def width(self) -> int:
        """The length of the factors."""
        return self.factors if self.objective == "ranking" else self.bits

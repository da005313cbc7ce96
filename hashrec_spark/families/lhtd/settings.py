from fractions import Fraction

from pydantic import Field, field_validator

from hashrec_spark.families.settings import ModelSettings

_PAPER_DEFAULTS = {"bits": 32, "negatives": 2, "learning_rate": 1.0, "mu": 0}
_MU_STEPS = 16


class LHTDSettings(ModelSettings):
    """Two or more sources, and a target."""

    bits: int = Field(64, ge=8, le=256)
    """The length of a code (32 in `paper`)."""
    iterations: int = Field(20, ge=1)
    """Passes over the rows."""
    mu: float = Field(0.25, ge=0, le=1)
    """The weight of the auxiliary codes: 0 is LHTD (as in `paper`), more is LHTDi. It is rounded
    to a fraction whose denominator is at most 16."""
    learning_rate: float = Field(0.3, gt=0, le=10)
    """AdaGrad's first step (1 in `paper`)."""
    negatives: int = Field(256, ge=1, le=4096)
    """Targets sampled against each row (2 in `paper`)."""
    blocks: int | None = Field(None, ge=1, le=4096)
    """Parts of the rows that train in parallel. Unset, it follows `engine.block_size`."""
    atoms: int = Field(16, ge=1, le=256)
    """`ranking`: the size of the operators' dictionary."""
    dropout: float = Field(0, ge=0, lt=1)
    """`ranking`: the share of a query's bits that each step leaves out."""
    choices: int = Field(128, ge=0, le=4096)
    """`ranking`: the most counted targets of one source entity."""
    ridge: float = Field(1, ge=0)
    """`paper`: lambda, the penalty on the operators."""
    theta1: float = Field(0.01, ge=0)
    """`paper`: the pull of the relaxed codes towards +1 and -1."""
    theta2: float = Field(0.0001, ge=0)
    """`paper`: the pull towards balanced bits."""
    operator_mb: float = Field(1024, gt=0)
    """`paper`: the most that the operator matrices may take."""

    paper_defaults = _PAPER_DEFAULTS

    @field_validator("mu")
    @classmethod
    def _rounded(cls, mu: float) -> float:
        """Training then uses the weight that the scan will. No weight above 0 becomes 0."""
        return mu and max(float(Fraction(mu).limit_denominator(_MU_STEPS)), 1 / _MU_STEPS)

    @property
    def scan_weights(self) -> tuple[int, int]:
        """Of a source's code, and of its auxiliary code."""
        mu = Fraction(self.mu).limit_denominator(_MU_STEPS)
        return mu.denominator, mu.numerator

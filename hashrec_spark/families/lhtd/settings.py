from fractions import Fraction

from pydantic import Field, field_validator

from hashrec_spark.families.settings import ModelSettings

_PAPER_DEFAULTS = {"bits": 32, "negatives": 4}
_MU_STEPS = 16


class LHTDSettings(ModelSettings):
    """Two or more sources, and a target."""

    bits: int = Field(64, ge=8, le=256)
    """The length of a code (32 in `paper`)."""
    iterations: int = Field(20, ge=1)
    """Passes over the rows."""
    mu: float = Field(0.25, ge=0, le=1)
    """The weight of the auxiliary codes: 0 is LHTD, more is LHTDi. The scan takes whole weights,
    so this is rounded to the nearest fraction whose denominator is at most 16."""
    learning_rate: float = Field(0.3, gt=0, le=10)
    """The size of an entity's first step. Later ones shrink, as in AdaGrad."""
    negatives: int = Field(128, ge=1, le=4096)
    """Targets sampled against each row. In `paper` they count as zeros, and there are 4."""
    blocks: int | None = Field(None, ge=1, le=4096)
    """How many parts of the rows train side by side. Unset, it follows `engine.block_size`."""
    atoms: int = Field(16, ge=1, le=256)
    """`ranking`: the size of the operators' dictionary, and so an entity's coefficients."""
    dropout: float = Field(0.25, ge=0, lt=1)
    """`ranking`: the share of a query's bits that each step leaves out."""
    choices: int = Field(128, ge=0, le=4096)
    """`ranking`: the most targets of one source entity whose counts the re-rank uses."""
    ridge: float = Field(1, ge=0)
    """`paper`: lambda, the penalty on the operators."""
    theta1: float = Field(0.001, ge=0)
    """`paper`: the pull of the relaxed codes towards +1 and -1."""
    theta2: float = Field(0.001, ge=0)
    """`paper`: the pull towards balanced bits."""
    operator_mb: float = Field(1024, gt=0)
    """`paper`: the most that the operator matrices may take. A process needs a few times this."""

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

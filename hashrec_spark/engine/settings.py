from pydantic import Field

from hashrec_spark.settings import Settings


class EngineSettings(Settings):
    """How the work is cut up."""

    broadcast_mb: float = Field(512, gt=0, le=2000)
    """The most that one broadcast holds. Where the users would need more, at 256 bytes each, their
    ids and factors stay on the executors. Any other larger array travels as shards."""
    block_size: int = Field(2_000_000, ge=100, le=50_000_000)
    """About how many interactions a block holds. Lower it to use more cores on the same data."""

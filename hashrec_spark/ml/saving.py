"""Save and load, in the folder layout that ``Pipeline`` and ``CrossValidator`` expect."""

from __future__ import annotations

from typing import Any, Self

from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import DataFrame, SparkSession

from hashrec_spark.engine.session import is_connect
from hashrec_spark.errors import StoreError
from hashrec_spark.model.format import FORMAT_VERSION

_OWN = "hashrec"


class Saved(MLWritable, MLReadable[Any]):
    """Params and details go in ``metadata``, and each DataFrame in a Parquet folder beside it."""

    def _contents(self) -> tuple[dict[str, Any], dict[str, DataFrame]]:
        raise NotImplementedError

    def _restore(self, details: dict[str, Any], frames: dict[str, DataFrame]) -> None:
        raise NotImplementedError

    def _reads_again(self, name: str, frame: DataFrame) -> bool:
        return True

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)


def _context(spark: SparkSession) -> Any:
    """What saves and loads the metadata: Spark 3.5 wants a context, and Connect has none."""
    return spark if is_connect(spark) else spark.sparkContext


class _Writer(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self.instance = instance

    def _handleOverwrite(self, path: str) -> None:
        if is_connect(self.sparkSession):  # which can clear a folder only by writing to it
            self.sparkSession.range(0).write.mode("overwrite").parquet(path)
        else:
            super()._handleOverwrite(path)

    def saveImpl(self, path: str) -> None:
        details, frames = self.instance._contents()
        for name, frame in frames.items():
            frame.write.parquet(f"{path}/{name}")
        own = {"format_version": FORMAT_VERSION, "frames": list(frames), "details": details}
        # Last, so that a save which was cut short cannot be loaded.
        DefaultParamsWriter.saveMetadata(
            self.instance, path, _context(self.sparkSession), {_OWN: own}
        )


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Any]) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str) -> Any:
        spark = self.sparkSession
        metadata = DefaultParamsReader.loadMetadata(path, _context(spark))
        found = metadata["class"].rpartition(".")[2]
        if _OWN not in metadata or found != self.kind.__name__:
            raise StoreError(f"{path} holds a saved {found}, not a {self.kind.__name__}.")
        own = metadata[_OWN]
        if own["format_version"] > FORMAT_VERSION:
            raise StoreError(f"{path} was saved by a newer hashrec-spark. Upgrade this one.")
        instance = self.kind()._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(instance, metadata)
        frames = {name: spark.read.parquet(f"{path}/{name}") for name in own["frames"]}
        # A copy of what is read again later, or saving to the same path would delete it first.
        for name, frame in frames.items():
            if instance._reads_again(name, frame):
                frames[name] = frame.localCheckpoint()
        instance._restore(own["details"], frames)
        return instance

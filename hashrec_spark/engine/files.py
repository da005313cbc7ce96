"""Move finished files into place, on a local disk or on any file system that Hadoop has."""

from __future__ import annotations

import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pyspark.sql import SparkSession

from hashrec_spark.engine.session import is_connect, on_databricks, shares_local_disk
from hashrec_spark.errors import ConfigError
from hashrec_spark.locations import absolute, is_uri


class Files(ABC):
    """The file system of one ``path``."""

    path: str

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def listing(self) -> list[str] | None:
        """The names in the folder, or None if there is no such folder."""

    @abstractmethod
    def upload(self, local: Path, path: str) -> None:
        """Move a local file or folder there."""

    @abstractmethod
    def read_text(self, path: str) -> str: ...

    @abstractmethod
    def rename(self, source: str, target: str) -> None: ...

    @abstractmethod
    def remove(self, path: str) -> None: ...

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def remove_empty(self, folder: str) -> None:
        """Raise if the folder holds anything."""

    @contextmanager
    def leaving_no_folders(self) -> Iterator[None]:
        """Afterwards, remove the folders that were made above ``path``, while they are empty."""
        missing, folder = [], self.path.rpartition("/")[0]
        while "/" in folder.rpartition("//")[2] and not self.exists(folder):
            missing.append(folder)
            folder = folder.rpartition("/")[0]
        try:
            yield
        finally:
            for folder in missing:
                with suppress(Exception):  # never made, or another run uses it by now
                    self.remove_empty(folder)

    def beside(self) -> str:
        """A hidden, unused path in the same folder."""
        folder, _, name = self.path.rpartition("/")
        return f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.tmp"

    def replace_with(self, staged: str) -> None:
        """Should the second rename fail, what was there is put back."""
        if not self.is_file() and self.listing() is None:
            self.rename(staged, self.path)
            return
        self.rename(self.path, old := self.beside())
        try:
            self.rename(staged, self.path)
        except BaseException:
            self.rename(old, self.path)
            raise
        self.remove(old)


def files_of(spark: SparkSession, location: str) -> Files:
    location = location.rstrip("/")
    if location.startswith("file:"):
        return _Local(re.sub(r"^file:(//)?", "", location))
    if is_connect(spark) and is_uri(location):
        raise ConfigError(
            f"Spark Connect cannot move files into place at {location}. Export to a volume, a "
            "local path or a Delta table."
        )
    if is_uri(location):
        return _Hadoop(spark, location)
    if is_connect(spark) or on_databricks():
        return _Local(location)
    default = _Hadoop(spark, location)
    return _Local(location) if default.path.startswith("file:") else default


def require_lasting(files: Files, by_spark: bool) -> None:
    """On Databricks, Python takes most bare paths for the driver's disk, and Spark for DBFS."""
    roots = ("/Volumes/",) if by_spark else ("/Volumes/", "/Workspace/", "/dbfs/")
    if on_databricks() and isinstance(files, _Local) and not files.path.startswith(roots):
        raise ConfigError(
            f"On Databricks, {files.path} would be lost with the cluster. Export to a path under "
            f"{' or '.join(roots)}, or to a table."
        )


def on_local_disk(spark: SparkSession, path: str) -> bool:
    """Whether Spark, its tasks and this process all find the same files at an absolute path."""
    return shares_local_disk(spark) and isinstance(files_of(spark, path), _Local)


class _Local(Files):
    def __init__(self, location: str) -> None:
        self.path = str(Path(absolute(location)).resolve())

    def is_file(self) -> bool:
        return Path(self.path).is_file()

    def listing(self) -> list[str] | None:
        folder = Path(self.path)
        return [entry.name for entry in folder.iterdir()] if folder.is_dir() else None

    def upload(self, local: Path, path: str) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        if local.is_dir():
            for entry in local.iterdir():
                self.upload(entry, f"{path}/{entry.name}")
        else:
            shutil.move(local, path, shutil.copyfile)  # a volume may refuse to set times and modes

    def read_text(self, path: str) -> str:
        return Path(path).read_text("utf-8")

    def rename(self, source: str, target: str) -> None:
        Path(source).replace(target)

    def remove(self, path: str) -> None:
        if Path(path).is_dir():
            shutil.rmtree(path)
        elif Path(path).exists():
            Path(path).unlink()

    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def remove_empty(self, folder: str) -> None:
        Path(folder).rmdir()

    def replace_with(self, staged: str) -> None:
        if Path(staged).is_dir():
            super().replace_with(staged)
            return
        if self.is_file() and Path(self.path).stat().st_mode != Path(staged).stat().st_mode:
            shutil.copymode(self.path, staged)
        self.rename(staged, self.path)


class _Hadoop(Files):
    def __init__(self, spark: SparkSession, location: str) -> None:
        context = spark.sparkContext
        assert context._jvm is not None
        self._path = context._jvm.org.apache.hadoop.fs.Path
        self._streams = context._jvm.org.apache.commons.io.IOUtils  # Java 8 has no readAllBytes
        configuration = spark._jsparkSession.sessionState().newHadoopConf()
        self._system = self._path(location).getFileSystem(configuration)
        self.path = self._system.makeQualified(self._path(location)).toString()

    def is_file(self) -> bool:
        return bool(self._system.isFile(self._path(self.path)))

    def listing(self) -> list[str] | None:
        if not self._system.isDirectory(self._path(self.path)):
            return None
        return [
            entry.getPath().getName() for entry in self._system.listStatus(self._path(self.path))
        ]

    def upload(self, local: Path, path: str) -> None:
        self._system.moveFromLocalFile(self._path(f"file:{local}"), self._path(path))

    def read_text(self, path: str) -> str:
        with closing(self._system.open(self._path(path))) as stream:
            return bytes(self._streams.toByteArray(stream)).decode()

    def rename(self, source: str, target: str) -> None:
        if not self._system.rename(self._path(source), self._path(target)):
            raise OSError(f"Could not rename {source} to {target}")

    def remove(self, path: str) -> None:
        self._system.delete(self._path(path), True)

    def exists(self, path: str) -> bool:
        return bool(self._system.exists(self._path(path)))

    def remove_empty(self, folder: str) -> None:
        self._system.delete(self._path(folder), False)

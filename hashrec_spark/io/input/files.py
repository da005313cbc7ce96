"""List files: directly on a local disk, and through Spark anywhere else."""

from __future__ import annotations

import codecs
import glob
import hashlib
import io
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from hashrec_spark.engine.session import shares_local_disk
from hashrec_spark.errors import DataError
from hashrec_spark.io.input import unpack
from hashrec_spark.io.input.faults import Fault
from hashrec_spark.locations import is_uri

_NOT_DATA = re.compile(r"(?i)(readme|licen[cs]e)\b|~\$|.*\.(md|pdf|html|crc)$")


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: str
    local: bool
    member: str | None = None
    """Its name inside the archive at ``path``."""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def pattern(self) -> str:
        return escaped(self.path)

    def stamp(self) -> str:
        """Changes when the content does. A local file that was only touched keeps its stamp."""
        if not self.local:
            return f"{self.size}-{self.modified}"
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]

    def is_parquet(self) -> bool:
        if not self.local or self.member:
            return self.name.lower().endswith((".parquet", ".parq", ".pq")) and not self.member
        with self.open() as stream:
            return stream.read(5) == b"PAR1\x15" or self.name.lower().endswith(".parquet")

    def open(self) -> io.BufferedReader:
        try:
            return open(self.path, "rb")
        except OSError as error:
            raise Fault.DAMAGED.error(self.path, str(error)) from None

    def splits_in_spark(self, encoding: str) -> bool:
        """Whether Spark's own line reader can take it."""
        suffix = PurePosixPath(self.path).suffix
        packed = self.member or (suffix.lower() in unpack.CODECS and suffix not in (".gz", ".bz2"))
        return not packed and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def escaped(path: str) -> str:
    """As Spark must be given it, since Spark takes every path for a glob."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def local_path(spark: SparkSession, location: str) -> Path | None:
    path = re.sub(r"^file:(//)?", "", location)
    if is_uri(path) or not shares_local_disk(spark):
        return None
    if path != location and not Path(path).exists():
        path = unquote(path)
    return Path(path).expanduser().absolute()


def list_files(spark: SparkSession, location: str) -> list[File]:
    """The data files that a file name, folder or glob stands for."""
    path = local_path(spark, location)
    files = _list_in_spark(spark, location) if path is None else _list_locally(path)
    if len(files) == 1 and files[0].name.startswith(("_", ".")):
        raise DataError(f"Spark skips files whose names start with _ or a dot. Rename {files[0]}.")
    if colon := next((file for file in files if ":" in file.name), None):
        raise DataError(f"Spark cannot read a file with a colon in its name. Rename {colon}.")
    files = [file for file in files if len(files) == 1 or not _NOT_DATA.match(file.name)]
    return sorted(files, key=str)


def is_data(relative: PurePosixPath) -> bool:
    return not (_hidden(relative) or _NOT_DATA.match(relative.name))


def _hidden(relative: PurePosixPath | Path) -> bool:
    return any(p.startswith(".") or (p.startswith("_") and "=" not in p) for p in relative.parts)


def _list_locally(path: Path) -> list[File]:
    matches = (Path(match) for pattern in alternatives(str(path)) for match in _glob(pattern))
    roots = [path] if path.exists() else [m for m in matches if not _hidden(Path(m.name))]
    found = {root for root in roots if root.is_file()}
    for root in roots:
        if (root / "_delta_log").is_dir() or (root.parent / "_delta_log").is_dir():
            raise DataError(f"{root} belongs to a Delta table. Give that table's folder alone.")
        inside = (Path(match) for match in _glob(f"{glob.escape(str(root))}/**"))
        found |= {p for p in inside if p.is_file() and not _hidden(p.relative_to(root))}
    return [File(str(p), p.stat().st_size, "", local=True) for p in found]


def _glob(pattern: str) -> list[str]:
    return glob.glob(pattern, recursive=True)


def alternatives(pattern: str) -> list[str]:
    """Spark's globs have ``{a,b}``, which Python's lack."""
    if not (found := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern)):
        return [pattern]
    return [p for part in found[2].split(",") for p in alternatives(found[1] + part + found[3])]


def _list_in_spark(spark: SparkSession, location: str) -> list[File]:
    try:
        listing = spark.read.format("binaryFile").load(location, recursiveFileLookup=True)
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise
    rows = listing.select("path", "length", F.unix_millis("modificationTime")).collect()
    return [File(unquote(path), size, str(time), local=False) for path, size, time in rows]

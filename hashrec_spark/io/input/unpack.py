"""Lines of text out of archives and compressed files, in Python."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from hashrec_spark.io.input.syntax import MAX_LINE

CODECS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# zipfile raises RuntimeError for a password, and a subclass of it for an unknown method.
DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)


def is_archive(name: str) -> bool:
    return bool(re.search(r"\.(zip|tgz|tar(\.\w+)?)$", name, re.IGNORECASE))


def members(stream: IO[bytes], name: str) -> list[str]:
    if name.lower().endswith(".zip"):
        return [entry.filename for entry in zipfile.ZipFile(stream).infolist() if entry.file_size]
    with tarfile.open(fileobj=stream) as archive:
        return [entry.name for entry in archive if entry.isfile()]


def read_lines(stream: IO[bytes], name: str, member: str | None, encoding: str) -> Iterator[str]:
    """Lines without their ends. One past the limit is cut just after it, so memory is bounded."""
    if member and name.lower().endswith(".zip"):
        stream = zipfile.ZipFile(stream).open(member)  # noqa: SIM115 (closed below)
    elif member:
        archive = tarfile.open(fileobj=stream)  # noqa: SIM115 (it owns no file)
        stream = archive.extractfile(next(e for e in archive if e.name == member)) or io.BytesIO()
    if codec := CODECS.get(PurePosixPath(member or name).suffix.lower()):
        stream = codec(stream)
    with io.TextIOWrapper(stream, encoding) as text:
        line = text.readline(MAX_LINE + 2).removeprefix("\ufeff")
        while line:
            yield line.removesuffix("\n")
            line = text.readline(MAX_LINE + 2)

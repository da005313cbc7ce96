"""Lines of text out of archives, compressed files and spreadsheets, in Python."""

import bz2
import csv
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

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hashrec_spark.io.input.faults import MAX_LINE

CODECS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# zipfile raises RuntimeError for a password, and a subclass of it for an unknown method.
_OF_FORMATS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, CalamineError)
DAMAGE = (OSError, EOFError, RuntimeError, *_OF_FORMATS)
MAX_WORKBOOK = 1_000_000_000


def is_workbook(name: str) -> bool:
    return bool(re.search(r"(?i)\.(xls[xmb]?|ods)$", name))


def is_archive(name: str) -> bool:
    """A workbook is an archive of sheets."""
    return is_workbook(name) or bool(re.search(r"(?i)\.(zip|tgz|tar(\.\w+)?)$", name))


def members(stream: IO[bytes], name: str) -> list[str]:
    if is_workbook(name):
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        return [s.name for s in _workbook(stream).sheets_metadata if (s.typ, s.visible) == shown]
    if name.lower().endswith(".zip"):
        return [entry.filename for entry in zipfile.ZipFile(stream).infolist() if entry.file_size]
    with tarfile.open(fileobj=stream) as archive:
        return [entry.name for entry in archive if entry.isfile()]


def read_lines(stream: IO[bytes], name: str, member: str | None, encoding: str) -> Iterator[str]:
    """Lines without their ends. One past the limit is cut just after it, so memory is bounded."""
    if member and is_workbook(name):
        yield from map(_as_csv, _workbook(stream).get_sheet_by_name(member).to_python())
        return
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


def _workbook(stream: IO[bytes]) -> CalamineWorkbook:
    """A sheet is held whole, so the limit is on its size when unpacked."""
    entries = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else ()
    if sum(entry.file_size for entry in entries) > MAX_WORKBOOK:
        raise OSError("it unpacks to over 1 GB, the limit for a workbook. Save it as CSV")
    stream.seek(0)
    return CalamineWorkbook.from_filelike(stream)


def _as_csv(row: list[Any]) -> str:
    def spelled(cell: object) -> str:
        if isinstance(cell, float) and cell.is_integer():
            # A spreadsheet keeps 15 digits, so a longer id must be seen to be rounded.
            return f"{cell:.0f}" if abs(cell) < 1e15 else f"{cell:.15E}"
        return str(cell).strip()

    csv.writer(line := io.StringIO()).writerow(map(spelled, row))
    return line.getvalue().removesuffix("\r\n")

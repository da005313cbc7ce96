"""Java's class data sharing for an embedded Spark, whose start is mostly the loading of classes.

The first whole run on a machine leaves an archive of its classes, which later JVMs map into memory.
Java passes over an archive that it cannot use.
"""

import hashlib
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, cast

import psutil
from platformdirs import user_cache_path

from hashrec_spark.progress import log

_RECORD = "-XX:+RecordDynamicDumpInfo"
_KEPT = 3  # each environment has its own, of about 200 MB
_SECONDS = 120
_to_make: ContextVar[list[Path]] = ContextVar("archives")


def jvm_option(java: str, jars: list[Path]) -> str:
    """``java`` is how Java describes itself. The ``jars`` may be folders of them."""
    stamps = [java, *((str(path), path.stat().st_mtime_ns) for path in jars)]
    name = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
    archive = user_cache_path("hashrec") / f"classes-{name}.jsa"
    if archive.exists():
        return f'"-XX:SharedArchiveFile={archive}" -Xlog:cds*=off' if archive.stat().st_size else ""
    # A JVM without the JDK's own archive would refuse to start.
    if (wanted := _to_make.get(None)) is None or "sharing" not in java:
        return ""
    wanted.append(archive)
    return f"{_RECORD} -Xlog:cds*=off"


@contextmanager
def recording() -> Iterator[None]:
    """If a JVM starts in here without an archive, make one once the work has succeeded."""
    archives: list[Path] = []
    before = _to_make.set(archives)
    try:
        yield
    finally:
        _to_make.reset(before)
    with suppress(OSError, psutil.Error, subprocess.SubprocessError):  # starts stay as they were
        for process in psutil.Process().children() if archives else ():
            if _RECORD in process.cmdline():
                _dump(process, archives[0])


def _dump(jvm: psutil.Process, archive: Path) -> None:
    from pyspark import SparkContext

    archive.touch(exist_ok=False)  # while it is empty, no other run tries the same
    log.info("Archiving Spark's classes, so that it starts faster (once)")
    java = cast("Any", SparkContext._jvm).java  # which would announce the dump on standard output
    java.lang.System.setOut(java.io.PrintStream(java.io.ByteArrayOutputStream()))
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        made, jcmd = Path(folder, archive.name), Path(jvm.exe()).with_name("jcmd")
        command = [str(jcmd), str(jvm.pid), "VM.cds", "dynamic_dump", f'"{made}"']
        subprocess.run(command, capture_output=True, timeout=_SECONDS, check=True)
        made.replace(archive)
    others = sorted(archive.parent.glob("classes-*.jsa"), key=lambda path: path.stat().st_mtime)
    for old in others[:-_KEPT]:
        old.unlink()

"""Keep compiled kernels, in place of numba's own cache.

That one notices a change to a kernel's own file only, and its writers can overwrite each other.
Here an entry is one file, named by a digest of all that the machine code depends on. So it is never
stale, and it may be copied to another path or machine.
"""

import hashlib
import inspect
import os
import pickle
import platform
import re
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, config, serialize
from numba.core.registry import cpu_target

from hashrec_spark.kernels import PORTABLE

if sys.platform != "win32":
    import fcntl

SHIPPED = Path(__file__).with_name("compiled")
"""Kernels that came with the package, compiled for ``PORTABLE``."""
_IMPORT = re.compile(r"^from (hashrec_spark[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class Cache(caching.NullCache):  # type: ignore[misc]
    """Of one kernel. Where nothing can be read or written, the kernel is just compiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
        self.sources = sorted(_sources(function.__module__))  # now, before an upgrade changes them

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature):
            with suppress(OSError, zlib.error):  # zlib's checksum finds a damaged file
                parts = pickle.loads(zlib.decompress(path.read_bytes()))
                return compiler.CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses in this process
            return
        contents = zlib.compress(serialize.dumps(result._reduce()), 1)
        for folder in _folders():
            unfinished = folder / f"{uuid.uuid4().hex}.tmp"
            with suppress(OSError):
                try:
                    folder.mkdir(parents=True, exist_ok=True)
                    unfinished.write_bytes(contents)
                    unfinished.replace(folder / self._file(signature))
                    return
                finally:
                    unfinished.unlink(missing_ok=True)

    def has(self, signature: Any) -> bool:
        return any(map(os.path.exists, self._paths(signature)))

    @contextmanager
    def claimed(self, signature: Any) -> Iterator[bool]:
        """Keep other processes from compiling this too. False if one of them is at it already."""
        with ExitStack() as files:
            free = True
            for folder in () if sys.platform == "win32" or self.has(signature) else _folders():
                try:
                    folder.mkdir(parents=True, exist_ok=True)
                    lock = files.enter_context((folder / self._file(signature, "lock")).open("a"))
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    free = False
                except OSError:
                    continue
                break
            yield free

    def _paths(self, signature: Any) -> list[Path]:
        paths = [folder / self._file(signature) for folder in _folders()]
        if {*PORTABLE[1].split(",")} <= {"", *_target()[1].split(",")}:
            paths.insert(0, SHIPPED / self._file(signature, target=PORTABLE))
        return paths

    def _file(self, signature: Any, ending: str = "kernel", target: Any = None) -> str:
        system = sys.implementation.cache_tag, sys.platform, platform.machine(), target or _target()
        libraries = numba.__version__, llvmlite.__version__, np.__version__
        options = int(config.OPT), config.BOUNDSCHECK
        key = repr((self.sources, [*map(str, signature)], system, libraries, options))
        return f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.{ending}"


def _target() -> tuple[str, str]:
    _, name, features = cpu_target.target_context.codegen().magic_tuple()
    return name, features


def _folders() -> list[Path]:
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR)]
    return [Path(__file__).with_name("__pycache__"), platformdirs.user_cache_path("hashrec")]


@cache
def _sources(module: str) -> frozenset[str]:
    """Digests of a module, and of all in this package that it imports, however indirectly."""
    text = inspect.getsource(sys.modules[module])
    found = {hashlib.sha256(text.encode()).hexdigest()}
    for parent, names in _IMPORT.findall(text):
        for imported in (parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))):
            if imported in sys.modules and not hasattr(sys.modules[imported], "__path__"):
                found |= _sources(imported)
    return frozenset(found)

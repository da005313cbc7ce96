"""How every kernel is compiled."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import types
from numba.core import registry
from numba.core.compiler_lock import global_compiler_lock

from hashrec_spark.kernels import signatures
from hashrec_spark.kernels.cache import Cache

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
_PAUSE, _LONGEST_WAIT = 0.01, 30  # seconds; after that, the other process is taken to be stuck
_compiling: list[Any] = []
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    # A kernel that another calls is optimised twice, and may sum in two orders. Unless it is
    # inlined, a process that compiled it calls one copy, and one that read the cache the other.
    "forceinline": True,
}


def jit(function: Kernel) -> Kernel:
    """Compile on first call: serial, since Spark owns the cores, and once for all of a machine.

    Sums may be reordered, but NaN and infinity keep their meaning, so that divergence is seen.
    """
    return cast(Kernel, _Kernel(function))


def jit_in_place(function: Kernel) -> Kernel:
    """``jit`` for a kernel that makes no array. It counts no references to those that it is given,
    which a loop over a tuple of arrays would otherwise do on every turn, with atomic operations."""
    return cast(Kernel, _Kernel(function, _nrt=False))


class _Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        super().__init__(function, locals={}, targetoptions=_OPTIONS | options)
        self.cache = self._cache = Cache(function)

    def __reduce__(self) -> str:
        """By name, like a function. numba would send the bytecode, to be compiled again."""
        return str(self.py_func.__qualname__)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile a kernel again for each constant that another passes to it."""
        return super().get_call_template([*map(types.unliteral, arguments)], keywords)

    def compile(self, signature: tuple[Any, ...]) -> Any:
        """While another process compiles this, get on with kernels that both will need later."""
        with global_compiler_lock:
            if tuple(signature) in self.overloads:
                return super().compile(signature)
            # A kernel that is compiled for its caller must not start on one that needs that caller.
            others = iter(()) if _compiling else signatures.usual()
            for _ in range(round(_LONGEST_WAIT / _PAUSE)):
                if self._attempt(signature):
                    break
                with suppress(Exception):  # a kernel's faults are for its own callers to hear of
                    kernel, usual = next(others)
                    if not kernel.cache.has(usual):
                        kernel._attempt(usual)
                time.sleep(_PAUSE)
            return super().compile(signature)

    def _attempt(self, signature: tuple[Any, ...]) -> bool:
        with self.cache.claimed(signature) as free:
            _compiling.append(self)
            try:
                if free:
                    super().compile(signature)
            finally:
                _compiling.pop()
            return free

"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def jit(function: Kernel) -> Kernel:
    """Compile on first call: serial, since Spark owns the cores, and cached where that is possible.

    Sums may be reordered, but NaN and infinity keep their meaning, so that divergence is seen.
    """
    options = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract", "nsz"},
        # A kernel that another calls is optimised twice, and may sum in two orders. Unless it is
        # inlined, a process that compiled it calls one copy, and one that read the cache the other.
        "forceinline": True,
    }
    try:
        return cast(Kernel, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder for the cache is writable
        return cast(Kernel, numba.njit(**options)(function))

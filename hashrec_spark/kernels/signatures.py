"""The argument types that kernels usually get, so that they can be compiled before they are called.

``python -m tests.kernels.usual_calls`` writes the list again. A call that is not on it still works.
"""

import json
import pkgutil
from collections.abc import Iterator
from importlib import resources
from typing import Any

from numba import types

LISTED = resources.files(__package__) / "signatures.json"


def usual() -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Each kernel with its argument types, in the order in which a run needs them."""
    for name, *arguments in json.loads(LISTED.read_text()):
        yield pkgutil.resolve_name(f"{__package__}.{name}"), tuple(map(_type, arguments))


def described(kind: Any) -> Any:
    """A numba type as JSON: a name, ``"float32 2 C"`` for an array, or a list for a tuple."""
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + ("" if kind.mutable else " readonly")
    if isinstance(kind, types.BaseNamedTuple):
        own = kind.instance_class
        return [f"{own.__module__}:{own.__qualname__}", *map(described, kind)]
    if isinstance(kind, types.UniTuple):
        return [kind.count, described(kind.dtype)]
    if isinstance(kind, types.Tuple):
        return ["", *map(described, kind)]
    return str(kind)


def _type(given: Any) -> Any:
    if isinstance(given, str):
        name, *array = given.split()
        kind = types.boolean if name == "bool" else getattr(types, name)
        return types.Array(kind, int(array[0]), array[1], len(array) > 2) if array else kind
    first, members = given[0], [*map(_type, given[1:])]
    if isinstance(first, int):
        return types.UniTuple(members[0], first)
    return types.BaseTuple.from_types(members, pkgutil.resolve_name(first) if first else None)

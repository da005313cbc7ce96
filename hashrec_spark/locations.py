"""Paths, URIs and catalog names."""

import re
from pathlib import Path


def is_catalog_name(location: str) -> bool:
    """A dotted name such as ``catalog.schema``, as opposed to a folder or URI."""
    return "/" not in location and "." in location.strip(".") and not location.startswith(".")


def is_uri(location: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+:/", location) is not None


def absolute(location: str) -> str:
    return location if is_uri(location) else str(Path(location).expanduser().absolute())


def quote(*parts: str) -> str:
    return ".".join(f"`{part.replace('`', '``')}`" for part in parts)


def name_parts(name: str) -> list[str]:
    """Split a dotted name whose parts may be quoted."""
    parts = re.findall(r"`(?:[^`]|``)*`|[^.]+", name)
    return [p[1:-1].replace("``", "`") if p[0] == p[-1] == "`" else p for p in parts]

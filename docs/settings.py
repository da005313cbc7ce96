"""Write settings.md from the code: python docs/settings.py."""

import json
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from hashrec_spark.config import Config
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.ml.als import ALSParams
from hashrec_spark.ml.params import Columns, Context, EventColumns, ValueColumns
from hashrec_spark.settings import Settings

PAGE = Path(__file__).with_suffix(".md")
_INTRODUCTION = """# Settings

Every key of the TOML config. `--set section.key=value` sets any of them from the command line, and
an unknown key is an error. This page is made from the code by `python docs/settings.py`.
"""
_KINDS = {int: "integer", float: "number", bool: "true or false", str: "text"}
_KINDS |= {dict: "table", tuple: "list", list: "list", datetime: "date and time", date: "date"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def page() -> str:
    columns = {
        to_camel(key): field
        for kind in (Columns, Context, ValueColumns, EventColumns, ALSParams)
        for key, field in kind.model_fields.items()
    }
    estimators = _table("Estimators only", "Params of the [Python API](python-api.md).", columns)
    return "\n".join([_INTRODUCTION, *_sections(Config, ()), estimators])


def _sections(kind: type[Settings], path: tuple[str, ...], suffix: str = "") -> Iterator[str]:
    inner = {key: field.annotation for key, field in kind.model_fields.items()}
    inner = {k: v for k, v in inner.items() if isinstance(v, type) and issubclass(v, Settings)}
    own = {k: f for k, f in kind.model_fields.items() if k not in inner and (path or k != "model")}
    yield _table(f"`[{'.'.join(path)}]`{suffix}" if path else "Top level", kind.__doc__, own)
    for key in kind.model_fields:
        if key in inner:
            yield from _sections(inner[key], (*path, key))
        elif key not in own:
            yield from _sections(DTMFSettings, (key,), " for DTMF")
            yield from _sections(LHTDSettings, (key,), " for LHTD")


def _table(title: str, text: str | None, fields: dict[str, FieldInfo]) -> str:
    lines = [f"## {title}", "", _cell(text), "", "| Key | Default | Takes | Meaning |"]
    lines.append("| --- | --- | --- | --- |")
    for key, field in fields.items():
        default = field.get_default(call_default_factory=True)
        shown = "" if default in (None, (), {}) else f"`{json.dumps(default)}`"
        bounds = [
            f"{sign} {getattr(rule, name):,}"
            for name, sign in _BOUNDS.items()
            for rule in field.metadata
            if hasattr(rule, name)
        ]
        takes = ", ".join([_kind(field.annotation), *bounds])
        lines.append(f"| `{key}` | {shown} | {takes} | {_cell(field.description)} |")
    return "\n".join([*lines, ""])


def _kind(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(_kind(part) for part in parts if part is not NoneType)
    if origin is tuple and get_origin(parts[0]) is Literal:
        return f"list of {_kind(parts[0])}"
    is_section = isinstance(annotation, type) and issubclass(annotation, Settings)
    return _KINDS[dict if is_section else origin or annotation]


def _cell(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

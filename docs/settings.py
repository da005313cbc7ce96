"""Write settings.md from the code: python docs/settings.py."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from hashrec_spark.config import Config
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.families.lhtd.settings import LHTDSettings
from hashrec_spark.families.settings import ModelSettings
from hashrec_spark.settings import Settings

PAGE = Path(__file__).with_suffix(".md")
_INTRODUCTION = """# Settings

These are all keys of the TOML config; [Get started](start.md#the-settings-that-you-need-first) has
the few that you need first. `--set section.key=value` sets any of them. An unknown key, or a value
out of range, is an error. `python docs/settings.py` makes this page from the code.
"""


def page() -> str:
    return "\n".join([_INTRODUCTION, *_sections(Config, ())])


def _sections(kind: type[Settings], path: tuple[str, ...]) -> Iterator[str]:
    inner = {key: field.annotation for key, field in kind.model_fields.items()}
    inner = {k: v for k, v in inner.items() if isinstance(v, type) and issubclass(v, Settings)}
    own = {k: f for k, f in kind.model_fields.items() if k not in inner and (path or k != "model")}
    yield _table(f"`[{'.'.join(path)}]`" if path else "Top level", own)
    for key in kind.model_fields:
        if key in inner:
            yield from _sections(inner[key], (*path, key))
        elif key not in own:
            yield from _models()


def _models() -> Iterator[str]:
    shared = ModelSettings.model_fields
    yield _table("`[model]`", shared)
    for name, kind in (("DTMF", DTMFSettings), ("LHTD", LHTDSettings)):
        own = {
            key: field
            for key, field in kind.model_fields.items()
            if key not in shared or field.default != shared[key].default
        }
        yield _table(f"`[model]` for {name}", own)


def _table(title: str, fields: dict[str, FieldInfo]) -> str:
    lines = [f"## {title}", "", "Key | Default | Meaning", "--- | --- | ---"]
    for key, field in fields.items():
        default = field.get_default(call_default_factory=True)
        shown = "" if default in (None, (), {}) else f"`{json.dumps(default)}` "
        meaning = " ".join((field.description or "").split()).replace("|", "\\|")
        others = [choice for choice in _choices(field.annotation) if choice != default]
        if any(f"`{choice}`" not in meaning for choice in others):
            meaning += f" It takes {', '.join(f'`{c}`' for c in _choices(field.annotation))}."
        lines.append(f"`{key}` | {shown}| {meaning}")
    return "\n".join([*lines, ""])


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

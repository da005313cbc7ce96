"""Which settings each command acts on.

A config file serves every stage, so it may hold any. One that is given to a single command, as a
flag or a keyword, must take effect, agree with what an earlier stage stored, or be refused.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from hashrec_spark.config import Config
from hashrec_spark.errors import ConfigError
from hashrec_spark.io.input.settings import Format
from hashrec_spark.lists.settings import RULES

FLAGS = {
    "interactions": ("input.interactions", "a file, folder, glob, Delta path or catalog table"),
    "trust": ("input.trust", "the same, of truster and trustee"),
    "items": ("input.items", "the same, of items and any of their attributes"),
    "profiles": ("input.profiles", "the same, of users and any of their attributes"),
    "goal": ("input.goal", "the event that lists should bring about, such as buy"),
    "dataset": ("input.dataset", "epinions, douban, lastfm or movielens"),
    "path": ("input.path", "the data set's download, packed or not"),
    "sources": ("input.sources", "the columns of a query, such as user,artist"),
    "target": ("input.target", "the column to recommend for the sources"),
    "queries": ("recommend.queries", "score only these users or source combinations"),
    "k": ("recommend.k", "the length of a list (10)"),
    "export": ("export.path", "a .csv, .jsonl, .parquet or .delta path, or a catalog table"),
    "warehouse": ("warehouse", "catalog.schema, a folder or a URI (./warehouse)"),
    "name": ("name", "the pipeline's name in the warehouse (hashrec)"),
    "run-id": ("run_id", "ties stages that run as separate commands"),
}


def _keys(section: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names)


_STAGE = ("run_id", "engine", "mlflow")
_LISTING = ("recommend", "export", "gate", "keep", *_STAGE)
_SIDE_FILES = _keys("input", "encoding", "quoted", "columns")
_TABLES = _keys("input", "items", "profiles", *Format.model_fields)
_RANKING = _keys("recommend", "rerank", "candidates")
_FILTERING = _keys(
    "recommend", "k", "exclude_seen", "allow", "deny", "exclude", "trending_by", *RULES
)
_STUDY = ("input", "model", "evaluate", *_RANKING, *_FILTERING, *_STAGE)
_RUN = ("input", "model", "train", *_LISTING)
_ACTS_ON = {
    "run": _RUN,
    "check": _RUN,
    "ingest": ("input", *_STAGE),
    "train": ("model", "train", *_STAGE),
    "gate": ("gate", *_RANKING, *_STAGE),
    "recommend": (*_TABLES, *_LISTING),
    "export": ("export", *_STAGE),
    "update": ("input", "model", *_LISTING),
    "evaluate": _STUDY,
    "tune": (*_STUDY, "tune"),
    "forget": (*_SIDE_FILES, "run_id"),
    "show": ("engine",),
    "report": ("engine",),
    "models list": (),
    "models show": (),
    "models rollback": ("keep", "run_id"),
    "models prune": ("keep", "run_id"),
}
_BUT = {"tune": _keys("evaluate", "baselines", "bits", "report", "repeats", "als", "lists")}
_FOLLOWS = {
    "train": ("input",),
    "gate": ("input", "model"),
    "recommend": ("input", "model"),
    "export": ("input", "model", "recommend"),
    "update": ("input",),
    "evaluate": ("input",),
    "tune": ("input",),
}
"""The sections of earlier stages, which a later one may be given again."""


def require_effect(command: str, config: Config, given: Iterable[str]) -> None:
    """Refuse each of the dotted keys ``given`` that the command would pass over."""
    for key in given:
        if not (_acts(command, config, key) or _within(key, _FOLLOWS.get(command, ()))):
            hint = (
                ""
                if key.partition(".")[0] != "export" or config.export.path
                else " without --export"
            )
            raise ConfigError(
                f"{spelled(key)} has no effect on `hashrec {command}`{hint}. Leave it out, or put "
                "it in a config file that all stages share."
            )
        if key == "input.append" and command == "update" and not reads_input(command, config):
            raise ConfigError("--append needs an input to append, such as --interactions.")


def require_agreement(
    command: str, config: Config, given: Iterable[str], section: str, stored: Mapping[str, Any]
) -> None:
    """Refuse a given key of an earlier stage's section that differs from what that stage used."""
    wanted = config.model_dump(mode="json")
    for key in given:
        if _within(key, [section]) and key != "input.append" and not _acts(command, config, key):
            path = key.split(".")
            mine, theirs = _at(wanted, path), _at(stored, path[1:])
            if mine != theirs:
                stage = {"input": "ingest", "model": "train"}.get(section, section)
                raise ConfigError(
                    f"`hashrec {command}` takes what `hashrec {stage}` made, for which "
                    f"{spelled(key)} was {'not set' if theirs is None else repr(theirs)}, and it "
                    f"is given {mine!r}. Run `hashrec {stage}` with it first."
                )


def reads_input(command: str, config: Config) -> bool:
    given = config.input
    if command == "recommend":
        return bool(given.items or given.profiles)
    return (
        given.is_given
        if command in ("update", "evaluate", "tune")
        else command in ("run", "check", "ingest")
    )


def spelled(key: str) -> str:
    flags = {own: f"--{flag}" for flag, (own, _) in FLAGS.items()} | {"input.append": "--append"}
    return flags.get(key, key)


def _acts(command: str, config: Config, key: str) -> bool:
    if _within(key, ["input"]) and command != "forget":
        if _within(key, _SIDE_FILES) and command in ("recommend", "update", "evaluate", "tune"):
            return True
        if not reads_input(command, config):
            return False
    if _within(key, ["export"]) and command != "export" and not config.export.path:
        return False
    acts = _within(key, ("name", "warehouse", *_ACTS_ON[command]))
    return acts and not _within(key, _BUT.get(command, ()))


def _within(key: str, prefixes: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{prefix}.") for prefix in prefixes)


def _at(settings: Any, path: list[str]) -> Any:
    for name in path:
        settings = (settings or {}).get(name)
    return settings

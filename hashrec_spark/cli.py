"""The ``hashrec`` command. Spark and numba load only once the arguments are known to be good."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import metadata
from typing import Any

from hashrec_spark.api.options import FLAGS, require_effect
from hashrec_spark.config import Config, load_config, parse_assignment
from hashrec_spark.engine import class_archive
from hashrec_spark.engine.failures import cause_of
from hashrec_spark.errors import ConfigError, HashrecError
from hashrec_spark.progress import to_standard_error

_STAGES = {
    "check": "try, without training, what would fail late in a run with these arguments",
    "run": "ingest, train, recommend and export",
    "ingest": "read the inputs into the warehouse",
    "train": "learn a model from the latest ingest",
    "gate": "check the new model's quality on held-out rows, and fail if it falls short",
    "recommend": "make lists, and publish them with their model",
    "export": "copy the lists, the codes or a model to serve to a file, folder or table",
    "update": "fold new and changed users and items into the current model, and publish it",
    "evaluate": "compare the model's quality, time and size with ALS and other baselines",
    "tune": "search for model settings on held-out rows, and write a config",
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Return on success and raise ``SystemExit`` on failure, as a Databricks wheel task needs."""
    options = _parser().parse_args(arguments)
    try:
        whole_run = options.command in ("run", "demo")
        with to_standard_error(), class_archive.recording() if whole_run else nullcontext():
            _dispatch(options)
    except KeyboardInterrupt:
        raise SystemExit("hashrec: interrupted") from None
    except Exception as error:
        if "HASHREC_TRACE" in os.environ:
            raise
        raise SystemExit(f"hashrec: {_cause(error)}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hashrec", description="Recommendations from binary codes, on Spark."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text in _STAGES.items():
        _add_config(commands.add_parser(name, help=text, description=text.capitalize() + "."))
    models = commands.add_parser("models", help="list, show, roll back or prune models")
    models.add_argument(
        "action", nargs="?", choices=("list", "show", "rollback", "prune"), default="list"
    )
    models.add_argument("--model", metavar="ID", help="the model to show or to go back to")
    forget = commands.add_parser("forget", help="remove users from everything that is kept")
    forget.add_argument("--user", action="append", default=[], metavar="ID", help="may be repeated")
    forget.add_argument("--users", metavar="FILE", help="a file or table of users")
    show = commands.add_parser("show", help="print users' recent history beside their lists")
    show.add_argument("--user", action="append", default=[], metavar="ID", help="may be repeated")
    report = commands.add_parser("report", help="draw the health of the runs as one HTML page")
    report.add_argument("--to", default="health.html", metavar="FILE", help="(health.html)")
    for command in (models, forget, show, report):
        _add_config(command)
    demo = commands.add_parser("demo", help="run the whole pipeline on generated data")
    demo.add_argument("--warehouse", default="./warehouse", help="where its tables go")
    fetch = commands.add_parser("fetch", help="download a public data set")
    fetch.add_argument("dataset")
    fetch.add_argument("--to", default=".", metavar="FOLDER")
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(metadata.version("hashrec-spark"))
        parser.exit()


def _add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", metavar="CONFIG", help="a TOML file; flags override it"
    )
    for flag, (key, text) in FLAGS.items():
        parser.add_argument(f"--{flag}", dest=key, metavar=flag.upper(), help=text)
    parser.add_argument(
        "--append",
        dest="input.append",
        action="store_const",
        const=True,
        help="add new files to the last ingest",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any setting, such as model.bits=64",
    )


def _given(options: argparse.Namespace) -> list[tuple[str, Any]]:
    """The settings on the command line, by their dotted keys."""
    keys = ("input.append", *(key for key, _ in FLAGS.values()))
    flags = [(key, value) for key in keys if (value := getattr(options, key)) is not None]
    return [*flags, *map(parse_assignment, options.set)]


def _config(options: argparse.Namespace) -> Config:
    """Refuses what the command would ignore."""
    command, given = options.command, _given(options)
    if command == "models":
        command += f" {options.action}"
        if options.model and options.action not in ("show", "rollback"):
            raise ConfigError(f"--model has no effect on `hashrec {command}`.")
    if command == "forget" and not (options.user or options.users):
        raise ConfigError("Say whom to forget, with --user or --users.")
    config = load_config(options.config, given)
    require_effect(command, config, dict(given))
    return config


def _dispatch(options: argparse.Namespace) -> None:
    if options.command == "fetch":
        from pathlib import Path

        from hashrec_spark.research.fetch import fetch

        print(fetch(options.dataset, Path(options.to)))
        return
    config = None if options.command == "demo" else _config(options)
    from hashrec_spark.engine.session import get_session

    spark = get_session()
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):  # they repeat each error
        logging.getLogger(name).disabled = True
    if config is None:
        from hashrec_spark.demo import demo

        demo(spark, options.warehouse)
        return
    from hashrec_spark.api import commands

    given = dict(_given(options))
    if options.command == "models":
        print(_printed(options.action, commands.models(config, options.action, options.model)))
    elif options.command == "forget":
        commands.forget(config, options.user, options.users)
    elif options.command == "check":
        from hashrec_spark.api.check.command import check

        print(check(config, spark))
    elif options.command == "show":
        print(commands.show(config, options.user))
    elif options.command == "report":
        print(commands.report(config, options.to))
    elif options.command in ("evaluate", "tune"):
        print(commands.study(options.command, config, spark, given=given))
    else:
        commands.execute(options.command, config, spark, given=given)


def _printed(action: str, result: Any) -> str:
    if action == "list":
        rows = [list(result[0]), *([str(value) for value in row.values()] for row in result)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if action == "show":
        return json.dumps(result, indent=2, ensure_ascii=False)
    return f"Removed {result} old versions." if action == "prune" else f"Model {result} is current."


def _cause(error: Exception) -> str:
    if isinstance(error, HashrecError | OSError):
        return str(error)
    return f"{type(error).__name__}: {cause_of(error)}\nSet HASHREC_TRACE=1 for the whole trace."


if __name__ == "__main__":
    main(sys.argv[1:])

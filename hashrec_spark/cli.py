"""The ``hashrec`` command. Spark and numba load only once the arguments are known to be good."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence
from importlib import metadata

from hashrec_spark.config import Config, load_config, parse_assignment
from hashrec_spark.errors import ConfigError, HashrecError
from hashrec_spark.progress import to_standard_error

_STAGES = {
    "run": "ingest, train, recommend and export",
    "ingest": "read interactions and trust into the warehouse",
    "train": "learn a model from the latest ingest",
    "gate": "check the new model's quality on held-out rows, and fail if it falls short",
    "recommend": "make lists, and publish them with their model",
    "export": "copy the lists or codes to a file or table",
    "update": "fold new and changed users and items into the current model, and publish it",
    "evaluate": "compare the model's quality, time and size with ALS and other baselines",
    "tune": "search for model settings on held-out rows, and write a config",
}
_FLAGS = {
    "interactions": ("input.interactions", "a file, folder, glob, Delta path or catalog table"),
    "trust": ("input.trust", "the same, of truster and trustee"),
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


def main(arguments: Sequence[str] | None = None) -> None:
    """Return on success and raise ``SystemExit`` on failure, as a Databricks wheel task needs."""
    options = _parser().parse_args(arguments)
    try:
        with to_standard_error():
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
    for command in (models, forget):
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
    for flag, (key, text) in _FLAGS.items():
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


def _config(options: argparse.Namespace) -> Config:
    keys = ("input.append", *(key for key, _ in _FLAGS.values()))
    flags = [(key, value) for key in keys if (value := getattr(options, key)) is not None]
    return load_config(options.config, [*flags, *map(parse_assignment, options.set)])


def _dispatch(options: argparse.Namespace) -> None:
    if options.command == "fetch":
        from pathlib import Path

        from hashrec_spark.research.fetch import fetch

        print(fetch(options.dataset, Path(options.to)))
        return
    config = None if options.command == "demo" else _config(options)
    if options.command == "forget" and not (options.user or options.users):
        raise ConfigError("Say whom to forget, with --user or --users.")
    from hashrec_spark.engine.session import get_session

    spark = get_session()
    from pyspark.logger import PySparkLogger

    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):  # they repeat each error
        PySparkLogger.getLogger(name).disabled = True
    if config is None:
        from hashrec_spark.demo import demo

        demo(spark, options.warehouse)
        return
    from hashrec_spark.api import commands as pipeline

    if options.command == "models":
        print(pipeline.models(config, options.action, options.model))
    elif options.command == "forget":
        pipeline.forget(config, options.user, options.users)
    elif options.command in ("evaluate", "tune"):
        print(pipeline.study(options.command, config, spark))
    else:
        pipeline.execute(options.command, config, spark)


def _cause(error: Exception) -> str:
    """One line for a failure in Spark, whose own message holds the JVM's or a worker's trace."""
    if isinstance(error, HashrecError | OSError):
        return str(error)
    lines = [line for line in str(error).splitlines() if line[:1].strip()]
    named = [line for line in lines if re.match(r"(Caused by|): |[\w.]+(Error|Exception): ", line)]
    cause = re.sub(r"^(Caused by|): ", "", (named or lines or [""])[-1 if named else 0])
    return f"{type(error).__name__}: {cause[:1000]}\nSet HASHREC_TRACE=1 for the whole trace."


if __name__ == "__main__":
    main(sys.argv[1:])

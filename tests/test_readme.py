"""The README's examples, as they are printed."""

import shlex
import tomllib

import pandas as pd
import pytest

from hashrec_spark import cli
from hashrec_spark.config import Config
from hashrec_spark.evaluation import generated
from tests.support import SIZE, code_blocks

PAGES = "commands", "lists", "nightly", "exports", "evaluation", "lhtd"


def commands(page):
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("hashrec ")]


def test_the_commands_run(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generated.ratings(SIZE).to_pandas().to_csv("ratings.csv", index=False)
    generated.links(SIZE).to_pandas().to_csv("trust.csv", index=False)
    tags = generated.tags(SIZE._replace(ratings=2000), 20).to_pandas()
    tags.rename(columns={"item": "artist"}).to_csv("tags.csv", index=False)
    pd.DataFrame({"user": [1, 1, "new"], "artist": [1, "new", "new"]}).to_csv(
        "posts.csv", index=False
    )

    for arguments in commands("README.md"):
        quick = ["--set", "evaluate.baselines=[]"] if arguments[0] == "evaluate" else []
        cli.main([*arguments, *quick])

    assert len(pd.read_csv("recs.csv")) == 10 * SIZE.users
    answers = pd.read_csv("tags-out.csv")
    assert list(answers.columns) == ["user", "artist", "tag", "rank", "score", "origin"]
    assert answers.origin.value_counts().to_dict() == {"model": 10, "partial": 10, "popular": 10}
    assert (tmp_path / "warehouse/hashrec/recommendations/_delta_log").is_dir()


def test_the_python_example_runs(spark):
    names = {"ratings": spark.createDataFrame(generated.ratings(SIZE))}
    exec(*code_blocks("README.md", "python"), names)
    assert names["lists"].count() == SIZE.users


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_commands_and_configs_are_valid(page, monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    found = [cli._parser().parse_args(arguments) for arguments in commands(f"docs/{page}.md")]
    assert found
    for options in found:
        if options.command != "fetch":
            if options.config in ("hashrec-tuned.toml", "shop.toml"):  # the reader's own
                options.config = None
            cli._config(options)
    for text in code_blocks(f"docs/{page}.md", "toml"):
        Config(**tomllib.loads(text))

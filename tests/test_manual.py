"""The manual's examples as they are printed, its links, and the messages that it quotes."""

import ast
import re
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from hashrec_spark import cli
from hashrec_spark.config import Config
from hashrec_spark.evaluation import generated
from tests.support import SIZE, code_blocks

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


def commands(text):
    lines = text.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("hashrec ")]


def follow(page):
    """Do what a page says, from top to bottom, in the current folder. Return its variables."""
    text, names = (ROOT / page).read_text(), {}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "python":
            exec(block, names)
        elif language == "toml":
            Path(re.search(r"Save this as `(.*?)`", text)[1]).write_text(block)
        elif language == "sh":
            for arguments in commands(block):
                cli.main(arguments)
    return names


def test_getting_started(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    follow("docs/start.md")
    first, second = pd.read_csv("recs.csv"), pd.read_parquet("recs.parquet")
    assert list(first) == ["user", "item", "rank", "score", "origin"]
    assert (len(first), len(second)) == (10 * 400, 20 * 400)
    assert second.reason.notna().all()
    printed = capsys.readouterr().out
    assert "for 8,000 rows" in printed
    assert "User 7" in printed


def test_the_tensor_example_runs(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tags = generated.tags(SIZE._replace(ratings=2000), 20).to_pandas()
    tags.rename(columns={"item": "artist"}).to_csv("tags.csv", index=False)
    posts = pd.DataFrame({"user": [1, 1, "new"], "artist": [1, "new", "new"]})
    posts.to_csv("posts.csv", index=False)
    cli.main(commands(code_blocks("docs/lhtd.md", "sh")[0])[0])
    answers = pd.read_csv("out.csv")
    assert list(answers) == ["user", "artist", "tag", "rank", "score", "origin"]
    assert answers.origin.value_counts().to_dict() == {"model": 10, "partial": 10, "popular": 10}


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_configs_are_valid(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for arguments in commands("".join(code_blocks(page, "sh"))):
        options = cli._parser().parse_args(arguments)
        if options.command not in ("fetch", "demo"):
            if options.config and not options.config.startswith("conf/"):  # the reader's own
                options.config = None
            cli._config(options)
    for text in code_blocks(page, "toml"):
        Config(**tomllib.loads(text))


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles}, target


def test_every_quoted_message_is_in_the_source():
    trees = (ast.parse(path.read_text()) for path in ROOT.glob("hashrec_spark/**/*.py"))
    nodes = [node for tree in trees for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    quoted = re.findall(r'(?m)^"(.*?)" \|', (ROOT / "docs/troubleshooting.md").read_text())
    assert len(quoted) > 20
    assert [message for message in quoted if not any(message in text for text in texts)] == []

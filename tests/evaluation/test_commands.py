import subprocess
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest

from hashrec_spark.cli import main
from hashrec_spark.config import load_config
from hashrec_spark.errors import ConfigError
from hashrec_spark.evaluation import generated
from hashrec_spark.evaluation.outputs import Output
from hashrec_spark.warehouse.warehouse import Warehouse
from tests.support import planted

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture
def hashrec(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = planted()[0].to_pandas().rename(columns={"value": "rating"})
    rows.assign(item=HOSTILE + rows.item.astype(str)).to_csv("ratings.csv", index=False)

    def command(name, *settings):
        given = [part for setting in settings for part in ("--set", setting)]
        main([name, "--interactions", "ratings.csv", "--set", "model.relaxed_iterations=3", *given])
        return capsys.readouterr().out

    command.table = Warehouse(spark, str(tmp_path / "warehouse"), "hashrec").table
    return command


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_evaluate_prints_stores_and_reports_the_same_figures(hashrec, tmp_path):
    printed = hashrec("evaluate", "evaluate.als={rank=4, max_iter=3, blocks=1, alpha=2}")
    stored = hashrec.table("evaluations").read().where("`group` = 'warm'").collect()
    ndcg = {row.method: row.ndcg for row in stored}
    assert set(ndcg) == {"hashrec", "hashrec, Hamming alone", "popularity", "MLlib ALS"}
    assert min(ndcg["hashrec"], ndcg["MLlib ALS"]) > 1.2 * ndcg["popularity"] > 0
    page = Page((tmp_path / "hashrec-evaluation.html").read_text())
    for value in ndcg.values():
        assert f"{value:.4f}" in printed
        assert f"{value:.4f}" in page.text
    assert HOSTILE in page.text
    assert "script" not in page.tags
    assert [source[:5] for source in page.sources] == ["data:"] * 6
    assert hashrec.table("versions").find() is None
    assert hashrec.table("interactions").read().isEmpty()


def test_a_shop_is_judged_against_its_own_lists_and_its_rules(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    events, items, profiles = (table.to_pandas() for table in generated.shop())
    cutoff = "2025-10-01"
    later = events[(events.timestamp > pd.Timestamp(cutoff).timestamp()) & (events.event == "buy")]
    foreseen = later[later.user % 10 > 0].assign(rank=-later.timestamp)[["user", "item", "rank"]]
    for name, rows in {"e": events, "i": items, "p": profiles, "lists": foreseen}.items():
        rows.to_parquet(f"{name}.parquet")
    (tmp_path / "shop.toml").write_text(f"""
        input = {{ interactions = "e.parquet", items = "i.parquet", profiles = "p.parquet" }}
        recommend = {{ where = "price < 10" }}
        evaluate = {{ cutoff = {cutoff}, lists = "lists.parquet", baselines = [], report = "" }}
    """)
    main(["evaluate", "shop.toml"])
    lines = capsys.readouterr().out.splitlines()
    assert "Goal: buy" in lines
    assert f"Held out: the later interactions (after {cutoff} 00:00:00 UTC)" in lines
    verdicts = {line.split("  ")[0] for line in lines if line.endswith(" worse")}
    assert verdicts == {"your lists", "hashrec, with the rules (128 bits)"}
    stored = Warehouse(spark, str(tmp_path / "warehouse"), "hashrec").table("evaluations").read()
    warm = {row.method: row for row in stored.where("`group` = 'warm'").collect()}
    ours, theirs = warm["hashrec"], warm["your lists"]
    assert theirs.lift_low < theirs.lift == pytest.approx(ours.ndcg / theirs.ndcg)
    assert (ours.split, ours.lift) == ("time", None)


@pytest.mark.slow
def test_tune_writes_the_best_trial_as_a_config(hashrec):
    printed = hashrec("tune", "tune.grid={ridge=[1e9, 10.0], factors=[4]}", "model.factors=2")
    assert "failed" in printed
    config = load_config("hashrec-tuned.toml")
    assert config.model == {"relaxed_iterations": 3, "factors": 4, "ridge": 10}
    assert config.input.interactions == "ratings.csv"


def test_no_command_writes_over_a_file_of_the_users(hashrec, tmp_path):
    before = (tmp_path / "ratings.csv").read_text()
    for command, key in (("evaluate", "evaluate.report"), ("tune", "tune.output")):
        with pytest.raises(SystemExit, match="was not written by this command"):
            hashrec(command, f"{key}=ratings.csv")
    assert (tmp_path / "ratings.csv").read_text() == before


def test_an_output_replaces_only_its_own_kind(tmp_path):
    path = tmp_path / "new" / "out.txt"
    for body in ("first", "second"):
        Output("key", str(path), "mark ").write(body)
    assert [(p.name, p.read_text()) for p in path.parent.iterdir()] == [("out.txt", "mark second")]
    for location in (path.parent, path / "below", "s3://bucket/out.txt"):
        with pytest.raises(ConfigError, match="key"):
            Output("key", str(location), "mark ")


def test_a_bad_setting_is_reported_before_anything_heavy_loads():
    script = """if True:
        import sys
        from hashrec_spark.cli import main
        try:
            main(["evaluate", "--set", "evaluate.split=time", "--set", "evaluate.repeats=2"])
        except SystemExit as stop:
            print(stop.code, {"pyspark", "numba", "matplotlib"} & set(sys.modules))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.endswith("has no repeats set()\n")

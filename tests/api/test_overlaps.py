"""A second command in the middle of a first."""

import pandas as pd
import pytest

from hashrec_spark.api import scoring
from hashrec_spark.io.table import Table
from hashrec_spark.model.model import Model
from hashrec_spark.warehouse import published
from hashrec_spark.warehouse.forgotten import Forgotten
from hashrec_spark.warehouse.records import Forgetting
from hashrec_spark.warehouse.snapshots import Ingest
from tests.api.conftest import QUICK


@pytest.fixture
def after(monkeypatch):
    """Do something once, when a function first returns."""

    def hook(owner, name, act):
        original, waiting = getattr(owner, name), [act]

        def hooked(*arguments, **keywords):
            result = original(*arguments, **keywords)
            if waiting:
                waiting.pop()()
            return result

        monkeypatch.setattr(owner, name, hooked)

    return hook


def newcomer(site, user):
    rows = {"user": [user] * 3, "item": [0, 4, 8], "rating": [5] * 3}
    return "--interactions", site.write(f"{user}.csv", rows), "--append"


@pytest.mark.slow
def test_a_user_who_is_forgotten_during_training_is_not_kept(second_night, after):
    site = second_night
    after(Model, "fit", lambda: site("forget", "--user", 7))
    site("train", *QUICK, "--set", "model.seed=1")
    assert not site.holding(7)


@pytest.mark.slow
def test_a_user_who_is_forgotten_as_lists_are_published_is_neither_shown_nor_exported(
    second_night, after
):
    site, export = second_night, second_night.folder / "recs.csv"
    after(published, "read_lists", lambda: site("forget", "--user", 7))
    site("recommend", "--k", 2, "--export", export)
    assert not site.holding(7)
    assert len(site.current()) == len(pd.read_csv(export)) == 2 * 399


def test_the_next_command_finishes_a_forget_that_was_cut_short(second_night, monkeypatch):
    site, export = second_night, second_night.folder / "recs.csv"
    with monkeypatch.context() as patched:
        patched.setattr(Forgotten, "erase", lambda *_: 1 / 0)
        site.fails("forget", "--user", 7)
    published.write_tables(site.registry())  # as a run would that published just before it
    site("export", "--export", export)
    assert not site.holding(7)
    assert 7 not in set(pd.read_csv(export).user)
    assert not any(own.pending for own in site.registry().all(Forgetting))


def test_pruning_spares_an_ingest_that_is_being_written(second_night, after):
    site = second_night
    after(Table, "add_version", lambda: site("recommend", "--set", "keep=1"))
    site("ingest", *newcomer(site, 900))
    assert site.holding(900) == {"interactions"}
    assert len(site.registry().all(Ingest)[-1].interactions) == 2


def test_of_two_appends_the_slower_fails_rather_than_hide_the_other(second_night, after):
    site = second_night
    after(Table, "add_version", lambda: site("ingest", *newcomer(site, 901)))
    assert "another run has ingested" in site.fails("ingest", *newcomer(site, 900))
    assert "901.csv" in site.registry().all(Ingest)[-1].interactions[-1].inputs[0]


def test_a_run_that_loses_the_pointer_exports_nothing_and_undoes_no_rule(second_night, after):
    site, export = second_night, second_night.folder / "out" / "recs.csv"
    export.parent.mkdir()
    export.write_text("yesterday")
    slow = site.registry()
    after(scoring, "write_lists", lambda: site("recommend", "--k", 2))
    assert "Nothing was published" in site.fails("update", "--k", 3, "--export", export)
    assert [(path.name, path.read_text()) for path in export.parent.iterdir()] == [
        ("recs.csv", "yesterday")
    ]
    published.write_tables(slow)  # nor does a late copy of older lists get through
    assert len(site.current()) == 2 * 400
    assert site.rows("lists").version.nunique() == 2

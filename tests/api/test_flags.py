"""Every flag of every command takes effect, or is refused."""

from itertools import product

import pandas as pd
import pytest

from hashrec_spark.api.options import FLAGS

READING = ["run", "ingest", "update", "evaluate", "tune"]
LISTING = ["run", "recommend", "update"]
COMMANDS = [
    *READING,
    *("train", "gate", "recommend", "export", "forget", "show", "report"),
    *(f"models {action}" for action in ("list", "show", "rollback", "prune")),
]
# No command can succeed with one of these, unless it ignores it.
IMPOSSIBLE = {
    "interactions": ["--interactions", "absent.csv"],
    "trust": ["--trust", "absent.csv"],
    "items": ["--items", "absent.csv"],
    "profiles": ["--profiles", "absent.csv"],
    "goal": ["--goal", "absent"],
    "dataset": ["--dataset", "absent", "--path", "absent"],
    "path": ["--path", "absent", "--dataset", "epinions"],
    "sources": ["--sources", "absent,user"],
    "target": ["--target", "absent"],
    "queries": ["--queries", "absent.csv"],
    "export": ["--export", "file/absent.csv"],
    "name": ["--name", "absent"],
}


def arguments(command, site, flag=None):
    """What a command needs in order to get as far as that flag."""
    needs = {"forget": ["--user", "7"], "export": ["--export", "out.csv"]}.get(command, [])
    if command in ("run", "ingest") and flag not in ("dataset", "path"):
        needs = ["--interactions", site.write("few.csv", site.ratings[:40])]
    if command in ("run", "update") and flag == "queries":
        needs += ["--export", "out.csv"]
    return [*command.split(), *needs]


def test_no_flag_is_left_out_here():
    assert {*IMPOSSIBLE, "k", "run-id", "warehouse"} == set(FLAGS)


def test_no_command_passes_over_a_flag_that_it_cannot_obey(second_night, monkeypatch):
    site = second_night
    monkeypatch.chdir(site.folder)
    (site.folder / "file").touch()
    for command, flag in product(COMMANDS, IMPOSSIBLE):
        if flag == "name" and command in ("run", "ingest"):
            continue  # they make a pipeline of that name, as other tests show
        said = site.fails(*arguments(command, site, flag), *IMPOSSIBLE[flag])
        causes = (
            "absent",
            "no event column",
            "was not set",
            "has no effect on",
            "no such lists",
            "no model yet",
            "Nothing is published",
        )
        assert any(cause in said for cause in causes), (command, flag, said)


@pytest.mark.parametrize(
    ("flag", "takers"),
    [
        (["--k", "3"], [*LISTING, "evaluate", "tune"]),
        (["--set", "model.bits=64"], ["run", "train", "evaluate", "tune"]),
        (["--set", "gate.max_drop=0.5"], [*LISTING, "gate"]),
        (["--set", "export.shape=arrays"], ["export"]),
        (["--set", "keep=1"], [*LISTING, "models rollback", "models prune"]),
    ],
)
def test_a_command_that_has_no_use_for_a_setting_says_so(first_night, tmp_path, flag, takers):
    name = flag[-1].partition("=")[0] if flag[0] == "--set" else flag[0]
    for command in set(COMMANDS) - set(takers):
        needs = {"forget": ["--user", "7"], "export": ["--export", tmp_path / "out.csv"]}
        assert name in first_night.fails(*command.split(), *needs.get(command, []), *flag)


def test_flags_without_their_companions_are_refused(first_night):
    assert "--append" in first_night.fails("update", "--append")
    assert "--model" in first_night.fails("models", "prune", "--model", "x")
    assert "--run-id" in first_night.fails("models", "--run-id", "x")


@pytest.mark.slow
def test_each_stage_may_be_given_the_input_again_and_the_others_take_effect(site):
    for stage in ("ingest", "train", "recommend"):
        site(stage, *site.files(), "--run-id", "monday")
    assert {record.run_id for record in site.registry().records} == {"monday"}
    for k, command in enumerate(LISTING, 2):
        given = site.inputs() if command == "run" else ()
        site(command, *given, "--k", k, "--export", site.folder / "o.csv", "--run-id", command)
        assert len(pd.read_csv(site.folder / "o.csv")) == len(site.current()) == 400 * k
        assert site.registry().current.run_id == command

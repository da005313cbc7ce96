"""Seeded sequences of real commands, against a plain model of what readers may see.

At one of a command's commits it dies, or a second command runs from start to end. Each append
brings one new user and each publication has a list length of its own, so a reader can tell exactly
whose rows a table holds.
"""

import random
import threading
from collections import Counter
from itertools import count

import pandas as pd
import pytest

from hashrec_spark.io.table import Table
from hashrec_spark.warehouse import warehouse
from hashrec_spark.warehouse.snapshots import Ingest

COMMANDS = ["ingest", "train", "recommend", "update", "forget", "prune", "rollback"]
USUAL_COMMITS = {"ingest": 2, "train": 2, "recommend": 3, "update": 5, "forget": 7, "rollback": 2}
SMALL = "--set", "model.bits=16", "--set", "model.factors=4", "--set", "model.relaxed_iterations=1"
REFUSALS = ("killed", "Run again", "no earlier publication")


class Machine:
    def __init__(self, site, monkeypatch, seed):
        self.site, self.random, self.export = site, random.Random(seed), site.folder / "recs.csv"
        self.newcomers, self.lengths = count(100), count(2)
        self.sure, self.possible = set(range(30)), set(range(30))
        """Users of the appends that succeeded, and of all that were tried."""
        self.forgotten, self.leaving = set(), set()
        """Users of the forgets that succeeded, and of all that were tried."""
        self.published = {}
        """For each length that may have been published, the users whom it must cover."""
        self.at_commit, self.history, self.seen = None, [], Counter()
        commit = Table._commit

        def hooked(table, act):
            if at_commit := self.at_commit:
                at_commit(lambda: commit(table, act))
            else:
                commit(table, act)

        monkeypatch.setattr(Table, "_commit", hooked)
        first = site.write("first.csv", self.rows(self.sure))
        assert self.publish("run", "--interactions", first, *SMALL)

    def rows(self, users):
        pairs = [(u, item) for u in users for item in self.random.sample(range(u % 2, 120, 2), 8)]
        return pd.DataFrame(pairs, columns=["user", "item"])

    def call(self, *arguments):
        """Whether it succeeded. It may fail only for a cause that is expected here."""
        try:
            self.site(*arguments)
        except SystemExit as stop:
            said = stop.code
        else:
            return True
        assert any(cause in said for cause in REFUSALS), (said, self.history)
        self.seen["killed" if "killed" in said else "refused"] += 1
        return False

    def append(self, act, command):
        self.possible.add(user := next(self.newcomers))
        rows = self.site.write(f"{user}.csv", self.rows([user]))
        if done := act(command, "--interactions", rows, "--append"):
            self.sure.add(user)
        return done, user

    def publish(self, *arguments):
        self.published[k := next(self.lengths)] = set(self.sure)
        keep = f"keep={self.random.choice([1, 2])}"
        return self.call(*arguments, "--k", k, "--export", self.export, "--set", keep) and k

    def do(self, command):
        """Return the length that readers must now see, if the command says."""
        if command == "ingest":
            self.append(self.call, "ingest")
        elif command == "train":
            self.call("train", *SMALL, "--set", f"model.seed={len(self.history)}")
        elif command == "recommend":
            return self.publish("recommend")
        elif command == "update":
            k, user = self.append(self.publish, "update")
            if k:
                self.published[k].add(user)
            return k
        elif command == "forget":
            self.leaving.add(user := self.random.choice(sorted(self.sure - self.leaving)))
            if self.call("forget", "--user", user):
                self.forgotten.add(user)
        else:
            self.call("models", command, "--set", f"keep={self.random.choice([1, 2])}")
        return None

    def step(self, command, mishap):
        target, numbers = self.random.randrange(USUAL_COMMITS.get(command, 1)), count()
        lock, lengths = threading.Lock(), []
        self.history.append((command, mishap, target))

        def at_commit(commit):
            with lock:
                number = next(numbers)
            if mishap in COMMANDS and number == target:
                self.at_commit = None
                self.seen["overlapped"] += 1
                lengths.append(self.do(mishap))
            if mishap == "dies after" and number == target:
                commit()
            if mishap in ("dies before", "dies after") and number >= target:
                raise OSError("killed")
            commit()

        before = self.shown(), self.export.read_bytes(), self.site.registry().current.id
        # What a second command exports before a first has begun to forget is not at fault.
        barred = set(self.forgotten) if command == "forget" else self.forgotten
        self.at_commit = at_commit
        lengths.append(self.do(command))
        self.at_commit = None
        self.check(*before, [k for k in lengths if k], {command, mishap}, barred)

    def shown(self):
        return self.length(self.site.rows("recommendations"))

    def length(self, lists):
        """The lists must be all of one publication's."""
        ranks = {int(u): sorted(own) for u, own in lists.groupby("user")["rank"]}
        k = max(lists["rank"])
        assert all(own == list(range(1, k + 1)) for own in ranks.values()), self.history
        assert self.published[k] - self.leaving <= set(ranks) <= self.possible, self.history
        return k

    def check(self, shown, export, pointer, succeeded, acted, barred):
        site, registry, now = self.site, self.site.registry(), self.shown()
        current, exported = registry.current_lists.settings["k"], pd.read_csv(self.export)
        pointed = {own.settings["k"] for own in registry.records if own.kind == "lists"}
        if registry.current.id == pointer and "forget" not in acted and not self.leaving:
            assert now == shown, self.history
        if registry.current.id == pointer:
            assert self.export.read_bytes() == export, self.history
        if succeeded and "rollback" not in acted and not acted & {"dies before", "dies after"}:
            assert now == current == self.length(exported), self.history
            assert now in succeeded, self.history
        if self.export.read_bytes() != export:
            assert self.length(exported) in pointed | {*succeeded}, self.history
            assert not barred & set(exported.user), self.history
        assert not [user for user in self.forgotten if site.holding(user)], self.history

        stored = {kind: site.rows(kind) for kind in ("interactions", "entities", "lists")}
        latest = stored["interactions"]
        latest = latest[latest.version.isin([b.id for b in registry.all(Ingest)[-1].batches])]
        rows = latest.filter(like="user").stack().astype(int).value_counts()
        assert self.sure - self.leaving <= set(rows.index), self.history
        assert set(rows) == {8}, self.history
        for record in registry.records:
            assert record.needs <= {own.id for own in registry.records}, self.history
            for kind in {"entities", "lists"} & set(record.versions):
                assert set(record.versions[kind]) <= set(stored[kind].version), self.history


def drive(site, monkeypatch, seed, rounds):
    """Each round has every command once, in some order, each with some mishap."""
    machine, plan = Machine(site, monkeypatch, seed), random.Random(seed)
    for _ in range(rounds):
        mishaps = ["dies before", "dies after", *plan.sample(COMMANDS, 5)]
        for command, mishap in zip(plan.sample(COMMANDS, 7), plan.sample(mishaps, 7), strict=True):
            machine.step(command, mishap)
    machine.step("recommend", None)
    assert machine.seen["killed"]
    assert machine.seen["overlapped"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [12])
def test_through_the_spark_connector(site, monkeypatch, seed):
    monkeypatch.setattr(warehouse, "table_at", lambda spark, path: Table(spark, path, False))
    drive(site, monkeypatch, seed, rounds=1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [53])
def test_on_a_local_disk(site, monkeypatch, seed):
    drive(site, monkeypatch, seed, rounds=3)

"""The engine's contract without Spark: Arrow tables for frames, and plain loops."""

import pyarrow as pa

from hashrec_spark.engine.base import Blocks, Engine, Shared
from hashrec_spark.engine.settings import EngineSettings


class Value(Shared):
    def __init__(self, value, held):
        self.value, self.held = value, held
        held.add(self)

    def load(self, keep=True):
        assert self in self.held, "used after release"
        return self.value

    def release(self):
        self.held.discard(self)


class LocalBlocks(Blocks):
    def __init__(self, engine, labels, numbered):
        super().__init__(engine, labels)
        self.numbered = sorted(numbered, key=lambda pair: pair[0])
        self.values = [value for _, value in self.numbered]

    @property
    def count(self):
        return len(self.labels) or len(self.values)

    def union(self, other):
        return LocalBlocks(self.engine, (), enumerate(self.values + other.values))

    def release(self):
        pass

    def _collect(self, task, waves, only=None):
        rows = [
            (target, (beside.tag, value))
            for beside in task.besides
            for number, value in beside.blocks.numbered
            for target in beside.targets(self.labels)[number]
        ]
        rows += [(number, ("", value)) for number, value in self.numbered]
        rows = [row for row in rows if only in (None, row[0])]
        return iter(list(task(sorted(rows, key=lambda row: row[0]))))

    def _derive(self, task):
        return self._send(task, self.labels, True)

    def _send(self, task, labels, settled):
        return LocalBlocks(self.engine, labels, self._collect(task, 1))

    def _frame(self, task, schema):
        return pa.Table.from_batches(self._collect(task, 1))


class LocalEngine(Engine):
    """With ``apart``, the users stay in their blocks however few they are, and else never."""

    cores = 1

    def __init__(self, apart=False, **settings):
        super().__init__(EngineSettings(**settings))
        self.most_shared_users = 0 if apart else 2**40

    def share(self, value):
        return Value(value, self.held)

    def scan(self, sources):
        """Each batch of a table stands for one partition."""
        chunks = (
            chunk
            for table, read in sources
            for b in table.to_batches()
            for chunk in read(iter([b]))
        )
        return LocalBlocks(self, (), enumerate(chunks))

    def _given(self, values, labels):
        return LocalBlocks(self, labels, enumerate(values))

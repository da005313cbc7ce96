"""The engine's contract without Spark: Arrow tables for frames, and plain loops."""

import pyarrow as pa

from hashrec_spark.engine.base import Blocks, Engine, one_thread
from hashrec_spark.engine.settings import EngineSettings


class Value:
    def __init__(self, value, held):
        self.value, self.held = value, held
        held.add(self)

    def load(self, keep=True):
        assert self in self.held, "used after release"
        return self.value

    def release(self):
        self.held.discard(self)


class LocalBlocks(Blocks):
    def __init__(self, values):
        self.values = list(values)
        self.count = len(self.values)

    def map(self, function, result_bytes=0):
        with one_thread():
            return iter([function(value) for value in self.values])

    def derive(self, function):
        return LocalBlocks(self.map(function))

    def exchange(self, split, merge, count):
        pieces = [[] for _ in range(count)]
        for value in self.values:
            for number, piece in split(value):
                pieces[number].append(piece)
        return LocalBlocks(merge(number, own) for number, own in enumerate(pieces))

    def frame(self, function, schema):
        batches = self.map(lambda value: list(function(value)))
        return pa.Table.from_batches([batch for own in batches for batch in own])

    def release(self):
        pass


class LocalEngine(Engine):
    def __init__(self, **settings):
        super().__init__(EngineSettings(**settings))

    def share(self, value):
        return Value(value, self.held)

    def scan(self, sources):
        """Each batch of a table stands for one partition."""
        return LocalBlocks(
            chunk
            for table, read in sources
            for b in table.to_batches()
            for chunk in read(iter([b]))
        )

    def spread(self, values):
        return LocalBlocks(values)

"""Commit a run's records together, and only as far as other runs have left them true."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hashrec_spark.errors import StoreError
from hashrec_spark.warehouse import published
from hashrec_spark.warehouse.forgotten import Forgotten, user_key
from hashrec_spark.warehouse.pruning import clear, obsolete
from hashrec_spark.warehouse.records import Checkpoint, Forgetting, Removal
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.snapshots import Ingest
from hashrec_spark.warehouse.versions import Record


class Transaction:
    """A run writes rows as it goes, and hands their records to this."""

    def __init__(self, registry: Registry, run_id: str) -> None:
        self.registry, self.run_id = registry, run_id
        self.ready: list[Record] = []
        """Records whose rows are written, for the next commit."""
        self._known = {record.id for record in registry.records}

    @property
    def forgettings(self) -> set[str]:
        """Those that were not over when this run began. Its rows may hold their users."""
        found = self.registry.all(Forgetting)
        return {own.id for own in found if own.pending or own.id not in self._known}

    @property
    def user_keys(self) -> set[str]:
        return {key for ingest in self.registry.all(Ingest) if (key := user_key(ingest.layout))}

    def erase_if_overtaken(self) -> None:
        if self.forgettings:
            Forgotten(self.registry.warehouse).erase(self.user_keys)

    def commit(
        self, decide: Callable[[], Sequence[Record]] = tuple, keep: int | None = None
    ) -> int:
        """Add the ready records, and those of ``decide``, which is asked again after each reading
        of the registry. With ``keep``, prune too. Return how many records that ends.

        A `forget` that commits after this finds our rows, and one that commits before it is seen
        here. So no record ever names rows of a forgotten user.
        """
        while True:
            records = [*self.ready, *decide()]
            self._require_no_lost_ingest(records)
            self.erase_if_overtaken()
            # A checkpoint that has lost rows would not resume to the same model.
            ended = {r.id for r in records if isinstance(r, Checkpoint) and self.forgettings}
            if keep is not None:
                ended |= obsolete(
                    [*self.registry.committed, *self.registry.numbered(records)], keep
                )
            if ended:
                records.append(Removal(run_id=self.run_id, records=tuple(sorted(ended))))
            if not records or self.registry.try_add(records):
                self._known |= {record.id for record in self.ready}
                self.ready.clear()
                return len(ended)

    def finish_forgetting(self) -> None:
        """Carry out each `forget` that has begun, whether it is ours, under way or was cut short.
        Call it before reading any rows, which then hold none of its users."""
        registry = self.registry
        if pending := {own.id: own.sequence for own in registry.all(Forgetting) if own.pending}:
            done = Forgetting(run_id=self.run_id)
            self.erase_if_overtaken()
            published.write_tables(registry, max(pending.values()))
            clear(registry)
            registry.add(done, Removal(run_id=self.run_id, records=tuple(pending)))
            self._known.add(done.id)

    def _require_no_lost_ingest(self, records: Sequence[Record]) -> None:
        """An ingest that extends another must not hide the rows of one that came in between."""
        extending = any(isinstance(record, Ingest) and record.extends for record in records)
        own = self._known | {record.id for record in records}
        if extending and any(ingest.id not in own for ingest in self.registry.all(Ingest)):
            raise StoreError(
                "Nothing was stored: another run has ingested since this one began, and this "
                "run's ingest would lack its rows. Run again."
            )

"""Version ids, and what every record in the ``versions`` table has."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from pydantic import Field

from hashrec_spark.settings import Settings


def new_id() -> str:
    """Unique, and in order of time."""
    return _id_at(datetime.now(UTC)) + uuid.uuid4().hex[:5]


def oldest_live_id() -> str:
    """No run is taken to last more than a week, so what is older than this belongs to none."""
    return _id_at(datetime.now(UTC) - timedelta(days=7))


def _id_at(time: datetime) -> str:
    """Sorts before every id made from that time on."""
    return f"{time:%Y%m%d-%H%M%S-%f}"[:-3]


class Record(Settings):
    kind: ClassVar[str]
    id: str = Field(default_factory=new_id)
    run_id: str
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    sequence: int = 0
    """The number of the commit that added it. In format version 1 only publications had one."""

    @property
    def needs(self) -> set[str]:
        """The records that must stay for as long as this one does."""
        return set()

    @property
    def versions(self) -> Mapping[str, Collection[str]]:
        """The versions of each table that hold its rows."""
        return {}

"""Default models of generated events in large catalogues, trained once without Spark and kept."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hashrec_spark.core import folder
from hashrec_spark.core.history import History
from hashrec_spark.core.item_side import ItemSide, within
from hashrec_spark.core.rules import Rules
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import history_of, prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.folder import write
from hashrec_spark.model.model import Model
from tests.local_engine import LocalEngine

LARGE = generated.Size(users=200_000, items=3_000_000, ratings=19_000_000, links=0, groups=50)
"""About 2.3 million of the items have events. Training takes four minutes of one core."""
SIZES = {"small": LARGE.times(0.1), "large": LARGE}
USERS = 4096


class Learned(NamedTuple):
    side: ItemSide
    order: np.ndarray
    """The items, most popular first."""
    history: History
    factors: np.ndarray
    codes: np.ndarray
    """These three are of some of the users."""


def learned(options, name):
    path = Path(options.cache, f"learned-{name}")
    if not (path / "users.npz").exists():
        train(SIZES[name], path)
    (arrays, about), users = folder.read(path), dict(np.load(path / "users.npz"))
    side = ItemSide({n: np.array(a) for n, a in within(arrays, "model.").items()}, about["model"])
    factors, codes = users.pop("factors"), users.pop("codes")
    return Learned(side, arrays["order"], History(**users), factors, codes)


def train(size, path):
    events = generated.ratings(size, timed=True)
    rows = events.select(["user", "item"]).append_column("value", [np.ones(len(events))])
    rows = rows.append_column("time", [events["timestamp"].to_numpy() * 1000])
    layout = Layout(id_types=("bigint", "bigint"))
    data = prepare(LocalEngine(), layout, pa.Table.from_batches(rows.to_batches(2_500_000)))
    model = Model.fit(data, DTMFSettings())
    write(model, RecommendSettings(), Rules(), pa.schema([]), path)
    first = next(data.blocks.map(lambda block: block))
    some = np.arange(min(USERS, first.span.size))
    own = {n: model.parameters.entities["user", n].take(some) for n in ("factors", "codes")}
    np.savez(path / "users.npz", **own, **history_of(first, some)._asdict())

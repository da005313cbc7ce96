"""Replay 8 weeks of Online Retail: training weekly and updating daily, against training daily.

    python -m benchmarks.update_quality DATA [--validation]

Each day's lists are made from everything before it, with default settings, and are judged by the
items that known customers then buy for the first time. An item is in the item table from its first
sale. The engine runs in this process. ``--validation`` takes the 8 weeks before the last 8.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hashrec_spark.api.gating import refusal_of
from hashrec_spark.config import GateSettings
from hashrec_spark.evaluation.metrics import catalogue_metrics
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import Layout
from hashrec_spark.model.model import Model
from hashrec_spark.warehouse.records import Scores
from tests.local_engine import LocalEngine
from tests.nights import Nights

DAYS, K = 56, 10


def read(folder):
    rows, items = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("interactions", "items")
    )
    rows = rows.assign(
        user=rows.user.astype(str), value=rows.quantity * 1.0, day=rows.timestamp // 86400
    )
    return rows.assign(time=rows.timestamp * 1000), items


def tables(rows, items):
    own = rows[["user", "item", "value", "time"]], items[items.item.isin(rows.item)]
    return [pa.table({name: table[name].to_numpy() for name in table}) for table in own]


def trained(rows, items):
    """Its lists, ready for updates."""
    rows, items = tables(rows, items)
    return Nights(Model.fit(prepare(LocalEngine(), Layout(), rows, items=items), DTMFSettings()))


def ndcg(lists, bought):
    """For each user of ``bought``."""
    relevant, found = bought.groupby("user").size(), lists.merge(bought)
    hits = np.zeros((len(relevant), K), bool)
    hits[relevant.index.get_indexer(found.user), found["rank"] - 1] = True
    return pd.Series(catalogue_metrics(hits, relevant.to_numpy())["ndcg"][:, -1], relevant.index)


def replay(rows, items, first):
    """A row for each customer of each day."""
    found, week, scores = [], None, None
    for day in np.unique(rows.day[(rows.day >= first) & (rows.day < first + DAYS)]):
        past, today = rows[rows.day < day], rows[rows.day == day]
        daily = trained(past, items)
        before, blend = scores, daily.description.figures["blend"]
        scores = Scores(*(blend[name] for name in Scores._fields))
        if week != (week := (day - first) // 7):
            updated, stale, known = daily, daily.lists, set(past.item)
        else:
            changed = past.user[past.day == past.day.max()]
            updated.update(tables(past, items)[0], changed, tables(past, items)[1])
        pairs = today[today.user.isin(past.user)][["user", "item"]].drop_duplicates()
        bought = pairs.merge(past, how="left").query("day.isna()")[["user", "item"]]
        lists = {"daily": daily.lists, "updated": updated.lists, "stale": stale}
        own = pd.DataFrame({name: ndcg(entries, bought) for name, entries in lists.items()})
        new = updated.lists.item[~updated.lists.item.isin(known)]
        found.append(
            own.assign(
                day=day,
                changed=own.index.isin(updated.updated),
                refused=bool(refusal_of(scores, before, GateSettings().max_drop)),
                new=past.item.nunique() - len(known),
                listed=new.nunique(),
            )
        )
        print(day - first, own.mean().round(4).to_dict(), flush=True)
    return pd.concat(found)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    rows, items = read(options.data / "online-retail")
    found = replay(rows, items, rows.day.max() + 1 - DAYS * (1 + options.validation))
    days, daily = found.groupby("day").first(), found.daily.mean()
    print(f"{len(days)} days, {len(found):,} customer days; NDCG@10 training daily {daily:.4f}")
    for name in ("updated", "stale"):
        own, error = found[name].mean(), (found[name] - found.daily).sem() / daily
        print(f"{name}: {own:.4f}, ratio {own / daily:.3f} ± {error:.3f}")
    print("By whether an update has changed the list:")
    print(found.groupby("changed")[["daily", "updated", "stale"]].agg(["mean", "size"]))
    weeks = days.groupby((days.index - days.index[0]) // 7)[["new", "listed"]].last().sum()
    print(f"At the weeks' ends, {weeks.listed} of {weeks.new} items new since training are listed")
    print(f"The gate would have refused {days.refused.sum()} of the daily trainings")


if __name__ == "__main__":
    main()

"""What `where`, `match` over 50 countries and `max_per` add to the time of scoring.

python -m benchmarks.rules [--share 0.1]
"""

import argparse
import statistics
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hashrec_spark.engine.choice import engine_for
from hashrec_spark.engine.session import get_session
from hashrec_spark.engine.settings import EngineSettings
from hashrec_spark.evaluation import generated
from hashrec_spark.families.data import prepare
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.layout import Layout
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.model import Model

COUNTRIES = [f"country {number}" for number in range(50)]
RULES = {"where": "in_stock AND price < 90", "match": {"country": "sold_in"}}
CASES = {
    "no rules": {},
    "rules, brands unrelated to taste": RULES | {"max_per": {"brand": 3}},
    # The hard case: nearly all of a user's best items are of one category.
    "rules, categories that are tastes": RULES | {"max_per": {"category": 3}},
}


def tables(size):
    random, ids = np.random.default_rng(0), np.arange(size.items)
    markets = random.random((size.items, len(COUNTRIES))) < 0.5
    items = {
        "item": ids,
        "in_stock": random.random(size.items) < 0.9,
        "price": random.uniform(1, 100, size.items),
        "brand": random.integers(50, size=size.items),
        "category": ids % size.groups,
        "sold_in": [np.compress(own, COUNTRIES).tolist() for own in markets],
    }
    profiles = {"user": np.arange(size.users), "country": random.choice(COUNTRIES, size.users)}
    rows = generated.ratings(size).rename_columns(["user", "item", "value"])
    return rows, pa.table(items), pa.table(profiles)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the size of Douban")
    parser.add_argument("--repeats", type=int, default=3)
    options, spark = parser.parse_args(), get_session()
    with tempfile.TemporaryDirectory() as folder, engine_for(spark, EngineSettings()) as engine:
        for number, table in enumerate(tables(generated.DOUBAN.times(options.share))):
            pq.write_table(table, f"{folder}/{number}.parquet", row_group_size=2**20)
        rows, items, profiles = (spark.read.parquet(f"{folder}/{n}.parquet") for n in range(3))
        data = prepare(engine, Layout(values="rating"), rows, items=items, profiles=profiles)
        model, seconds = Model.fit(data, DTMFSettings()), {name: [] for name in CASES}
        for _ in range(1 + options.repeats):  # the first round compiles
            for name, rules in CASES.items():
                start = time.perf_counter()
                lister = model.lists(RecommendSettings(**rules), items, profiles)
                lister.rows(data).frame().write.parquet(f"{folder}/lists", mode="overwrite")
                seconds[name].append(time.perf_counter() - start)
    plain = statistics.median(seconds["no rules"][1:])
    for name, own in seconds.items():
        took = statistics.median(own[1:])
        print(f"{name}: {took:.2f} s, {took / plain:.2f} times")


if __name__ == "__main__":
    main()

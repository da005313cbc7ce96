"""A shop's nights, stored as on a cluster. CI runs this on each supported version of Spark."""

import pandas as pd
import pyarrow.parquet as pq

from hashrec_spark import DTMFModel
from hashrec_spark.cli import main
from hashrec_spark.evaluation import generated
from hashrec_spark.serving import Recommender


def test_a_run_an_update_and_a_model_for_serving(spark, tmp_path):
    shop, events, warehouse = generated.shop(), str(tmp_path / "events"), f"file://{tmp_path}/own"
    for name in ("events", "items"):
        pq.write_table(getattr(shop, name), tmp_path / f"{name}.parquet")
    rows = spark.read.parquet(str(tmp_path / "events.parquet"))
    rows.where("user > 2").write.format("delta").save(events)
    spark.sql(f"ALTER TABLE delta.`{events}` SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")

    def night(command, *options):
        given = "--interactions", events, "--export", str(tmp_path / "recs.csv")
        main([command, *given, "--warehouse", warehouse, *options])
        lists = pd.read_csv(tmp_path / "recs.csv").sort_values("rank")
        return lists.groupby("user").item.agg(list).to_dict()

    rules = "--items", str(tmp_path / "items.parquet"), "--set", "recommend.where=in_stock"
    first = night("run", "--goal", "buy", *rules)
    rows.where("user <= 2").write.format("delta").mode("append").save(events)
    spark.sql(f"DELETE FROM delta.`{events}` WHERE user = 3")
    second = night("update")

    assert (set(second) - set(first), set(first) - set(second)) == ({0, 1, 2}, {3})
    assert all(second[user] == first[user] for user in first if user != 3)
    stock, bought = shop.items.to_pandas(), shop.events.to_pandas().query("event == 'buy'")
    listed = {(user, item) for user, items in second.items() for item in items}
    assert len(listed) == 10 * len(second)
    assert {item for _, item in listed} <= set(stock.item[stock.in_stock])
    assert not listed & set(zip(bought.user, bought.item, strict=True))

    loaded = DTMFModel.fromWarehouse(warehouse).recommendForUserSubset(rows.where("user = 1"), 10)
    assert [entry.item for entry in loaded.first()[1]] == second[1]
    served = "--set", "export.content=model", "--export", str(tmp_path / "model")
    main(["export", *served, "--warehouse", warehouse])
    history = [row.asDict() for row in rows.where("user = 1").drop("user", "basket").collect()]
    found = Recommender.load(tmp_path / "model").recommend(history, k=10)
    assert [item for item, _ in found] == second[1]

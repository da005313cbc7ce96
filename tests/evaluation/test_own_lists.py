import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.evaluation import own_lists
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.layout import Layout


def read(spark, path):
    rows = own_lists.read(spark, str(path), Layout(), InputSettings(), 2).collect()
    return sorted((str(row.user), row.rank, str(row.item)) for row in rows)


def test_ranks_scores_and_mllibs_arrays_give_the_same_lists(spark, tmp_path):
    (tmp_path / "ranks.csv").write_text("user_id,item_id,Rank\n1,7,4\n1,8,0\n1,8,1\n1,9,2\n")
    (tmp_path / "scores.csv").write_text("user,item,prediction\n1,7,-1\n1,8,0.9\n1,9,0.2\n")
    schema = "userId int, recommendations array<struct<movieId int, rating float>>"
    arrays = spark.createDataFrame([(1, [(8, 0.9), (9, 0.2), (7, 0.1)])], schema)
    arrays.coalesce(1).write.parquet(str(tmp_path / "arrays"))
    for name in ("ranks.csv", "scores.csv", "arrays"):
        assert read(spark, tmp_path / name) == [("1", 1, "8"), ("1", 2, "9")]


def test_lists_in_no_stated_order_are_refused(spark, tmp_path):
    (tmp_path / "lists.csv").write_text("user,item\n1,7\n1,8\n")
    with pytest.raises(DataError, match="in what order"):
        read(spark, tmp_path / "lists.csv")

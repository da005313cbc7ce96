import time

import pytest

from hashrec_spark.errors import DataError
from hashrec_spark.io.input.settings import InputSettings
from hashrec_spark.warehouse.ingest import load
from hashrec_spark.warehouse.warehouse import Warehouse
from hashrec_spark.warehouse.window import newest_real

DAY = 86_400_000
TODAY = int(time.time() // 86_400)
MONTH = dict.fromkeys(range(15_000, 15_030), 1)


@pytest.mark.parametrize(
    ("days", "newest"),
    [
        ({15_000: 1}, 15_000),
        (MONTH, 15_029),
        (MONTH | {47_000: 20}, 15_029),
        (MONTH | {TODAY: 1}, 15_029),
        (dict.fromkeys(MONTH, 1000) | {TODAY - 9: 20, TODAY: 20}, 15_029),
        (MONTH | {TODAY - 1: 3, TODAY: 3}, TODAY),
        ({47_000: 5, 47_001: 5}, 47_001),
    ],
)
def test_strays_are_not_the_newest_real_event(days, newest):
    assert newest_real([(day * DAY, count) for day, count in days.items()], 7 * DAY) == newest * DAY


def test_the_window_moves_with_the_input_and_keeps_every_row(spark, tmp_path):
    def ingest(name, text, previous, **settings):
        (tmp_path / name).write_text(text)
        return load(
            warehouse, InputSettings(interactions=str(tmp_path / name), **settings), "r", previous
        )

    warehouse = Warehouse(spark, str(tmp_path / "warehouse"), "shop")
    text = "user,item,time\n1,1,2020-01-01\n1,2,2024-01-30\n2,1,2024-01-31\n2,2,2099-01-01\n"
    first = ingest("1.csv", text, None, window="30 days")
    second = ingest("2.csv", "user,item,time\n3,1,2024-02-02\n", first, append=True)
    assert [own.layout.since / DAY for own in (first, second)] == [19_723, 19_725]
    assert second.rows == 5
    with pytest.raises(DataError, match="window needs dates"):
        ingest("3.csv", "user,item,time\n1,1,1\n1,2,2\n", None, window="30 days")

import shutil
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable, QueryBuilder

from hashrec_spark.cli import main
from hashrec_spark.warehouse.registry import Registry
from hashrec_spark.warehouse.warehouse import Warehouse
from tests.support import planted

QUICK = ("--set", "model.relaxed_iterations=3")


class Site:
    """A folder of input files, with a warehouse, driven through the command."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.location = spark, folder, str(folder / "warehouse")
        rows, trust = planted()
        self.ratings = rows.to_pandas().rename(columns={"value": "rating"})
        self.trust = trust.to_pandas()[["truster", "trustee"]]

    def write(self, name, rows):
        (self.folder / name).parent.mkdir(exist_ok=True)
        pd.DataFrame(rows).to_csv(self.folder / name, index=False)
        return str(self.folder / name)

    def files(self):
        files = self.write("ratings.csv", self.ratings), self.write("trust.csv", self.trust)
        return "--interactions", files[0], "--trust", files[1]

    def inputs(self):
        return *self.files(), *QUICK

    def __call__(self, *arguments):
        main([*map(str, arguments), "--warehouse", self.location])

    def fails(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            self(*arguments)
        assert "\tat " not in stop.value.code
        return stop.value.code

    def table(self, kind, name="hashrec"):
        return Warehouse(self.spark, self.location, name).table(kind)

    def registry(self):
        return Registry(Warehouse(self.spark, self.location, "hashrec"))

    def current(self):
        return in_order(self.table("recommendations").read().toPandas())

    def rows(self, kind):
        """A table as another reader of Delta finds it, without Spark."""
        path = Path(self.location, "hashrec", kind)
        if not DeltaTable.is_deltatable(str(path)):
            return pd.DataFrame()
        reader = QueryBuilder().register("own", DeltaTable(path)).execute("SELECT * FROM own")
        return pd.DataFrame(columns_of(reader), dtype=object)

    def holding(self, user):
        """The tables in which some row names a user."""
        found = set()
        for path in Path(self.location, "hashrec").iterdir():
            rows = self.rows(path.name)
            if "space" in rows:
                rows = rows[rows.space == "user"].rename(columns={"id": "user"})
            columns = rows.filter(regex=r"^(other_)?(user|truster|trustee)(_int)?$")
            if (columns.astype(str) == str(user)).any(axis=None):
                found.add(path.name)
        return found


def columns_of(reader):
    """What deltalake has read. It has view types, which the oldest pyarrow lacks."""
    table = reader.read_all()
    return {name: table[name].to_pylist() for name in table.column_names}


def in_order(lists):
    return lists.sort_values([lists.columns[0], "rank"], ignore_index=True)


@pytest.fixture
def site(spark, tmp_path):
    return Site(spark, tmp_path)


@pytest.fixture(scope="session")
def first_night(spark, tmp_path_factory):
    """One finished run. Tests read it, and copy it before they change anything."""
    site = Site(spark, tmp_path_factory.mktemp("first-night"))
    unhurried = "--set", "train.checkpoint_seconds=3600"  # compiling must not make it a long run
    site("run", *site.inputs(), *unhurried, "--export", site.folder / "recs.csv")
    site.lists = site.current()
    return site


@pytest.fixture
def second_night(first_night, site):
    shutil.copytree(first_night.location, site.location)
    return site

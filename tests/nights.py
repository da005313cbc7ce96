"""Updates without Spark. The model and the lists are the product's; Arrow and pandas stand in for
the warehouse's joins, which pick out the users and lay the new rows over the old."""

from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hashrec_spark.engine.spaces import Relation
from hashrec_spark.families.data import prepare
from hashrec_spark.families.stored import CHANGED, RECENT, SHARED
from hashrec_spark.lists.filters import QUERIES
from hashrec_spark.lists.replacing import replacing
from hashrec_spark.lists.settings import RecommendSettings
from hashrec_spark.model.format import Description, Stored
from hashrec_spark.model.model import Model
from tests.local_engine import LocalEngine


class Nights:
    def __init__(self, model, apart=False, **settings):
        self.apart = apart
        self.settings, self.layout = RecommendSettings(**settings), model.layout
        self.description, self.layers = model.describe(), [model.rows().frame()]
        self.lists = self._ranked(model).frame().to_pandas()
        self.updated = set()

    def update(self, rows, changed, items=None):
        """``rows`` are everyone's, of which only those that the product would read are used."""
        changed, self.rows, self.items = {*map(str, changed)}, rows, items
        self.updated |= changed
        read = self.updated if self.description.figures.get("new_items") else changed
        read = pa.array(sorted(read))
        own = rows.filter(pc.is_in(rows["user"].cast(pa.string()), read))
        users = Relation(pa.table({"user": sorted(changed)}), ("user",))
        extra = {CHANGED: users, QUERIES: users}
        model = Model.update_some(self._packer(own), self._stored(read), extra)
        self.description = Description.model_validate_json(model.describe().model_dump_json())
        self.layers.append(model.rows().frame())
        new = replacing(self._ranked(model), model.data.spaces["user"]).frame().to_pandas()
        kept = self.lists[~self.lists.user.isin(new.user)]
        self.lists = pd.concat([kept, new[new["rank"] > 0]], ignore_index=True)
        return model

    def whole(self):
        """The model as it is stored after the last update, with everyone's rows."""
        return Model.load(self._packer(self.rows), self._stored())

    def _ranked(self, model):
        return model.lists(self.settings).rows(model.data)

    def _packer(self, rows):
        return partial(
            prepare, LocalEngine(apart=self.apart), self.layout, rows, None, items=self.items
        )

    def _stored(self, users=None):
        def select(columns, space):
            layers = {SHARED: self.layers[:1], RECENT: self.layers[-1:]}.get(space, self.layers)
            found, *later = (own.filter(pc.field("space") == space) for own in layers)
            for own in later:
                kept = found.filter(pc.invert(pc.is_in(found["id"], own["id"].combine_chunks())))
                own = own.filter(pc.is_valid(own["codes"]))
                found = pa.concat_tables([part.select([*columns]) for part in (kept, own)])
            if space == "user" and users is not None:
                found = found.filter(pc.is_in(found["id"], users))
            return found.select([*columns])

        return Stored(self.description, select)

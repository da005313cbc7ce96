"""The lists of changed users after an update, against those after training afresh.

python -m benchmarks.update_quality

The data is generated, of Douban's size, and the engine runs in this process. One user in a hundred
changes: half of those are new, and half gain a third of their ratings. A fifth of their ratings is
held out.
"""

import numpy as np

from hashrec_spark.evaluation.generated import DOUBAN
from hashrec_spark.families.dtmf.update import fold_in
from tests.support import fit, lists, planted, start_from


def main():
    rows, trust = planted(DOUBAN)
    user, draw = rows["user"].to_numpy(), np.random.default_rng(0).random((2, len(rows)))
    changed = user % 100 == 0
    tested = changed & (draw[0] < 0.2)
    late = changed & ((user % 200 == 0) | (draw[1] < 1 / 3))
    today, test = rows.filter(~tested), rows.filter(tested).to_pandas().astype(str)
    discounts = 1 / np.log2(np.arange(2, 12))
    ideal = np.cumsum(discounts)[np.minimum(test.user.value_counts(), 10) - 1]

    def ndcg(data, parameters):
        hits = lists(data, parameters, settings).merge(test, on=["user", "item"])
        gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits.user).sum()
        return (gains.reindex(test.user.value_counts().index, fill_value=0) / ideal).mean()

    data, fitted, settings = fit(rows.filter(~tested & ~late), trust)
    data, model = start_from(data, fitted.parameters, today, trust)
    updated = ndcg(data, fold_in(data, settings, model).parameters)
    data, fitted, _ = fit(today, trust)
    afresh = ndcg(data, fitted.parameters)
    print(f"NDCG@10: updated {updated:.4f}, afresh {afresh:.4f}, ratio {updated / afresh:.3f}")


if __name__ == "__main__":
    main()

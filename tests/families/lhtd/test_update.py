import numpy as np
import pytest

from hashrec_spark.families.base import CODES
from hashrec_spark.families.lhtd.trainer import RELAXED
from tests.tensors import GROUPS, Fit, planted, share_in_group


@pytest.mark.parametrize("objective", ["ranking", "paper"])
def test_only_new_and_changed_entities_move(objective):
    rows = planted()
    fit = Fit(rows, objective=objective)
    keys = [(space, name) for space in fit.data.layout.keys for name in (RELAXED, CODES)]
    before = {key: fit.by_id(*key) for key in keys}
    newcomer = [[60, item, 3 + GROUPS * tag] for item in range(6) for tag in range(10)]
    added = np.array([*newcomer, [7, 0, 3]])
    fit.update(np.vstack([rows, added]))

    assert list(fit.figures.values()) == [2, 6, 10]
    for (space, name), old in before.items():
        moved = np.flatnonzero((fit.by_id(space, name)[: len(old)] != old).any(axis=1))
        touched = set(added[:, fit.data.layout.keys.index(space)]) & set(range(len(old)))
        assert set(moved) == touched if name == RELAXED else set(moved) <= touched
    lists = fit.lists(queries=[[60, 999]], rerank=objective == "paper", k=5)
    assert share_in_group({(3,): lists[60, 999]}) == 1

"""Give new items a fair share of the lists.

Held-out rows teach that a new item is an average item of its kind, and an average item is seldom
among anyone's best ten. But an item that is never shown never becomes known.
"""

from __future__ import annotations

import numpy as np

from hashrec_spark.arrays import Csr
from hashrec_spark.core.signals import Signals, Users
from hashrec_spark.kernels.columns import NEW
from hashrec_spark.kernels.features import ITEM, Network, logits

_K, _DEPTH = 10, 200
_LEAST, _MOST, _LARGEST_LIFT = 0.03, 0.15, 3.0


def lift_of_new(signals: Signals, network: Network, users: Users, seen: Csr) -> float:
    """What to add to the log odds of new items, judged by the best ten of a sample of users.

    They get at least half of their share of the catalogue, or 3% if that is less, and at most 15%.
    """
    catalogue, gaps = signals.catalogue(signals.by_popularity), [np.empty(0)]
    for pooled in signals.pooled(catalogue, users, seen, _DEPTH):
        scores, new = logits(pooled.features, pooled.items, network), signals.new[pooled.items]
        known, fresh = (-np.sort(np.where(own, -scores, np.inf))[:, :_K] for own in (~new, new))
        # The best new item must pass the tenth known one, the second best the ninth, and so on.
        possible = np.isfinite(fresh)
        gaps.append(known[:, ::-1][possible] - fresh[possible])
    needed, places = np.sort(np.concatenate(gaps)), _K * len(users)
    if not len(needed):
        return 0.0
    share = min(float(signals.new.sum() / signals.listed.sum()) / 2, _LEAST)
    # A network that never met a new item, as before a first item table, has no view to respect.
    largest = _LARGEST_LIFT if ITEM + NEW in network.used else np.inf
    least = min(max(needed[min(int(share * places), len(needed) - 1)], 0), largest)
    most = needed[int(_MOST * places)] if _MOST * places < len(needed) else np.inf
    return float(min(least, max(most, -_LARGEST_LIFT)))

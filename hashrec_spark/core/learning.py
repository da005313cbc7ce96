"""Learn how to weigh the signals, from the candidates of users whose latest rows were held out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hashrec_spark.arrays import Array
from hashrec_spark.kernels import columns as c
from hashrec_spark.kernels import features as f
from hashrec_spark.kernels import signals as s
from hashrec_spark.kernels import timeline as t
from hashrec_spark.kernels.features import FEATURES, HIDDEN, Network

_LIKELIEST, _OTHERS, _CHOSEN = 24, 24, 10  # of a user's candidates
_BATCH, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 64, 10, 100, 450
_RATE, _PENALTY, _FIRST_WEIGHTS = 0.01, 15.0, 0.5
_FIXED = {
    f.LOGS + f.TASTES: 0.6,
    f.LOGS + s.NEIGHBOURS + t.FLAT: 0.25,
    f.LOGS + s.NEIGHBOURS + t.SLOW: 0.1,
    f.LOGS + s.NEXT + t.SLOW: 0.15,
    f.LOGS + s.NEXT + t.FAST: 0.2,
    f.LOGS + s.SEGMENT: 0.05,
    f.LOGS + s.TRUST: 0.03,
    f.LOGS + f.ALIKE + t.SLOW: 0.15,
    f.ALIKE + t.DISLIKED: -1,
    f.ITEM + c.POPULARITY: 0.05,
    f.ITEM + c.TREND: 0.2,
    f.ITEM + c.NEW: 1,
    f.OWN + c.TIMES_CHOSEN: 1.5,
    **{f.OWN + column: 1 for column in c.EVIDENCE_RECENCIES},
    f.OWN + c.OWN_DISLIKE: -3,
}


class Examples(NamedTuple):
    """Some candidates of each of n users."""

    features: Array
    """float16 (n, c, FEATURES)."""
    offsets: Array
    """(n, c): the logarithm of how many candidates each stands for. Minus infinity pads."""
    gains: Array
    """(n, c): above 0 for an item that the user went on to choose."""


def fixed_network() -> Network:
    """Sound weights for any data, which is also where learning starts."""
    linear = np.zeros(FEATURES, np.float32)
    linear[list(_FIXED)] = list(_FIXED.values())
    nothing = np.zeros(HIDDEN, np.float32)
    hidden = np.zeros((0, HIDDEN), np.float32)
    return Network(np.empty(0, np.int64), linear, hidden, nothing, nothing)


def thinned(values: Array, items: Array, gains: Array, draws: Array) -> Examples:
    """Keep the likeliest candidates, some of those chosen, and a weighted sample of the rest.

    ``draws`` (n, c) are uniform on [0, 1).
    """
    scores = f.logits(values, items, fixed_network())
    top, size = _LIKELIEST, _LIKELIEST + _OTHERS
    bar = -np.partition(-scores, min(top, scores.shape[1] - 1), axis=1)[
        :, min(top, scores.shape[1] - 1)
    ]
    chosen, likely = gains > 0, scores > bar[:, None]
    rank = np.argsort(np.argsort(np.where(chosen, draws, 2), axis=1), axis=1)
    stratum = np.where(chosen, np.where(rank < _CHOSEN, 0, 3), np.where(likely, 1, 2))
    stratum[items < 0] = 3
    places = np.argsort(stratum + draws, axis=1)[:, :size]
    kept = np.take_along_axis(stratum, places, 1)
    stands_for = (stratum == 2).sum(axis=1) / np.maximum((kept == 2).sum(axis=1), 1)
    offsets = np.where(kept == 2, np.log(np.maximum(stands_for, 1))[:, None], 0)
    offsets[kept == 3] = -np.inf
    values = values[np.arange(len(items))[:, None], places]
    values[kept == 3] = 0
    gains = np.take_along_axis(gains, places, 1) * (kept == 0)
    served = gains.any(axis=1)
    values = np.clip(values[served], -6e4, 6e4).astype(np.float16)
    return Examples(values, offsets[served].astype(np.float32), gains[served].astype(np.float32))


def learned_network(examples: Examples, seed: int) -> Network:
    """Minimise the cross-entropy of a softmax over each user's candidates, with Adam.

    A penalty holds the weights to the fixed ones, and matters less the more users there are.
    """
    fixed, random, users = fixed_network(), np.random.default_rng(seed), len(examples.gains)
    sample = examples.features[::4][np.isfinite(examples.offsets[::4])].astype(np.float32)
    used = np.flatnonzero((np.ptp(sample, axis=0) > 1e-3) & (np.arange(FEATURES) >= s.SUMS))
    mean, spread = sample[:, used].mean(axis=0), sample[:, used].std(axis=0)
    spread = np.maximum(spread, np.ptp(sample[:, used], axis=0) / 20)
    x = np.ones((*examples.gains.shape, len(used) + 1), np.float32)
    for some in (slice(at, at + _BATCH) for at in range(0, users, _BATCH)):  # these stay in cache
        x[some, :, :-1] = (examples.features[some].take(used, 2) - mean) / spread
    targets = examples.gains / examples.gains.sum(axis=1, keepdims=True)
    targets *= np.sqrt((examples.gains > 0).sum(axis=1, keepdims=True), dtype=np.float32)
    targets /= targets.sum(axis=1).mean()

    # Row 0 to the last but one are the features; the last two are the bias and the output weights.
    # The last column is the linear part.
    start = np.zeros((len(used) + 2, HIDDEN + 1), np.float32)
    start[:-2, -1] = fixed.linear[used] * spread
    weights = start.copy()
    weights[:-2, :-1] = random.normal(0, _FIRST_WEIGHTS / np.sqrt(len(used)), (len(used), HIDDEN))
    penalty = np.float32(_PENALTY / users)
    first, second = np.zeros((2, *weights.shape), np.float32)
    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, _EPOCHS * users // _BATCH))
    order = np.concatenate([random.permutation(users) for _ in range(steps * _BATCH // users + 1)])
    for step, rows in enumerate(order[: steps * _BATCH].reshape(steps, -1), 1):
        gradient = _gradient(weights, x[rows], examples.offsets[rows], targets[rows])
        gradient += penalty * (weights - start)
        first += 0.1 * (gradient - first)
        second += 0.01 * (gradient**2 - second)
        rate = _RATE * min(1, 2 * (1 - step / (steps + 1))) / (1 - 0.9**step)
        weights -= rate * first / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
    linear = fixed.linear.copy()
    linear[used] = weights[:-2, -1] / spread
    hidden = np.ascontiguousarray(weights[:-2, :-1] / spread[:, None])
    bias, out = weights[-2, :-1] - mean @ hidden, weights[-1, :-1].copy()
    return Network(used, linear, hidden, bias, out)


def _gradient(weights: Array, x: Array, offsets: Array, targets: Array) -> Array:
    flat, out = x.reshape(-1, x.shape[2]), weights[-1].copy()
    out[-1] = 1
    layer = flat @ weights[:-1]
    active = layer > 0
    active[:, -1] = True
    layer *= active
    scores = (layer @ out).reshape(offsets.shape) + offsets
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors = odds * (targets.sum(axis=1) / odds.sum(axis=1))[:, None] - targets
    errors = errors.reshape(-1) / np.float32(len(x))
    gradient = np.vstack(((flat.T @ (active * errors[:, None])) * out, errors @ layer))
    gradient[-1, -1] = 0
    return gradient

import numpy as np
import pytest

from hashrec_spark.kernels import tensor_paper
from hashrec_spark.kernels.adagrad import SUMS
from hashrec_spark.kernels.tensor_paper import Observations, Weights

BITS, EACH, TARGETS, ROWS = 4, 2, 3, 12


def problem(sources, mu):
    random = np.random.default_rng(sources)
    width = BITS + (BITS**2 if mu else 0) + SUMS
    tables = [
        random.normal(size=shape) for shape in ((sources * EACH, width), (TARGETS, BITS + SUMS))
    ]
    for table in tables:
        table[:, -SUMS:] = 0
    own = np.stack([random.permutation(ROWS) % EACH + k * EACH for k in range(sources)], axis=1)
    targets = np.column_stack([np.arange(ROWS) % TARGETS, random.integers(-1, TARGETS, (ROWS, 2))])
    shares = [np.float32(1 / np.bincount(column.ravel())) for column in (own, targets[:, 0])]
    rows = Observations(np.int32(own), np.int32(targets), np.float32(random.random(ROWS)), *shares)
    return [np.float32(table) for table in tables], rows, Weights(mu, 0.03, 0.02, 0.01)


def codes_by_kind(sources, targets):
    return [*np.split(sources[:, :BITS], len(sources) // EACH), targets[:, :BITS]]


def relaxed_loss(sources, targets, rows, weights):
    """Equations 3 to 8, without the sign of equation 2."""

    def similarity(a, b):
        return 1 / 2 + a @ b / (2 * BITS)

    loss = weights.ridge * np.sum(sources[:, BITS:-SUMS] ** 2)
    for codes in codes_by_kind(sources, targets):
        loss += weights.theta1 * np.sum((codes * codes - 1) ** 2)
        loss += weights.theta2 * np.sum(codes.sum(axis=0) ** 2)
    for query, own, value in zip(rows.sources, rows.targets, rows.values, strict=True):
        for target, wanted in zip(own, [value, 0, 0], strict=True):
            if target < 0:
                continue
            predicted = 0
            for k in query:
                predicted += similarity(sources[k, :BITS], targets[target, :BITS])
                if weights.mu:
                    operator = sum(sources[j, BITS:-SUMS] for j in query if j != k)
                    auxiliary = operator.reshape(BITS, BITS) @ sources[k, :BITS]
                    predicted += weights.mu * similarity(auxiliary, targets[target, :BITS])
            loss += (wanted - predicted / (len(query) * (1 + weights.mu))) ** 2
    return loss


def sums_of(tables):
    return np.array([codes.sum(axis=0, dtype=np.float64) for codes in codes_by_kind(*tables)])


@pytest.mark.parametrize("sources", [2, 3])
@pytest.mark.parametrize("mu", [0.0, 0.5])
def test_every_gradient_matches_finite_differences(sources, mu, finite_differences):
    tables, rows, weights = problem(sources, mu)
    found, sums = [np.zeros(table.shape) for table in tables], sums_of(tables)
    loss = weights.theta2 * np.sum(sums**2)
    for i in range(ROWS):
        shapes = (sources, BITS), (sources, BITS**2 if mu else 0), (3, BITS)
        by_code, by_operator, by_target = (np.zeros(shape, np.float32) for shape in shapes)
        loss += tensor_paper.gradients(
            *tables, rows, i, sums, weights, by_code, by_operator, by_target
        )
        found[0][rows.sources[i], :-SUMS] += np.hstack([by_code, by_operator])
        np.add.at(found[1][:, :BITS], rows.targets[i], by_target)

    expected, slopes = finite_differences(lambda *t: relaxed_loss(*t, rows, weights), tables)
    assert loss == pytest.approx(expected, rel=1e-5)
    for ours, theirs in zip(found, slopes, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-4)


def test_passes_lower_the_loss_and_keep_the_sums_current():
    tables, rows, weights = problem(2, 0.5)
    sums, before = sums_of(tables), relaxed_loss(*tables, rows, weights)
    for _ in range(30):
        tensor_paper.run(*tables, rows, sums, weights, 0.3, 1)
    assert relaxed_loss(*tables, rows, weights) < before / 2
    np.testing.assert_allclose(sums, sums_of(tables), atol=1e-4)

import numpy as np
import pytest

from hashrec_spark.kernels import tensor_ranking
from hashrec_spark.kernels.adagrad import SUMS
from hashrec_spark.kernels.tensor_ranking import Batches, Tables

BITS, EACH, TARGETS, ROWS, SHARPNESS, MU = 4, 2, 5, 6, 1.5, 0.5


def problem(sources, atoms):
    random = np.random.default_rng(sources)
    shapes = (sources * EACH, BITS + atoms), (TARGETS, BITS), (2 * sources * atoms, BITS)
    tables = [np.pad(np.float32(random.normal(size=s)), ((0, 0), (0, SUMS))) for s in shapes]
    own = random.integers(EACH, size=(ROWS, sources)) + EACH * np.arange(sources)
    return Tables(*tables), Batches(
        np.int32(np.column_stack([own, random.integers(TARGETS, size=ROWS)])),
        np.float32(random.random(ROWS) + 0.5),
        np.int32([[0, 1, 1, 4]]),
        np.float32(random.normal(size=TARGETS)),
        np.float32(random.random((ROWS + 2, BITS)) > 0.2) / 2,
    )


def softmax_loss(sources, targets, dictionary, batches):
    def soft(x):
        return SHARPNESS * x / np.sqrt(1 + (SHARPNESS * x) ** 2)

    atoms = sources.shape[1] - BITS - SUMS
    pairs = dictionary[:, :BITS].reshape(len(sources) // EACH, 2, atoms, BITS) / np.sqrt(BITS)
    loss = 0
    for i, (*own, target) in enumerate(batches.rows):
        query = np.zeros(BITS)
        for (v, u), k in zip(pairs, own, strict=True):
            operator = np.zeros((BITS, BITS))
            for j in set(own) - {k}:
                for atom in range(atoms):
                    operator += sources[j, BITS + atom] * np.outer(u[atom], v[atom])
            query += soft(sources[k, :BITS]) + MU * soft(operator @ soft(sources[k, :BITS]))
        logits = soft(targets[:, :BITS]) @ (query * batches.gains[i])
        others = [logits[t] - batches.log_expected[t] for t in batches.negatives[0] if t != target]
        loss += batches.weights[i] * (
            np.log(np.exp([logits[target], *others]).sum()) - logits[target]
        )
    return loss


@pytest.mark.parametrize("sources", [2, 3])
@pytest.mark.parametrize("atoms", [0, 3])
def test_every_gradient_matches_finite_differences(sources, atoms, finite_differences):
    tables, batches = problem(sources, atoms)
    loss, own, by_code, by_coefficient, targets, by_target, by_atom = tensor_ranking.gradients(
        tables, batches, 0, SHARPNESS, MU
    )
    found = [np.zeros_like(table) for table in tables]
    np.add.at(found[0][:, :-SUMS], own, np.hstack([by_code, by_coefficient]))
    np.add.at(found[1][:, :-SUMS], targets, by_target)
    found[2][:, :-SUMS] = by_atom

    expected, slopes = finite_differences(lambda *t: softmax_loss(*t, batches), tables)
    assert loss == pytest.approx(expected, rel=1e-5)
    for ours, theirs in zip(found, slopes, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-4)


def test_a_pass_takes_an_adagrad_step_for_each_gradient_of_each_batch():
    tables, batches = problem(2, 3)
    batches = batches._replace(gains=batches.gains[:4], negatives=np.int32([[0, 1], [2, 4]]))
    twin = Tables(*(table.copy() for table in tables))

    def step(table, rows, columns, sum_at, gradients):
        for row, gradient in zip(rows, gradients, strict=True):
            table[row, sum_at] += np.mean(gradient**2)
            table[row, columns] -= 0.1 * gradient / np.sqrt(table[row, sum_at] + 1e-30)

    for number in range(2):
        _, own, by_code, by_coefficient, targets, by_target, by_atom = tensor_ranking.gradients(
            twin, batches, number, SHARPNESS, MU
        )
        step(twin.sources, own, slice(BITS), -2, by_code)
        step(twin.sources, own, slice(BITS, -SUMS), -1, by_coefficient)
        step(twin.targets, targets, slice(BITS), -2, by_target)
        step(twin.dictionary, range(len(by_atom)), slice(BITS), -2, by_atom)
    tensor_ranking.run(tables, batches, SHARPNESS, MU, 0.1)
    for ours, theirs in zip(tables, twin, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

"""Each solver against a slow twin, written from the paper's equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hashrec_spark.arrays import from_half, to_half
from hashrec_spark.kernels.bits import noise, pack, unpack
from hashrec_spark.kernels.dcd import descend
from hashrec_spark.kernels.embedding import fit_embedding
from hashrec_spark.kernels.least_squares import solve
from hashrec_spark.kernels.projection import Moments, project
from hashrec_spark.kernels.terms import term
from tests.support import csr

seeds = st.integers(0, 10**6)


def equation_3(b, ratings, d, trust, w, lam, pushed, gram, sweeps):
    """One user's code, bit by bit. Zero stands for an entry that was not observed."""
    b = b.copy()
    for _ in range(sweeps):
        for k in range(len(b)):
            rest = np.arange(len(b)) != k
            update = pushed[k] - gram[k, rest] @ b[rest]
            for weight, observed, other in ((1, ratings, d), (lam, trust, w)):
                for j in np.flatnonzero(observed):
                    update += weight * (observed[j] - other[j, rest] @ b[rest]) * other[j, k]
            b[k] = np.sign(update) or b[k]
    return b


@given(seeds, st.sampled_from([8, 33, 70, 256]), st.integers(1, 3), st.booleans())
def test_dcd_follows_equation_3(seed, bits, sweeps, all_pairs):
    random = np.random.default_rng(seed)
    b, d, w = (random.choice([-1.0, 1.0], (n, bits)) for n in (4, 40, 9))
    # Whole numbers and halves, so that ties are exact and do occur.
    ratings = random.integers(-bits, bits, (4, 40)) * (
        random.random((4, 40)) < [[0], [0.1], [0.5], [1]]
    )
    trust = bits * (random.random((4, 9)) < 0.3)
    # Some bits are held so firmly that only the moves of other bits bring them within reach.
    pushed = random.integers(-2, 3, (4, bits)) * 2 ** random.integers(0, 12, (4, bits))
    gram = d.T @ d * all_pairs
    terms = [term(csr(ratings), pack(d), np.eye(2)), term(csr(trust), pack(w), np.eye(2) / 2)]

    codes = pack(b)
    loss, changed = descend(terms, gram, pushed, codes, sweeps)

    new = np.array(
        [
            equation_3(b[i], ratings[i], d, trust[i], w, 0.5, pushed[i], gram, sweeps)
            for i in range(4)
        ]
    )
    np.testing.assert_array_equal(unpack(codes, bits), new)
    assert changed == (new != b).sum()
    errors = sum(
        weight * ((observed - new @ other.T) ** 2 - observed**2)[observed != 0].sum()
        for weight, observed, other in ((1, ratings, d), (0.5, trust, w))
    )
    assert loss == pytest.approx(errors + np.vdot(new @ gram - 2 * pushed, new), rel=1e-5)


def test_a_bit_turns_once_another_has_left_a_residual():
    """The entry fits until the first bit is pushed over. The second then makes up for that."""
    terms = [term(csr(np.array([[1.0]])), pack(np.ones((1, 2))), [[1, 0], [0, 0]])]
    codes = pack(np.array([[1.0, -1.0]]))
    descend(terms, np.zeros((2, 2)), np.array([[-50, -0.5]]), codes, 1)
    np.testing.assert_array_equal(unpack(codes, 2), [[-1, 1]])


@given(seeds, st.sampled_from([1, 1.5]), st.sampled_from([7, 8, 20]), st.sampled_from([30, 300]))
def test_conjugate_gradients_reach_the_normal_equations(seed, overshoot, f, n):
    random = np.random.default_rng(seed)
    other = from_half(to_half(random.standard_normal((n, f))))
    values = random.integers(1, 6, (5, n)) * (random.random((5, n)) < 0.3)
    gram, pushed, ridges = other.T @ other, random.standard_normal((5, f)), random.random(5) + 1
    before = random.standard_normal((5, f)).astype(np.float32)
    factors = before.copy()

    entries = csr(values)
    entries = entries._replace(values=entries.values.astype([np.float32, np.float64][seed % 2]))
    terms = [term(entries, to_half(other), [[0, 2], [1, 2]])]
    loss = solve(terms, gram, pushed, ridges, factors, 60, overshoot)
    solve(terms, gram, pushed, ridges, once := before.copy(), 1, overshoot)

    expected = 0
    for row, x in enumerate(factors):
        confidence, liked = 1 + 2 * values[row], values[row] > 0
        matrix = other.T * confidence @ other + ridges[row] * np.eye(f)
        wanted = other.T @ (confidence * liked) + pushed[row]
        move = np.linalg.solve(matrix, wanted) - before[row]
        np.testing.assert_allclose(x, before[row] + overshoot * move, atol=1e-3)
        expected += x @ matrix @ x - 2 * wanted @ x
        # A lone step is steepest descent, and the last step is worked out in a shorter way.
        down = wanted - matrix @ before[row]
        length = overshoot * (down @ down) / (down @ matrix @ down)
        np.testing.assert_allclose(once[row], before[row] + length * down, atol=1e-3)
    assert loss == pytest.approx(expected, abs=0.05)


@given(
    seeds, st.sampled_from(["full", "constant", "equal", "all ones"]), st.sampled_from([17, 200])
)
def test_x_is_the_nearest_matrix_that_meets_its_constraints(seed, kind, rows):
    b = np.random.default_rng(seed).choice([-1.0, 1.0], (rows, 16))
    if kind == "constant":
        b[:, 3] = 1
    b[:, 5] = -b[:, 6] if kind == "equal" else b[:, 5]
    b = np.ones_like(b) if kind == "all ones" else b
    features = np.hstack((b, noise(np.arange(rows, dtype=np.uint64), seed, 16)))

    projection = project(Moments.of(features[:9]) + Moments.of(features[9:]))

    x = projection(features)
    np.testing.assert_allclose(x.sum(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(x.T @ x, rows * np.eye(16), atol=1e-4)
    greatest = np.sqrt(rows) * np.linalg.svd(b - b.mean(axis=0), compute_uv=False).sum()
    assert np.vdot(b, x) == pytest.approx(greatest, abs=1e-4)


def test_too_few_rows_for_the_constraints_drop_the_term():
    features = np.random.default_rng(0).standard_normal((16, 32))
    assert not project(Moments.of(features))(features).any()


def test_codes_rank_the_longer_of_two_parallel_items_first():
    factors = np.random.default_rng(0).standard_normal((300, 16)).astype(np.float32)
    embedding = fit_embedding(factors, factors, 64, seed=0)
    user = np.sign(embedding(factors[:1], is_query=True))
    items = np.sign(embedding(factors[0] * np.float32([[1], [0.3], [-1]]), is_query=False))
    long, short, opposite = (items != user).sum(axis=1)
    assert long < short < opposite

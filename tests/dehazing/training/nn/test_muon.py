import numpy as np
import pytest
import tensorflow as tf

from dehazing.training.nn.muon import orthogonalize_matrix


@pytest.mark.parametrize("rank", [1, 5, 48])
def test_orthogonalization_matches_five_newton_schulz_steps_at_any_rank(rank):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(48, rank)) @ rng.normal(size=(rank, 400))
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    actual = orthogonalize_matrix(tf.constant(matrix, tf.float32))
    np.testing.assert_allclose(actual, left * values @ right, atol=1e-3)


@pytest.mark.parametrize("shape", [(90, 20), (20, 90)])
def test_orthogonalization_approximates_polar_factor(shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    projected = left.T @ orthogonalize_matrix(tf.constant(matrix)).numpy() @ right.T
    np.testing.assert_allclose(projected, np.diag(np.diag(projected)), atol=1e-3)
    np.testing.assert_allclose(np.diag(projected), 1, atol=0.35)

import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.homogeneous import synthesize_homogeneous_haze
from tests.dehazing.training.synthesis.helpers import (
    make_rng,
)


def test_homogeneous_haze_matches_equations_1_and_2():
    rng = np.random.default_rng(0)
    clear = rng.random((500, 3, 4, 3), np.float32)
    depth = rng.random((500, 3, 4, 1), np.float32)
    # The top left pixel is black at a depth of 1, so it gives each image's β and airlight.
    depth[:, 0, 0] = 1
    clear[:, 0, 0] = 0
    batch = synthesize_homogeneous_haze(
        make_rng(500), (0.7, 1.0), (0.6, 1.6), tf.constant(clear), tf.constant(depth)
    )
    beta = batch.density[:, :1, :1].numpy()
    airlight = batch.hazy[:, :1, :1, :1].numpy() / (1 - np.exp(-beta))
    transmission = np.exp(-beta * depth)
    np.testing.assert_allclose(batch.density, beta * depth, atol=1e-6)
    np.testing.assert_allclose(
        batch.hazy, clear * transmission + airlight * (1 - transmission), atol=1e-6
    )
    np.testing.assert_allclose([airlight.min(), airlight.max()], [0.7, 1.0], atol=0.01)
    np.testing.assert_allclose([beta.min(), beta.max()], [0.6, 1.6], atol=0.02)
    assert abs(np.corrcoef(airlight.ravel(), beta.ravel())[0, 1]) < 0.15

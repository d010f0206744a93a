import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.distance import perturb_distance, sample_photo_distance
from tests.dehazing.training.synthesis.helpers import (
    make_rng,
)

ZEROS = tf.zeros((64, 32, 32, 1))
HORIZONTAL_RAMP = ZEROS + make_coordinates(ZEROS)[1]


def test_distance_decreases_with_inverse_depth():
    distance = sample_photo_distance(HORIZONTAL_RAMP, ZEROS, make_rng(64)).numpy()
    assert distance[:, :, 0].mean() > 0.7
    assert distance[:, :, -1].mean() < 0.15


def test_distance_without_inverse_depth_increases_upwards():
    distance = sample_photo_distance(ZEROS, ZEROS, make_rng(64)).numpy()
    assert distance[:, 0].mean() > 0.8
    assert distance[:, -1].mean() < 0.2


def test_sky_has_distance_one():
    distance = sample_photo_distance(HORIZONTAL_RAMP, tf.ones_like(ZEROS), make_rng(64))
    np.testing.assert_allclose(distance, 1, atol=1e-6)


def test_perturbation_keeps_depth_order_and_blurs_depth_edge():
    distance = np.zeros((64, 64, 64, 1), np.float32)
    distance[:, :, 32:] = 1
    perturbed = perturb_distance(tf.constant(distance), make_rng(64))
    column_means = perturbed.numpy().mean(axis=(0, 1, 3))
    assert column_means[-1] - column_means[0] > 0.5
    assert np.diff(column_means).max() < 0.25

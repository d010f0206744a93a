import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.ridges import add_ridges
from tests.dehazing.training.synthesis.helpers import (
    BATCH_SIZE,
    SELECT_ALL,
    SELECT_EVEN,
    assert_odd_images_are_unchanged,
    make_rng,
    make_top_mask,
)

IMAGE_SIZE = 64  # In pixels.


def test_ridges_replace_lower_sky_and_lie_behind_existing_ground():
    sky = make_top_mask(32, IMAGE_SIZE)
    clear = tf.tile(0.3 + 0.6 * sky, [1, 1, 1, 3])
    distance = 0.8 + 0.2 * sky
    scene = add_ridges(clear, sky, distance, clear, SELECT_EVEN, make_rng())
    assert_odd_images_are_unchanged(scene[:3], (clear, sky, distance))
    new_clear, new_sky, new_distance, mask = (array[::2].numpy() for array in scene)
    is_ridge = mask[..., 0] == 1
    assert is_ridge[:, 30].mean() > 0.9
    assert is_ridge[:, 0].mean() < 0.1
    assert not is_ridge[:, 34:].any()
    assert new_sky[is_ridge].max() == 0
    assert new_clear[is_ridge].mean() < 0.35
    assert np.all(new_distance[:, 30].min(axis=1) > new_distance[:, 40].max(axis=1))


def test_photo_without_sky_gets_no_ridges():
    clear = tf.fill((BATCH_SIZE, IMAGE_SIZE, IMAGE_SIZE, 3), 0.3)
    no_sky = tf.zeros((BATCH_SIZE, IMAGE_SIZE, IMAGE_SIZE, 1))
    scene = add_ridges(clear, no_sky, no_sky + 0.5, clear, SELECT_ALL, make_rng())
    np.testing.assert_array_equal(scene.clear, clear)
    np.testing.assert_array_equal(scene.distance, no_sky + 0.5)

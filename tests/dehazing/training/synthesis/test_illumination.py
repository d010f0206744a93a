import numpy as np
import pytest
import tensorflow as tf

from dehazing.training.synthesis import illumination
from tests.dehazing.training.synthesis.helpers import (
    BATCH_SIZE,
    SELECT_EVEN,
    assert_odd_images_are_unchanged,
    make_rng,
)

IMAGE_SIZE = 64  # In pixels.


@pytest.fixture
def daylight():
    ones = tf.ones((BATCH_SIZE, 1, 1, 1))
    return illumination.Illumination(
        airlight=tf.fill((BATCH_SIZE, IMAGE_SIZE, IMAGE_SIZE, 3), 0.8),
        scene_gain=tf.ones((BATCH_SIZE, 1, 1, 3)),
        level=0.8 * ones,
        min_brightness=0.3 * ones,
    )


def test_dust_tints_the_airlight_orange_and_the_scene_less(daylight):
    light = illumination.add_dust(daylight, SELECT_EVEN, make_rng())
    red, green, blue = light.airlight[::2, 0, 0].numpy().T
    scene_red, _, scene_blue = light.scene_gain[::2, 0, 0].numpy().T
    assert np.all(red > green)
    assert np.all(green > blue)
    assert np.all(scene_blue < scene_red)
    assert np.all(scene_blue / scene_red > blue / red)
    assert_odd_images_are_unchanged(light, daylight)


def test_backlight_is_brightest_in_the_upper_half_and_brightens_the_target(daylight):
    light = illumination.add_backlight(daylight, SELECT_EVEN, make_rng())
    red = light.airlight[::2, ..., 0].numpy()
    assert red.max(axis=2).argmax(axis=1).max() < IMAGE_SIZE // 2
    assert np.ptp(red, axis=(1, 2)).mean() > 0.15
    np.testing.assert_allclose(light.min_brightness[::2], illumination.DIM_MIN_BRIGHTNESS)
    assert_odd_images_are_unchanged(light, daylight)


def test_night_glow_surrounds_the_lamp(daylight):
    clear = np.zeros((BATCH_SIZE, IMAGE_SIZE, IMAGE_SIZE, 3), np.float32)
    clear[:, 4:8, 4:8] = 1
    light = illumination.add_night_glow(daylight, tf.constant(clear), SELECT_EVEN, make_rng())
    airlight = light.airlight[::2].numpy().max(axis=3)
    assert airlight[:, 10, 10].mean() > airlight[:, -1, -1].mean() + 0.15
    assert airlight[:, -1, -1].mean() < 0.5
    assert_odd_images_are_unchanged(light, daylight)

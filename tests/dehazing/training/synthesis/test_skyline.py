import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.skyline import add_skyline
from tests.dehazing.training.synthesis.helpers import (
    MAP_SHAPE,
    SELECT_ALL,
    make_rng,
    make_top_mask,
)


def test_skyline_adds_bright_sky_above_photo_without_sky(clear):
    dark = clear / 9
    photo, sky = add_skyline(dark, tf.zeros(MAP_SHAPE), SELECT_ALL, SELECT_ALL, make_rng())
    photo = photo.numpy()
    sky = sky.numpy()[..., 0]
    assert (np.diff(sky, axis=1) <= 0).all()
    assert 0.1 < sky.mean() < 0.4
    np.testing.assert_allclose(photo[sky == 0], dark[sky == 0], atol=1e-6)
    assert photo[sky == 1][:, 2].min() > 0.55


def test_skyline_skips_photo_with_sky(clear):
    photo, _ = add_skyline(clear, make_top_mask(8), SELECT_ALL, SELECT_ALL, make_rng())
    np.testing.assert_allclose(photo, clear, atol=1e-6)

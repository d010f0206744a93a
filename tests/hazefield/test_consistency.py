"""The altered copies of the consistency losses."""

import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.rng import StatelessRng
from hazefield.consistency import CROP_FRACTION_RANGE, RandomCrop


def test_random_crop_enlarges_one_window_inside_each_image():
    image_count = 16
    y, x = np.mgrid[:32, :32].astype(np.float32)
    images = tf.constant(np.tile(np.dstack([y, x]), (image_count, 1, 1, 1)))
    crop = RandomCrop(images, StatelessRng(tf.constant([0, 0], tf.int64)))
    cropped = crop(images).numpy()
    np.testing.assert_allclose(crop(2 * images), 2 * cropped)
    min_fraction, max_fraction = CROP_FRACTION_RANGE
    for strides in (np.diff(cropped[..., 0], axis=1), np.diff(cropped[..., 1], axis=2)):
        assert np.ptp(strides, axis=(1, 2)).max() < 1e-4
        assert strides.min() > min_fraction
        assert strides.max() < max_fraction
    assert len(np.unique(cropped[:, 0, 0, 0])) == image_count

import numpy as np
import pytest
import tensorflow as tf

from dehazing.training.synthesis.augmentation import (
    MAX_FADED_BLACK,
    fade_blacks,
    reduce_vividness,
    remove_existing_haze,
)
from tests.dehazing.training.synthesis.helpers import (
    BATCH_SIZE,
    SELECT_ALL,
    SELECT_EVEN,
    assert_odd_images_are_unchanged,
    make_rng,
    make_top_mask,
)


def test_reduce_vividness_brightens_dark_photo_and_keeps_black(clear):
    dark = clear**3 * (1 - make_top_mask(4))
    result = reduce_vividness(dark, SELECT_ALL, make_rng()).numpy()
    assert result[:, 4:12].mean() > 1.5 * dark[:, 4:12].numpy().mean()
    assert result[:, :4].max() < 0.035


def test_existing_haze_is_removed_only_inside_mask(clear):
    ground_truth = clear.numpy()
    ground_truth[:, :, ::4] = 0  # Black columns satisfy the dark channel prior.
    hazy = tf.constant(0.6 * ground_truth + 0.4 * 0.85)
    result = remove_existing_haze(hazy, make_top_mask(16))
    relative_errors = np.abs(result - ground_truth) / np.abs(hazy - ground_truth).mean()
    assert relative_errors[:, :16].mean() < 0.25
    np.testing.assert_allclose(result[:, 16:], hazy[:, 16:], atol=1e-6)


def test_fading_raises_black_and_keeps_white():
    black_and_white = tf.zeros((BATCH_SIZE, 1, 2, 3)) + np.float32([[0], [1]])
    faded = fade_blacks(black_and_white, SELECT_EVEN, make_rng()).numpy()
    assert faded[::2, 0, 0].mean() == pytest.approx(MAX_FADED_BLACK / 3, abs=0.015)
    np.testing.assert_array_equal(faded[:, 0, 1], 1)
    assert_odd_images_are_unchanged([faded], [black_and_white])

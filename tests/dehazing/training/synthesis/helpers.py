"""Inputs that the synthesis tests share."""

import dataclasses

import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.config import SynthesisConfig
from dehazing.training.synthesis.rng import StatelessRng

BATCH_SIZE = 32
SIZE = 32  # The side of the images, in pixels.
MAP_SHAPE = (BATCH_SIZE, SIZE, SIZE, 1)
EFFECT_NAMES = [field.name for field in dataclasses.fields(SynthesisConfig)]
NO_EFFECTS = SynthesisConfig(**dict.fromkeys(EFFECT_NAMES, 0.0))
SELECT_ALL = tf.ones((BATCH_SIZE, 1, 1, 1))
SELECT_EVEN = tf.reshape(tf.tile([1.0, 0.0], [BATCH_SIZE // 2]), (BATCH_SIZE, 1, 1, 1))


def make_rng(batch_size=BATCH_SIZE, step=0, seed=0):
    return StatelessRng(tf.constant([seed, step], tf.int64), batch_size)


def make_top_mask(row_count, size=SIZE):
    """Return a `BATCH_SIZE`×`size`×`size`×1 mask that is 1 in the first `row_count` rows."""
    mask = np.zeros((BATCH_SIZE, size, size, 1), np.float32)
    mask[:, :row_count] = 1
    return tf.constant(mask)


def assert_odd_images_are_unchanged(actual_tensors, original_tensors):
    for actual, original in zip(actual_tensors, original_tensors, strict=True):
        np.testing.assert_allclose(actual[1::2], original[1::2], atol=1e-6)

"""Haze features: statistics of small blocks of the thumbnail, which are the U-Nets' inputs."""

import tensorflow as tf
from keras import layers, ops

from dehazing.training.nn.tensors import Tensors
from hazefield.field import CELL_SIZE, apply_coefficients, from_planes, to_planes

BLOCK_SIZE = 4  # In pixels.
MAX_OVERSHOOT = 0.5  # In pixel values below 0.
OVERSHOOT_SCALE = 8

# The scales and biases bring each feature to roughly zero mean and unit variance. The epsilons keep
# the logarithms finite.
VALUE_SCALE = 4
VALUE_BIAS = 2
CONTRAST_EPSILON = 0.01
CONTRAST_BIAS = 2.5
HEADROOM_WHITE_LEVEL = 1.03  # White plus an epsilon.
HEADROOM_SCALE = 1.5
HEADROOM_BIAS = 1
DARK_CHANNEL_EPSILON = 0.02
DARK_CHANNEL_BIAS = 1
CHROMA_EPSILON = 0.02
CHROMA_BIAS = 2.5


class BlockRange(layers.Layer):
    """Reduces each block of `BLOCK_SIZE`×`BLOCK_SIZE` pixels to three statistics."""

    def call(self, hazy: tf.Tensor) -> list[tf.Tensor]:
        """Return the N×S/4×S/4×3 mean, minimum and maximum of N×S×S×3 float32 images in [0, 1]."""
        negated_minimum = tf.nn.max_pool2d(-hazy, BLOCK_SIZE, BLOCK_SIZE, "VALID")
        maximum = tf.nn.max_pool2d(hazy, BLOCK_SIZE, BLOCK_SIZE, "VALID")
        return [ops.average_pool(hazy, BLOCK_SIZE), -negated_minimum, maximum]


class HazeCues(layers.Layer):
    """Computes the haze features of the thumbnail."""

    def call(self, block_statistics: list[tf.Tensor]) -> tf.Tensor:
        """Map the outputs of `BlockRange` to N×S/4×S/4×16 standardized float32 features."""
        mean, minimum, maximum = (to_planes(statistic) for statistic in block_statistics)
        return from_planes(_compute_haze_features(mean, minimum, maximum))


class ResultCues(layers.Layer):
    """Computes the haze features of the first pass's result, without a gradient to that pass."""

    def call(self, block_statistics: list[tf.Tensor], field: Tensors) -> tf.Tensor:
        """Apply `field` to the outputs of `BlockRange`, and describe the result.

        Returns:
            N×S/4×S/4×20 float32: the 16 features of `HazeCues`, each channel's overshoot below
            black, and the field's density.
        """
        field = tf.nest.map_structure(tf.stop_gradient, field)
        gain, offset, density = (
            to_planes(ops.average_pool(field[name], BLOCK_SIZE // CELL_SIZE))
            for name in ("gain", "offset", "density")
        )
        curvature = to_planes(field["curvature"])
        mean, minimum, maximum = (
            apply_coefficients(to_planes(statistic), gain, offset, curvature)
            for statistic in block_statistics
        )
        overshoot = OVERSHOOT_SCALE * tf.clip_by_value(-minimum, 0, MAX_OVERSHOOT)
        clipped = [tf.clip_by_value(statistic, 0, 1) for statistic in (mean, minimum, maximum)]
        features = _compute_haze_features(*clipped)
        return from_planes(tf.concat([features, overshoot, density], axis=1))


def _compute_haze_features(mean: tf.Tensor, minimum: tf.Tensor, maximum: tf.Tensor) -> tf.Tensor:
    """Map N×3×H×W block statistics in [0, 1] to N×16×H×W features."""
    dark_channel = tf.reduce_min(minimum, axis=1, keepdims=True)
    bright_channel = tf.reduce_max(maximum, axis=1, keepdims=True)
    contrast = maximum - minimum
    chroma = tf.reduce_max(minimum, axis=1, keepdims=True) - dark_channel
    features = [
        _standardize_values(mean),
        _standardize_values(minimum),
        # Haze multiplies contrast and headroom, so it is additive in their logarithms.
        tf.math.log(contrast + CONTRAST_EPSILON) + CONTRAST_BIAS,
        _compute_log_headroom(minimum),
        _compute_log_headroom(dark_channel),
        tf.math.log(dark_channel + DARK_CHANNEL_EPSILON) + DARK_CHANNEL_BIAS,
        tf.math.log(chroma + CHROMA_EPSILON) + CHROMA_BIAS,
        _standardize_values(bright_channel),
    ]
    return tf.concat(features, axis=1)


def _standardize_values(values: tf.Tensor) -> tf.Tensor:
    return VALUE_SCALE * values - VALUE_BIAS


def _compute_log_headroom(values: tf.Tensor) -> tf.Tensor:
    """Compute the standardized logarithm of the distance from white."""
    return HEADROOM_SCALE * tf.math.log(HEADROOM_WHITE_LEVEL - values) + HEADROOM_BIAS

"""Losses that several models use. Inputs are N×H×W×C float32."""

from collections.abc import Callable

import tensorflow as tf


def mse(prediction: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Return the scalar mean squared error over batch, pixels and channels."""
    return tf.reduce_mean(tf.square(prediction - target))


def compute_ssim_loss(
    x: tf.Tensor, y: tf.Tensor, window_mean: Callable[[tf.Tensor], tf.Tensor], c1: float, c2: float
) -> tf.Tensor:
    """Return the scalar 1 - SSIM, averaged over all windows.

    Args:
        x: N×H×W×C images, nominally in [0, 1].
        y: Images of the same shape.
        window_mean: Returns the mean of each window of a tensor.
        c1: The constant that stabilizes the luminance term.
        c2: The constant that stabilizes the contrast and structure term.
    """
    mean_x = window_mean(x)
    mean_y = window_mean(y)
    product_of_means = mean_x * mean_y
    squared_means = tf.square(mean_x) + tf.square(mean_y)
    covariance = window_mean(x * y) - product_of_means
    variances = window_mean(tf.square(x) + tf.square(y)) - squared_means
    luminance = (2 * product_of_means + c1) / (squared_means + c1)
    structure = (2 * covariance + c2) / (variances + c2)
    return 1 - tf.reduce_mean(luminance * structure)

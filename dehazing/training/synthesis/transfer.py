"""Haze transfer, which augments the few real pairs so that a network cannot memorise them."""

import functools

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import (
    average_pool,
    box_filter,
    brighten_images,
    compute_channel_mean,
    compute_spatial_mean,
    upsample,
)
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.rng import StatelessRng

HAZE_STRENGTH_RANGE = (0.5, 1.4)  # It is clipped to 1, so many pairs keep all of their haze.
LOG_EXPOSURE_RANGE = (-0.25, 0.25)
TINT_SIGMA = 0.03

FIT_BLOCK_SIZE = 4  # In pixels.
FIT_WINDOW = 9  # In blocks.
FIT_REGULARIZATION = 2e-3  # The variance at which local and global estimates have equal weight.
VARIANCE_EPSILON = 1e-6
MIN_TRANSMISSION = 0.1
MAX_TRANSMISSION = 1.2

MEAN_COLOUR_EPSILON = 0.01
COLOUR_MATCH_EXPONENT_RANGE = (0.6, 1)
COLOUR_MATCH_SHOULDER_RANGE = (0.5, 1)


def augment_pair(
    rng: StatelessRng,
    transfer_probability: float,
    hazy: tf.Tensor,
    clear: tf.Tensor,
    other: tf.Tensor,
) -> TrainingBatch:
    """Vary the haze strength and exposure of pairs, and transfer the haze of some to `other`.

    `hazy`, `clear` and the unrelated clear images `other` are N×H×W×3, in [0, 1].
    """
    other = _match_mean_colour(other, clear, rng)
    is_transferred = rng.bernoulli(transfer_probability)
    hazy = lerp(hazy, transfer_haze(hazy, clear, other), is_transferred)
    clear = lerp(clear, other, is_transferred)
    hazy = lerp(clear, hazy, tf.minimum(rng.uniform(*HAZE_STRENGTH_RANGE), 1))
    gain = tf.exp(rng.uniform(*LOG_EXPOSURE_RANGE) + rng.log_tint(TINT_SIGMA))
    return TrainingBatch(tf.clip_by_value(hazy * gain, 0, 1), tf.minimum(clear * gain, 1))


def transfer_haze(hazy: tf.Tensor, clear: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Fit `hazy` = `clear` × transmission + offset locally, and apply the fit to `other`.

    The inputs are N×H×W×3, in [0, 1]. The result has that shape, and is not clipped.
    """
    size = hazy.shape[1:3]
    hazy = average_pool(hazy, FIT_BLOCK_SIZE)
    clear = average_pool(clear, FIT_BLOCK_SIZE)
    window_mean = functools.partial(box_filter, window=FIT_WINDOW)
    hazy_mean = window_mean(hazy)
    clear_mean = window_mean(clear)
    covariance = window_mean(hazy * clear) - hazy_mean * clear_mean
    variance = window_mean(clear * clear) - clear_mean**2

    # The local slope is undefined in flat regions, so it is regularized towards the global one.
    mean_variance = compute_spatial_mean(variance)
    global_slope = compute_spatial_mean(covariance) / (mean_variance + VARIANCE_EPSILON)
    slope = (covariance + FIT_REGULARIZATION * global_slope) / (variance + FIT_REGULARIZATION)
    transmission = tf.clip_by_value(compute_channel_mean(slope), MIN_TRANSMISSION, MAX_TRANSMISSION)
    offset = hazy_mean - transmission * clear_mean
    return other * upsample(window_mean(transmission), *size) + upsample(window_mean(offset), *size)


def _match_mean_colour(images: tf.Tensor, reference: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Move the mean colour of `images` towards that of `reference`, whose light tints the haze."""
    reference_colour = compute_spatial_mean(reference) + MEAN_COLOUR_EPSILON
    image_colour = compute_spatial_mean(images) + MEAN_COLOUR_EPSILON
    gain = (reference_colour / image_colour) ** rng.uniform(*COLOUR_MATCH_EXPONENT_RANGE)
    return brighten_images(images, gain, shoulder=rng.uniform(*COLOUR_MATCH_SHOULDER_RANGE))

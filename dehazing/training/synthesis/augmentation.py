"""Colour augmentations that make published photos resemble those that are taken in haze.

Images are N×H×W×3, in [0, 1]. `selected` is N×1×1×1, with 1 for each image to change and 0 for
the others.
"""

import math

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.imaging.scattering import apply_haze
from dehazing.training.nn.filters import (
    box_filter,
    brighten_images,
    compute_channel_mean,
    compute_dark_channel,
    compute_spatial_mean,
    upsample,
)
from dehazing.training.synthesis.rng import StatelessRng

DISTANCE_BLUE_LOG_TINT = (-0.45, -0.24, 0.0)
FOREST_LOG_TINT = (-0.1, 0.1, -0.2)

DULL_DESATURATION_RANGE = (0.05, 0.55)
DULL_BRIGHTNESS_RANGE = (0.35, 0.55)
DULL_FLARE_RANGE = (0, 0.22)  # Its square is the weight of `FLARE_LEVEL`.
FLARE_LEVEL = 0.5
MAX_DULL_GAIN = 2.5
DULL_GAIN_EPSILON = 0.01

JITTER_LOG_EXPOSURE_RANGE = (-0.3, 0.15)
JITTER_TINT_SIGMA = 0.04
JITTER_DESATURATION_RANGE = (0, 0.4)
JITTER_MIDTONE_RANGE = (-0.3, 0.3)

MAX_FADED_BLACK = 0.1
FADED_TINT_SIGMA = 0.15

RELIGHT_BLUENESS_RANGE = (-0.6, 0.6)  # Negative values become 0, so half of the photos get none.
RELIGHT_TINT_SIGMA = 0.03
RELIGHT_LOG_EXPOSURE_RANGE = (-0.1, 0.15)

DARK_CHANNEL_BLOCK_COUNT = 20  # Along the shorter side.
DARK_CHANNEL_WINDOW = 3  # In blocks.
MAX_EXISTING_HAZE_OPACITY = 0.6
EXISTING_HAZE_AIRLIGHT = 0.85

FOREST_BRIGHTNESS_RANGE = (0.1, 0.35)
FOREST_OPACITY_RANGE = (0.2, 0.9)


def reduce_vividness(clear: tf.Tensor, selected: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Desaturate and brighten the `selected` N×H×W×3 images, and add flare.

    Published photos are saturated and dark. A model that has no other targets over-corrects.
    """
    desaturation = selected * rng.uniform(*DULL_DESATURATION_RANGE)
    clear = lerp(clear, compute_channel_mean(clear), desaturation)

    brightness = compute_channel_mean(compute_spatial_mean(clear))
    target = rng.uniform(*DULL_BRIGHTNESS_RANGE)
    # This ratio of odds is the gain with which `brighten_images` maps `brightness` to `target`.
    gain = target * (1 - brightness) / ((1 - target) * brightness + DULL_GAIN_EPSILON)
    clear = brighten_images(clear, lerp(1, tf.clip_by_value(gain, 1, MAX_DULL_GAIN), selected))
    return lerp(clear, FLARE_LEVEL, selected * rng.uniform(*DULL_FLARE_RANGE) ** 2)


def jitter_colour(clear: tf.Tensor, selected: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Vary the exposure, white balance, saturation and midtones of the `selected` N×H×W×3 images.

    The result may exceed 1.
    """
    log_gain = rng.uniform(*JITTER_LOG_EXPOSURE_RANGE) + rng.log_tint(JITTER_TINT_SIGMA)
    desaturation = selected * rng.uniform(*JITTER_DESATURATION_RANGE)
    midtone_shift = selected * rng.uniform(*JITTER_MIDTONE_RANGE)
    clear = lerp(clear, compute_channel_mean(clear), desaturation)
    return tf.exp(selected * log_gain) * (clear + midtone_shift * clear * (1 - clear))


def fade_blacks(clear: tf.Tensor, selected: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Raise the black level of the `selected` N×H×W×3 images, as film scans and presets do."""
    black_level = MAX_FADED_BLACK * rng.uniform(0, 1) ** 2 * tf.exp(rng.log_tint(FADED_TINT_SIGMA))
    return clear + selected * black_level * (1 - clear) ** 2


def relight_haze(hazy: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Vary the exposure and tint of N×H×W×3 hazy photos.

    The tint is often blue, because most published photos of fog are grey.
    """
    blueness = tf.nn.relu(rng.uniform(*RELIGHT_BLUENESS_RANGE))
    log_tint = blueness * DISTANCE_BLUE_LOG_TINT + rng.log_tint(RELIGHT_TINT_SIGMA)
    return tf.minimum(hazy * tf.exp(log_tint + rng.uniform(*RELIGHT_LOG_EXPOSURE_RANGE)), 1)


def remove_existing_haze(clear: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Dehaze N×H×W×3 images by their dark channel, weighted by the N×H×W×1 `mask` in [0, 1].

    Many nominally clear photos have haze in the distance, which a target must not keep.
    """
    _, height, width, _ = clear.shape
    block_size = math.ceil(min(height, width) / DARK_CHANNEL_BLOCK_COUNT)
    dark_channel = compute_dark_channel(clear, block_size)
    eroded = -tf.nn.max_pool2d(-dark_channel, DARK_CHANNEL_WINDOW, 1, "SAME")
    block_opacity = tf.minimum(box_filter(eroded, DARK_CHANNEL_WINDOW), MAX_EXISTING_HAZE_OPACITY)
    transmission = 1 - mask * upsample(block_opacity, height, width)
    return tf.clip_by_value(apply_haze(clear, 1 / transmission, EXISTING_HAZE_AIRLIGHT), 0, 1)


def add_forest(clear: tf.Tensor, mask: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Blend N×H×W×3 images towards a uniform dark green, weighted by the N×H×W×1 `mask`."""
    colour = rng.uniform(*FOREST_BRIGHTNESS_RANGE) * tf.exp(rng.uniform(0, 1) * FOREST_LOG_TINT)
    return lerp(clear, colour, mask * rng.uniform(*FOREST_OPACITY_RANGE))

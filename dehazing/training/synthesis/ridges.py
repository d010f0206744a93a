"""Far ridges, drawn behind a photo's skyline.

Clear photos rarely show them, and estimated sky masks often include the faintest one. Drawn ridges
have an exact mask, so a network learns that a smooth band below a silhouette is land.
"""

from typing import NamedTuple

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import (
    box_filter,
    compute_channel_mean,
    compute_spatial_mean,
    ramp_between,
    upsample,
)
from dehazing.training.synthesis.augmentation import FOREST_LOG_TINT
from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.rng import Octave, StatelessRng

RIDGE_COUNT = 3
NEARER_RIDGE_PROBABILITY = 0.7  # The farthest ridge is always drawn.
MIN_SKY_FRACTION = 0.08
CREST_HEIGHT_RANGE = (0.25, 0.85)  # Of the farthest ridge, as a fraction of the sky's height.
CREST_ROUGHNESS_RANGE = (0.08, 0.35)  # In image heights.
CREST_KNOT_COUNTS = (3, 7, 18, 50)
CREST_SPECTRUM_EXPONENT = 1.25
PHOTO_DISTANCE_RANGE = (0.25, 0.7)  # Of the photo's farthest ground. The last ridge is at 1.
VALLEY_MIST_RANGE = (0, 1.2)  # Distance added for each image height below a crest.
RIDGE_BRIGHTNESS_RANGE = (0.12, 0.42)
RIDGE_GREENNESS_RANGE = (-0.6, 1.2)  # Negative values give the brown of bare rock.
TEXTURE_CONTRAST_RANGE = (0.05, 0.8)
TEXTURE_GAIN = 3
TEXTURE_WINDOW = 7  # Of the high-pass filter, in pixels.
SHADING_OCTAVES = (Octave(12, 1.0), Octave(36, 1.0))
SHADING_CONTRAST_RANGE = (0.02, 0.17)
SKY_BLUR_WINDOW = 3  # In pixels.
# The blurred sky mask's values at which a ridge's opacity is 0 and 1. They are low so that ridges
# overlap the skyline, which would otherwise keep a fringe of sky.
MASK_EDGE = (0.1, 0.5)


class RidgeScene(NamedTuple):
    """An N×H×W×3 `clear` image with N×H×W×1 maps. All are float32, and the masks are in [0, 1]."""

    clear: tf.Tensor
    sky: tf.Tensor
    distance: tf.Tensor
    ridge_mask: tf.Tensor


def add_ridges(
    clear: tf.Tensor,
    sky: tf.Tensor,
    distance: tf.Tensor,
    texture_source: tf.Tensor,
    selected: tf.Tensor,
    rng: StatelessRng,
) -> RidgeScene:
    """Draw up to `RIDGE_COUNT` ridges into the lower part of each selected photo's sky.

    Args:
        clear: N×H×W×3, in [0, 1].
        sky: N×H×W×1 mask, in [0, 1].
        distance: N×H×W×1, from 0 at the camera to 1 in the sky.
        texture_source: Other N×H×W×3 photos, whose detail gives the ridges a texture.
        selected: N×1×1×1, with 1 for each photo to change. Those with little sky are skipped.
        rng: A generator for N images.
    """
    _, height, width, _ = clear.shape
    y, _ = make_coordinates(clear)
    horizon = compute_spatial_mean(sky)
    selected *= tf.cast(horizon > MIN_SKY_FRACTION, tf.float32)
    behind_skyline = selected * ramp_between(box_filter(sky, SKY_BLUR_WINDOW), *MASK_EDGE)
    photo_distance = rng.uniform(*PHOTO_DISTANCE_RANGE)
    mist_slope = rng.uniform(*VALLEY_MIST_RANGE)
    distance *= lerp(1, lerp(photo_distance, 1, sky), selected)
    crest_height = horizon * rng.uniform(*CREST_HEIGHT_RANGE)
    roughness = rng.uniform(*CREST_ROUGHNESS_RANGE)

    ridge_mask = tf.zeros_like(sky)
    for index in range(RIDGE_COUNT):  # From far to near.
        relative_distance = 1 - index / RIDGE_COUNT
        crest = horizon - crest_height * relative_distance + roughness * _sample_crest(width, rng)
        mask = behind_skyline * tf.clip_by_value(height * (y - crest), 0, 1)
        if index > 0:
            mask *= rng.bernoulli(NEARER_RIDGE_PROBABILITY)
        crest_distance = lerp(photo_distance, 1, relative_distance)
        ridge_distance = crest_distance + mist_slope * tf.nn.relu(y - crest)
        distance = lerp(distance, ridge_distance, mask)
        ridge_mask = tf.maximum(ridge_mask, mask)
    clear = lerp(clear, _sample_surface(texture_source, rng), ridge_mask)
    return RidgeScene(clear, sky * (1 - ridge_mask), distance, ridge_mask)


def _sample_crest(width: int, rng: StatelessRng) -> tf.Tensor:
    """Sample an N×1×W×1 fractal outline with a mean near 0."""
    return sum(
        upsample(rng.normal((1, count, 1)), 1, width) / count**CREST_SPECTRUM_EXPONENT
        for count in CREST_KNOT_COUNTS
    )


def _sample_surface(texture_source: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample N×H×W×3 forest or rock, in [0, 1]."""
    # The vertical flip moves the photo's ground, which has the texture, to the ridges' rows.
    luminance = compute_channel_mean(texture_source[:, ::-1])
    detail = luminance - box_filter(luminance, TEXTURE_WINDOW)
    texture = rng.uniform(*TEXTURE_CONTRAST_RANGE) * TEXTURE_GAIN * detail
    shading = rng.fractal_noise(SHADING_OCTAVES, luminance)
    log_tint = rng.uniform(*RIDGE_GREENNESS_RANGE) * FOREST_LOG_TINT
    log_colour = log_tint + texture + rng.uniform(*SHADING_CONTRAST_RANGE) * shading
    return tf.minimum(rng.uniform(*RIDGE_BRIGHTNESS_RANGE) * tf.exp(log_colour), 1)

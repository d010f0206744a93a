"""A synthetic skyline and sky for photos that have no sky."""

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import compute_spatial_mean, upsample
from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.rng import StatelessRng

MAX_EXISTING_SKY_FRACTION = 0.05
SKY_HEIGHT_RANGE = (0.05, 0.6)  # In image heights.
MIN_GRADIENT_HEIGHT = 0.2  # Of the sky's colour gradient, in image heights.

BUILDING_COUNT = 10
BUILDING_HALF_WIDTH_RANGE = (0.01, 0.1)  # In image widths.
BUILDING_HEIGHT_RANGE = (0.05, 0.6)  # In image heights.
TERRAIN_KNOT_COUNTS = (3, 9, 40)
RURAL_TERRAIN_AMPLITUDE = 0.25  # In image heights.
URBAN_TERRAIN_AMPLITUDE = 0.08  # In image heights.

ZENITH_LOG_TINT = (-1.0, -0.5, 0.0)
SKY_BLUENESS_RANGE = (-0.3, 1)  # Negative values give an overcast sky.
HORIZON_BLUENESS_RANGE = (0.1, 0.7)  # Relative to the zenith's.
SKY_TINT_SIGMA = 0.015
SKY_BRIGHTNESS_RANGE = (0.72, 1.03)
ZENITH_DARKENING_RANGE = (0, 0.1)

CLOUD_PROBABILITY = 0.4
CLOUD_KNOT_COUNTS = (5, 14, 36)
CLOUD_SHARPNESS_RANGE = (1, 4)
CLOUD_BRIGHTNESS_RANGE = (0.7, 1)


def add_skyline(
    clear: tf.Tensor, sky: tf.Tensor, selected: tf.Tensor, is_urban: tf.Tensor, rng: StatelessRng
) -> tuple[tf.Tensor, tf.Tensor]:
    """Replace the top of each selected photo by a sky, unless the photo already has one.

    Args:
        clear: N×H×W×3, in [0, 1].
        sky: N×H×W×1 mask, in [0, 1].
        selected: N×1×1×1, with 1 for each photo to change.
        is_urban: N×1×1×1, with 1 for a skyline of buildings and 0 for one of hills.
        rng: A generator for N images.

    Returns:
        The new `clear` and `sky`.
    """
    height = clear.shape[1]
    y, _ = make_coordinates(clear)
    skyline_y = _sample_skyline(clear, is_urban, rng)
    selected *= tf.cast(compute_spatial_mean(sky) < MAX_EXISTING_SKY_FRACTION, sky.dtype)
    added_sky = selected * tf.clip_by_value(height * (skyline_y - y), 0, 1)
    gradient_height = tf.maximum(tf.reduce_max(skyline_y, 2, keepdims=True), MIN_GRADIENT_HEIGHT)
    altitude = tf.nn.relu(1 - y / gradient_height)
    return lerp(clear, _sample_sky(altitude, rng), added_sky), tf.maximum(sky, added_sky)


def _sample_skyline(clear: tf.Tensor, is_urban: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample the N×1×W×1 y coordinate of the skyline."""
    width = clear.shape[2]
    _, x = make_coordinates(clear)
    building_shape = (1, 1, BUILDING_COUNT)
    half_widths = rng.uniform(*BUILDING_HALF_WIDTH_RANGE, building_shape)
    centres = rng.uniform(0, 1, building_shape)
    relative_heights = rng.uniform(0, 1, building_shape) ** 2
    coverage = tf.clip_by_value(width * (half_widths - tf.abs(x - centres)), 0, 1)
    buildings = tf.reduce_max(coverage * relative_heights, axis=3, keepdims=True)
    buildings *= rng.uniform(*BUILDING_HEIGHT_RANGE)

    terrain = sum(
        upsample(rng.normal((1, count, 1)), 1, width) / count for count in TERRAIN_KNOT_COUNTS
    )
    rural_outline = RURAL_TERRAIN_AMPLITUDE * terrain
    urban_outline = buildings + URBAN_TERRAIN_AMPLITUDE * terrain
    return rng.uniform(*SKY_HEIGHT_RANGE) - lerp(rural_outline, urban_outline, is_urban)


def _sample_sky(altitude: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample an N×H×W×3 sky. `altitude` is N×H×W×1, from 0 at the horizon to 1 at the top."""
    blueness = tf.nn.relu(rng.uniform(*SKY_BLUENESS_RANGE))
    blueness *= lerp(rng.uniform(*HORIZON_BLUENESS_RANGE), 1, altitude)
    colour = tf.exp(blueness * ZENITH_LOG_TINT + rng.log_tint(SKY_TINT_SIGMA))
    colour *= rng.uniform(*SKY_BRIGHTNESS_RANGE) - rng.uniform(*ZENITH_DARKENING_RANGE) * altitude

    noise = sum(
        rng.smooth_noise(count, altitude) * CLOUD_KNOT_COUNTS[0] / count
        for count in CLOUD_KNOT_COUNTS
    )
    cloud_mask = tf.sigmoid(rng.uniform(*CLOUD_SHARPNESS_RANGE) * noise + rng.normal())
    cloud_mask *= rng.bernoulli(CLOUD_PROBABILITY)
    return tf.minimum(lerp(colour, rng.uniform(*CLOUD_BRIGHTNESS_RANGE), cloud_mask), 1)

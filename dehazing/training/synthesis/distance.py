"""The relative distance of a photo's pixels, from estimated depth or from a ground plane."""

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import box_filter, compute_spatial_mean
from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.rng import Octave, StatelessRng

INVERSE_DEPTH_EPSILON = 0.03
DISPARITY_SHIFT_RANGE = (0.08, 2.5)  # Small values give a deep scene, and large ones a flat scene.
GROUND_PLANE_PROBABILITY = 0.12  # Of photos with estimated depth, because it may be wrong.
GROUND_PLANE_BLEND_RANGE = (0, 0.55)  # Its square is the plane's weight in the other photos.

HORIZON_OFFSET_RANGE = (-0.1, 0.25)  # In image heights, downwards.
HORIZON_TILT_SIGMA = 0.15  # In image heights per image width.
MIN_GROUND_HEIGHT = 0.2  # In image heights.
GROUND_NOISE_KNOT_COUNT = 5
GROUND_NOISE_AMPLITUDE = 0.12
GROUND_SLOPE_RANGE = (1, 6)

BLUR_RADIUS_DIVISOR = 16  # The radius is the image height divided by this.
BLUR_WEIGHT_RANGE = (0.5, 1)
VERTICAL_RAMP_WEIGHT_RANGE = (0, 0.6)
PERTURBATION_OCTAVES = (Octave(4, 1.0), Octave(10, 0.4))
PERTURBATION_AMPLITUDE_RANGE = (0.05, 0.25)
MAX_PERTURBED_DISTANCE = 1.2


def sample_photo_distance(inverse_depth: tf.Tensor, sky: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample an N×H×W×1 distance, from 0 at the camera to 1 in the sky.

    Args:
        inverse_depth: N×H×W×1, in [0, 1]. It has an unknown scale and shift, and is all 0 for a
            photo without estimated depth.
        sky: N×H×W×1 mask, in [0, 1].
        rng: A generator for N images.
    """
    minimum = tf.reduce_min(inverse_depth, [1, 2], keepdims=True)
    maximum = tf.reduce_max(inverse_depth, [1, 2], keepdims=True)
    disparity = (inverse_depth - minimum) / (maximum - minimum + INVERSE_DEPTH_EPSILON)
    shift = rng.log_uniform(*DISPARITY_SHIFT_RANGE)
    distance = shift * (1 - disparity) / (disparity + shift)

    lacks_depth = tf.cast(maximum == 0, tf.float32)
    uses_only_plane = tf.maximum(rng.bernoulli(GROUND_PLANE_PROBABILITY), lacks_depth)
    plane_weight = tf.maximum(uses_only_plane, rng.uniform(*GROUND_PLANE_BLEND_RANGE) ** 2)
    distance = lerp(distance, _sample_ground_plane(sky, rng), plane_weight)
    return lerp(distance, 1, sky)


def perturb_distance(distance: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Blur an N×H×W×1 `distance` in [0, 1] and add noise, also in the sky.

    Otherwise a network could detect synthetic haze by its exact alignment with depth edges. The
    result is in [0, `MAX_PERTURBED_DISTANCE`].
    """
    y, _ = make_coordinates(distance)
    blur_radius = distance.shape[1] // BLUR_RADIUS_DIVISOR
    blurred = box_filter(distance, 2 * blur_radius + 1)
    distance = lerp(distance, blurred, rng.uniform(*BLUR_WEIGHT_RANGE))
    distance = lerp(distance, 1 - y, rng.uniform(*VERTICAL_RAMP_WEIGHT_RANGE))
    noise = rng.fractal_noise(PERTURBATION_OCTAVES, distance)
    distance += rng.uniform(*PERTURBATION_AMPLITUDE_RANGE) * noise
    return tf.clip_by_value(distance, 0, MAX_PERTURBED_DISTANCE)


def _sample_ground_plane(sky: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample the N×H×W×1 distance, in (0, 1], of uneven ground that recedes towards `sky`."""
    y, x = make_coordinates(sky)
    horizon_y = compute_spatial_mean(sky) + rng.uniform(*HORIZON_OFFSET_RANGE)
    tilt = (x - 0.5) * rng.normal() * HORIZON_TILT_SIGMA
    below_horizon = (y - horizon_y + tilt) / tf.maximum(1 - horizon_y, MIN_GROUND_HEIGHT)
    noise = GROUND_NOISE_AMPLITUDE * rng.smooth_noise(GROUND_NOISE_KNOT_COUNT, sky)
    below_horizon = tf.nn.relu(below_horizon + noise)
    return tf.exp(-below_horizon * rng.uniform(*GROUND_SLOPE_RANGE))

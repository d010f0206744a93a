"""Unsupervised losses: what must hold of the field for any real hazy photo.

Each prior takes `PriorInputs` and returns a non-negative float32 map of errors, N×h×w×c, with one
value per pixel, per block or per image.
"""

import enum
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.imaging.scattering import CAMERA_CURVATURE
from dehazing.training.nn.filters import (
    box_filter,
    compute_channel_mean,
    compute_dark_channel,
    compute_spatial_mean,
    ramp_between,
    upsample,
)
from dehazing.training.nn.tensors import Tensors
from hazefield.field import apply_field
from hazefield.prior_inputs import BLOCK_SIZE, PriorInputs

# Levels are pixel values in [0, 1]. A ramp gives the values at which a mask is 0 and 1.

# The dark channel prior.
SMOOTH_RIDGE_DENSITY_RATIO = 0.7  # The dark channel overestimates the haze on a smooth surface.
MIN_CONFIDENCE = 0.4  # The weight of a block that is as bright as the airlight.
CONFIDENCE_SLOPE = 2.6  # The additional weight of a black block.
MEAN_DENSITY_EPSILON = 0.05
BLACK_POINT_RANGE = (-1, 0.95)  # Relative to the airlight. It keeps the logarithm finite.

# Night.
NIGHT_MIN_DENSITY = 0.45
NIGHT_BLACK_LEVEL = 0.08
NIGHT_HAZE_RAMP = (0.02, NIGHT_BLACK_LEVEL)  # Of the dark channel.
NON_LAMP_RAMP = (0.85, 0.65)  # Of the brightest channel.
MAX_GLOW_RATIO = 0.75  # Of the result's dark channel to the photo's.

# Exposure.
GROUND_BRIGHTENING_DISCOUNT = 0.88  # The fraction of the airlight loss that is waived for it.
BRIGHTNESS_WINDOW = 7  # In blocks.
MIN_BRIGHTNESS = 0.345  # Outdoors, darker ground looks like night.
MIN_BRIGHTNESS_RATIO = 0.75  # Of the result to the photo.
MIN_SHADOW_RATIO = 0.22  # Of the result to the photo.

# The sky.
MAX_SKY_TRANSMISSION = 0.1
HALO_WINDOW = 5  # In blocks.
SKY_FRACTION_EPSILON = 1e-6
SKY_SIMILARITY_RAMP = (-0.08, -0.03)  # Of a pixel's luminance minus the nearby sky's.
SKY_PROXIMITY_SCALE = 10  # A pixel is fully near the sky if a tenth of its window is sky.

# Colour.
BLUE_AXIS = (-(0.5**0.5), 0.0, 0.5**0.5)  # A unit vector that is orthogonal to grey.
MAX_BLUENESS_RATIO = 0.6  # Of the result to the photo, on a far ridge.
SKY_COLOUR_WEIGHT = 0.65
GROUND_COLOUR_DISCOUNT = 0.37  # Subtracted from `SKY_COLOUR_WEIGHT` on the ground.
LUMINANCE_EPSILON = 0.01
MAX_LUMINANCE_RATIO = 2

SMOOTHING_WINDOW = 9  # In cells.


class Lighting(enum.Flag):
    """The lighting conditions that a prior can apply to."""

    DAYLIGHT = enum.auto()
    DUST = enum.auto()
    NIGHT = enum.auto()
    UNIFORM = DAYLIGHT | DUST  # The whole photo has one airlight.
    TINTED = DUST | NIGHT
    ANY = DAYLIGHT | DUST | NIGHT


class Prior(NamedTuple):
    """One unsupervised loss. `name` is part of its TensorBoard tag."""

    name: str
    compute_loss: Callable[[PriorInputs], tf.Tensor]
    weight: float
    lighting: Lighting


def compute_dark_channel_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize ground where the field removes less haze than the dark channel indicates; N×h×w×1.

    The loss is on the gain. One on the result's dark channel could be met by darkening alone.
    """
    mask = tf.maximum(inputs.texture_mask * inputs.ground_mask, inputs.ridge_mask)
    min_density = inputs.min_density * lerp(SMOOTH_RIDGE_DENSITY_RATIO, 1, inputs.texture_mask)
    # The dark channel is more reliable on darker surfaces.
    confidence = MIN_CONFIDENCE + CONFIDENCE_SLOPE * (1 - inputs.normalized_dark_channel)
    # Without this normalization, the other losses would outweigh thin, distant haze.
    weight = confidence / (compute_spatial_mean(mask * min_density) + MEAN_DENSITY_EPSILON)
    # Gain alone only changes the exposure. Removing haze also raises the black point.
    black_point = compute_channel_mean(-inputs.offset / inputs.gain / inputs.airlight)
    black_point_density = -tf.math.log(1 - tf.clip_by_value(black_point, *BLACK_POINT_RANGE))
    removed_density = tf.minimum(inputs.density, black_point_density)
    return weight * mask * tf.nn.relu(min_density - removed_density)


def compute_night_contrast_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize low gain on hazy texture at night, when there is no single airlight; N×h×w×1."""
    haze_mask = ramp_between(inputs.dark_channel, *NIGHT_HAZE_RAMP)
    min_density = NIGHT_MIN_DENSITY * haze_mask * _compute_non_lamp_mask(inputs)
    return inputs.texture_mask * tf.nn.relu(min_density - inputs.density)


def compute_night_glow_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize glow that remains around lamps, but not the lamps or the shadows; N×h×w×1."""
    max_dark_channel = tf.maximum(MAX_GLOW_RATIO * inputs.dark_channel, NIGHT_BLACK_LEVEL)
    result_dark_channel = compute_dark_channel(inputs.result, BLOCK_SIZE)
    return _compute_non_lamp_mask(inputs) * tf.nn.relu(result_dark_channel - max_dark_channel)


def compute_airlight_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize a field that changes the airlight, unless it brightens the ground; N×h×w×3."""
    change = inputs.airlight * inputs.gain + inputs.offset - inputs.airlight
    return tf.abs(change) - GROUND_BRIGHTENING_DISCOUNT * inputs.ground_mask * tf.nn.relu(change)


def compute_under_exposure_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize regions of dim fog that become too dark; N×h×w×1."""
    hazy_brightness = box_filter(compute_channel_mean(inputs.hazy_blocks), BRIGHTNESS_WINDOW)
    result_brightness = box_filter(compute_channel_mean(inputs.result_blocks), BRIGHTNESS_WINDOW)
    min_brightness = tf.minimum(MIN_BRIGHTNESS_RATIO * hazy_brightness, MIN_BRIGHTNESS)
    return tf.nn.relu(min_brightness - result_brightness)


def compute_crushed_shadow_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize pixels that approach black, where small objects lose their detail; N×H×W×3."""
    return tf.nn.relu(MIN_SHADOW_RATIO * inputs.hazy - inputs.result)


def compute_sky_change_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize any change of a smooth sky, which has no detail to recover; N×h×w×3."""
    return inputs.sky_mask * tf.abs(inputs.result_blocks - inputs.hazy_blocks)


def compute_sky_noise_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize gain on a smooth sky, which only amplifies its noise; N×h×w×1."""
    return inputs.sky_mask * tf.abs(inputs.density)


def compute_opaque_sky_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize transmission on open sky, which is all airlight; N×h×w×1."""
    return inputs.open_sky_mask * tf.nn.relu(inputs.transmission - MAX_SKY_TRANSMISSION)


def compute_visible_ground_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize transmission so low that the ground's radiance would be negative; N×h×w×1."""
    min_transmission = 1 - inputs.normalized_dark_channel
    mask = (1 - inputs.open_sky_mask) * inputs.ground_mask
    return mask * tf.nn.relu(min_transmission - inputs.transmission)


def compute_halo_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize sky pixels that brighten along the skyline, which no block resolves; N×H×W×3."""
    height, width = inputs.hazy.shape[1:3]

    def average_nearby_blocks(block_values: tf.Tensor) -> tf.Tensor:
        return upsample(box_filter(block_values, HALO_WINDOW), height, width)

    sky_fraction = average_nearby_blocks(inputs.sky_mask)
    masked_luminance = inputs.sky_mask * compute_channel_mean(inputs.hazy_blocks)
    sky_luminance = average_nearby_blocks(masked_luminance) / (sky_fraction + SKY_FRACTION_EPSILON)
    luminance_difference = compute_channel_mean(inputs.hazy) - sky_luminance
    similarity_mask = ramp_between(luminance_difference, *SKY_SIMILARITY_RAMP)
    proximity_mask = tf.minimum(SKY_PROXIMITY_SCALE * sky_fraction, 1)
    return proximity_mask * similarity_mask * tf.nn.relu(inputs.result - inputs.hazy)


def compute_colour_cast_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize unequal changes of the channels, except far ridges' loss of blue; N×h×w×3."""
    change = inputs.result_blocks - inputs.hazy_blocks
    removable_blueness = inputs.ridge_mask * tf.nn.relu(_measure_blueness(inputs.hazy_blocks))
    removed_blueness = tf.minimum(tf.nn.relu(-_measure_blueness(change)), removable_blueness)
    colour_cast = change - compute_channel_mean(change) + removed_blueness * BLUE_AXIS
    return _compute_colour_weight(inputs) * tf.abs(colour_cast)


def compute_blue_ridge_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize far ridges that keep their blue, which is the colour of thin haze; N×h×w×1."""
    max_blueness = MAX_BLUENESS_RATIO * tf.nn.relu(_measure_blueness(inputs.hazy_blocks))
    return inputs.ridge_mask * tf.nn.relu(_measure_blueness(inputs.result_blocks) - max_blueness)


def compute_hue_shift_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize a change of chromaticity in tinted light, such as a violet rim in dust; N×h×w×3."""
    result_luminance = tf.stop_gradient(compute_channel_mean(inputs.result_blocks))
    hazy_luminance = compute_channel_mean(inputs.hazy_blocks) + LUMINANCE_EPSILON
    luminance_ratio = tf.clip_by_value(result_luminance / hazy_luminance, 0, MAX_LUMINANCE_RATIO)
    shift = inputs.result_blocks - luminance_ratio * inputs.hazy_blocks
    return _compute_colour_weight(inputs) * tf.abs(shift - compute_channel_mean(shift))


def compute_smoothness_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize a result that differs from a blurred field's, since haze is smooth; N×H×W×3."""
    blurred_field = {
        **inputs.field,
        "gain": box_filter(inputs.field["gain"], SMOOTHING_WINDOW),
        "offset": box_filter(inputs.field["offset"], SMOOTHING_WINDOW),
    }
    return tf.abs(inputs.result - apply_field(inputs.hazy, blurred_field))


def compute_camera_curve_loss(inputs: PriorInputs) -> tf.Tensor:
    """Penalize a curvature that differs from a typical camera's; N×1×1×1."""
    return tf.abs(inputs.trainable_curvature - CAMERA_CURVATURE)


PRIORS = (
    Prior("dark_channel", compute_dark_channel_loss, 0.06, Lighting.UNIFORM),
    Prior("night_contrast", compute_night_contrast_loss, 0.08, Lighting.NIGHT),
    Prior("night_glow", compute_night_glow_loss, 0.6, Lighting.NIGHT),
    Prior("airlight", compute_airlight_loss, 0.3, Lighting.UNIFORM),
    Prior("under_exposure", compute_under_exposure_loss, 0.6, Lighting.ANY),
    Prior("crushed_shadow", compute_crushed_shadow_loss, 7.0, Lighting.ANY),
    Prior("sky_change", compute_sky_change_loss, 0.3, Lighting.UNIFORM),
    Prior("sky_noise", compute_sky_noise_loss, 0.015, Lighting.ANY),
    Prior("opaque_sky", compute_opaque_sky_loss, 0.08, Lighting.UNIFORM),
    Prior("visible_ground", compute_visible_ground_loss, 0.06, Lighting.UNIFORM),
    Prior("halo", compute_halo_loss, 5.0, Lighting.ANY),
    Prior("colour_cast", compute_colour_cast_loss, 1.0, Lighting.DAYLIGHT),
    Prior("blue_ridge", compute_blue_ridge_loss, 0.4, Lighting.DAYLIGHT),
    Prior("hue_shift", compute_hue_shift_loss, 1.0, Lighting.TINTED),
    Prior("smoothness", compute_smoothness_loss, 0.2, Lighting.ANY),
    Prior("camera_curve", compute_camera_curve_loss, 0.05, Lighting.ANY),
)


def compute_prior_losses(inputs: PriorInputs) -> Tensors:
    """Compute each prior's weighted scalar loss. Photos of other lighting contribute 0."""
    masks = {
        Lighting.DAYLIGHT: 1 - inputs.is_dust - inputs.is_night,
        Lighting.DUST: inputs.is_dust,
        Lighting.NIGHT: inputs.is_night,
    }
    terms = {}
    for prior in PRIORS:
        mask = sum(masks[lighting] for lighting in prior.lighting)
        mean_error = tf.reduce_mean(mask * prior.compute_loss(inputs))
        terms[f"prior_{prior.name}"] = prior.weight * mean_error
    return terms


def _measure_blueness(colours: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(colours * BLUE_AXIS, axis=3, keepdims=True)


def _compute_colour_weight(inputs: PriorInputs) -> tf.Tensor:
    """Weight colour errors more in the sky than on the ground."""
    return SKY_COLOUR_WEIGHT - GROUND_COLOUR_DISCOUNT * inputs.ground_mask


def _compute_non_lamp_mask(inputs: PriorInputs) -> tf.Tensor:
    brightest_channel = tf.reduce_max(inputs.hazy_blocks, axis=3, keepdims=True)
    return ramp_between(brightest_channel, *NON_LAMP_RAMP)

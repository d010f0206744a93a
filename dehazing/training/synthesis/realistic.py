"""Renders a haze layout with illumination, a tone curve and camera degradations."""

import math

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.imaging.scattering import MAX_CURVATURE, apply_haze, delinearize, linearize
from dehazing.training.nn.filters import brighten_images, compute_channel_mean, compute_spatial_mean
from dehazing.training.synthesis.augmentation import jitter_colour
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.config import SynthesisConfig
from dehazing.training.synthesis.degradations import degrade_images
from dehazing.training.synthesis.illumination import (
    DAYLIGHT_LEVEL,
    Illumination,
    sample_illumination,
)
from dehazing.training.synthesis.layout import HazeLayout
from dehazing.training.synthesis.rng import Octave, StatelessRng

CURVATURE_RANGE = (0.35, MAX_CURVATURE)
CURVATURE_THINNING = 0.3  # The same density is more visible in linear light, so it is reduced.
PATCH_OCTAVES = (Octave(4, 1.0), Octave(9, 0.5))
PATCH_AMPLITUDE_RANGE = (0.2, 0.6)  # Of the density's logarithm.
RESIDUAL_AIRLIGHT_RANGE = (0.65, 1)
RESIDUAL_TINT_SIGMA = 0.015

MIN_RECOVERABLE_TRANSMISSION = 0.13  # Below it, full recovery would mostly amplify noise.
TRANSMISSION_EPSILON = 1e-3

MAX_EXPOSURE_GAIN = 2.5
EXPOSURE_SHOULDER = 0.7
BRIGHTNESS_EPSILON = 0.01
DIM_LIGHT_EXPONENT = 0.3  # How strongly the minimum brightness follows a dim airlight.
HAZINESS_SLOPE = 2.5  # The gain applies fully above a mean opacity of 1 / this.
DUSK_GAIN_EXPONENT = 0.45


def synthesize_realistic_haze(
    layout: HazeLayout, rng: StatelessRng, config: SynthesisConfig
) -> TrainingBatch:
    """Add the haze of `layout` to its scenes, with the effects that `config` enables."""
    has_haze = 1 - rng.bernoulli(config.clear_share)
    curvature = _sample_curvature(layout, rng)
    density = _add_patches(layout.density, config.patchy_share, rng)
    transmission = tf.exp(-has_haze * (1 - CURVATURE_THINNING * curvature) * density)

    clear = _add_residual_haze(layout, has_haze, rng)
    light = sample_illumination(layout, transmission, config, rng)
    clear = jitter_colour(clear, rng.bernoulli(config.exposure_share), rng)
    clear = tf.clip_by_value(clear * light.scene_gain, 0, 1)
    hazy = _apply_linear_haze(clear, transmission, light.airlight, curvature)
    hazy = degrade_images(hazy, rng, config)

    gain = lerp(_compute_recoverable_gain(transmission), 1, layout.preserved_sky)
    target_transmission = transmission * gain
    clear = _expose_for_ground(clear, transmission, target_transmission, light, layout)
    target = _apply_linear_haze(clear, target_transmission, light.airlight, curvature)
    target = _expose_for_dusk(target, transmission, light, layout)
    return TrainingBatch(
        hazy,
        target=lerp(hazy, target, has_haze),
        density=tf.math.log(gain),
        transmission=transmission * (1 - has_haze * layout.preserved_sky),
        curvature=curvature,
    )


def _sample_curvature(layout: HazeLayout, rng: StatelessRng) -> tf.Tensor:
    curvature = rng.uniform(*CURVATURE_RANGE)
    is_straight = rng.bernoulli(1 - layout.tone_curve_probability)
    return curvature * (1 - is_straight)


def _add_patches(density: tf.Tensor, probability: float, rng: StatelessRng) -> tf.Tensor:
    noise = rng.fractal_noise(PATCH_OCTAVES, density)
    log_scale = noise * rng.uniform(*PATCH_AMPLITUDE_RANGE) * rng.bernoulli(probability)
    return density * tf.exp(log_scale)


def _add_residual_haze(layout: HazeLayout, has_haze: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    airlight = rng.uniform(*RESIDUAL_AIRLIGHT_RANGE) * tf.exp(rng.log_tint(RESIDUAL_TINT_SIGMA))
    return apply_haze(layout.clear, tf.exp(-has_haze * layout.residual_density), airlight)


def _apply_linear_haze(
    clear: tf.Tensor, transmission: tf.Tensor, airlight: tf.Tensor, curvature: tf.Tensor
) -> tf.Tensor:
    """Apply the scattering model in linear light, before a tone curve of `curvature`."""
    linear = apply_haze(linearize(clear, curvature), transmission, linearize(airlight, curvature))
    return delinearize(linear, curvature, tf)


def _compute_recoverable_gain(transmission: tf.Tensor) -> tf.Tensor:
    """Return 1 / `transmission`, falling linearly to 1 below `MIN_RECOVERABLE_TRANSMISSION`.

    So nearly opaque regions stay hazy in the target, and an opaque sky is unchanged.
    """
    slope = (1 / MIN_RECOVERABLE_TRANSMISSION - 1) / MIN_RECOVERABLE_TRANSMISSION
    full_gain = 1 / tf.maximum(transmission, TRANSMISSION_EPSILON)
    return tf.minimum(full_gain, 1 + slope * transmission)


def _expose_for_ground(
    clear: tf.Tensor,
    transmission: tf.Tensor,
    target_transmission: tf.Tensor,
    light: Illumination,
    layout: HazeLayout,
) -> tf.Tensor:
    """Brighten dark ground towards `light.min_brightness`.

    The camera metered on the bright haze, and would have chosen a higher exposure without it.
    """
    ground_weight = target_transmission * (1 - layout.preserved_sky)
    pixel_weight = 1 / math.prod(clear.shape[1:3])  # Keeps the divisor positive without ground.
    weighted_brightness = compute_spatial_mean(ground_weight * compute_channel_mean(clear))
    brightness = weighted_brightness / (compute_spatial_mean(ground_weight) + pixel_weight)

    relative_level = tf.minimum(light.level / DAYLIGHT_LEVEL, 1)
    target_brightness = light.min_brightness * relative_level**DIM_LIGHT_EXPONENT
    haziness = tf.minimum(HAZINESS_SLOPE * (1 - compute_spatial_mean(transmission)), 1)
    gain = target_brightness / (brightness + BRIGHTNESS_EPSILON)
    gain = tf.clip_by_value(gain, 1, MAX_EXPOSURE_GAIN) ** haziness
    return lerp(brighten_images(clear, gain, EXPOSURE_SHOULDER), clear, layout.preserved_sky)


def _expose_for_dusk(
    target: tf.Tensor, transmission: tf.Tensor, light: Illumination, layout: HazeLayout
) -> tf.Tensor:
    """Brighten targets in dim fog, where the airlight was most of the image's brightness."""
    fog_opacity = layout.is_fog * (1 - compute_spatial_mean(transmission))
    gain = tf.maximum(DAYLIGHT_LEVEL / light.level, 1) ** (DUSK_GAIN_EXPONENT * fog_opacity)
    return tf.minimum(target * gain, 1)

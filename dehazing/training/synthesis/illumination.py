"""The light of a hazy scene: day, dusk, blue haze, dust, backlight and night."""

from typing import NamedTuple

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import (
    average_pool,
    box_filter,
    compute_channel_mean,
    compute_spatial_mean,
    upsample,
)
from dehazing.training.synthesis.augmentation import DISTANCE_BLUE_LOG_TINT
from dehazing.training.synthesis.config import SynthesisConfig
from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.layout import HazeLayout
from dehazing.training.synthesis.rng import StatelessRng

DAYLIGHT_LEVEL = 0.75
DAY_AIRLIGHT_RANGE = (0.72, 1.15)  # It is clipped to 1, as daytime airlight often is.
DUSK_AIRLIGHT_RANGE = (0.25, 0.9)
DUSK_SCENE_EXPONENT_RANGE = (0.3, 1)  # The scene's gain is the airlight to this power.
WARM_LOG_TINT = (0.06, 0, -0.08)  # One standard deviation of a tinted airlight's colour.
AIRLIGHT_TINT_SIGMA = 0.015
SMOKE_PROBABILITY = 0.15  # Of dusk scenes. It also models a wrong white balance.
SMOKE_TINT_SCALE = 2.5
FOG_TINT_SCALE = 0.4  # Relative to dusk.
FOG_SHADE_RANGE = (0, 0.3)
AIRLIGHT_NOISE_KNOT_COUNT = 3
DUSK_NOISE_AMPLITUDE = 0.08  # Of the airlight's logarithm.
FOG_NOISE_AMPLITUDE = 0.04
DIM_MIN_BRIGHTNESS = 0.42  # Of the target's ground, where the airlight is dim or backlit.

BLUE_AIRLIGHT_RANGE = (0.6, 1)
BLUENESS_RANGE = (0.1, 1.1)
BLUE_TINT_SIGMA = 0.025
PALING_RANGE = (0, 1.4)  # Above 1, the tint of opaque haze is inverted to brown.

DUST_LOG_TINT = (0.0, -0.35, -1.2)
DUST_TINT_SIGMA = 0.08
DUST_STRENGTH_RANGE = (0.35, 1.1)  # It is squared, because pale dust is the most common.
DUST_SCENE_EXPONENT_RANGE = (0.4, 0.95)

SUN_X_RANGE = (-0.2, 1.2)  # In image widths.
SUN_Y_RANGE = (-0.3, 0.45)  # In image heights.
SUN_RADIUS_RANGE = (0.25, 0.9)
SUN_LOG_TINT = (0.0, -0.06, -0.2)
SUN_WARMTH_RANGE = (0, 1.5)
SHADED_AIRLIGHT_SCALE_RANGE = (0.55, 0.95)

MAX_NIGHT_BRIGHTNESS = 0.23  # The mean value below which a clear photo can serve as a night scene.
NIGHT_AIRLIGHT_RANGE = (0.1, 0.6)
NIGHT_LOG_TINT = (0.3, 0.0, -0.55)  # Sodium lamps; its negative is the blue of LEDs and twilight.
NIGHT_WARMTH_MEAN = 0.4
NIGHT_WARMTH_SIGMA = 0.8
NIGHT_TINT_SIGMA = 0.08
NIGHT_SCENE_EXPONENT_RANGE = (0.4, 0.95)
NIGHT_NOISE_AMPLITUDE = 0.25
NIGHT_MIN_BRIGHTNESS = 0.18
LAMP_THRESHOLD = 0.55
GLOW_BLOCK_SIZE = 4  # In pixels.
GLOW_WINDOWS = (7, 19)  # In blocks.
GLOW_STRENGTH_RANGE = (0.05, 0.45)
GLOW_EPSILON = 1e-4


class Illumination(NamedTuple):
    """The light of a batch of N scenes, as float32 tensors.

    Attributes:
        airlight: N×H×W×3, in [0, 1].
        scene_gain: N×1×1×3. It gives the scene part of the airlight's dimness and tint.
        level: N×1×1×1, the airlight's nominal brightness. Targets in fog are brightened if it
            is below `DAYLIGHT_LEVEL`.
        min_brightness: N×1×1×1, the brightness that the target's ground is raised to.
    """

    airlight: tf.Tensor
    scene_gain: tf.Tensor
    level: tf.Tensor
    min_brightness: tf.Tensor


def sample_illumination(
    layout: HazeLayout, transmission: tf.Tensor, config: SynthesisConfig, rng: StatelessRng
) -> Illumination:
    """Sample each scene's light. `transmission` is N×H×W×1, in [0, 1]."""
    light = _sample_day_or_dusk(layout, config, rng)
    airlight = lerp(light.airlight, _sample_blue_airlight(transmission, rng), layout.is_blue)
    light = light._replace(airlight=tf.minimum(airlight, 1))
    if config.dust_probability:
        is_dusty = (1 - layout.is_blue) * rng.bernoulli(config.dust_probability)
        light = add_dust(light, is_dusty, rng)
    if config.backlight_probability:
        light = add_backlight(light, rng.bernoulli(config.backlight_probability), rng)
    if config.glow_probability:
        brightness = compute_spatial_mean(compute_channel_mean(layout.clear))
        is_dark = tf.cast(brightness < MAX_NIGHT_BRIGHTNESS, tf.float32)
        is_night = is_dark * rng.bernoulli(config.glow_probability)
        light = add_night_glow(light, layout.clear, is_night, rng)
    return light


def _sample_day_or_dusk(
    layout: HazeLayout, config: SynthesisConfig, rng: StatelessRng
) -> Illumination:
    """Sample grey daylight or, with the probabilities in `config`, dim and tinted light."""
    dusk_probability = lerp(config.dusk_share, config.night_share, layout.is_fog)
    is_dusk = (1 - layout.is_blue) * rng.bernoulli(dusk_probability)
    day_level = tf.minimum(rng.uniform(*DAY_AIRLIGHT_RANGE), 1)
    level = lerp(day_level, rng.uniform(*DUSK_AIRLIGHT_RANGE), is_dusk)

    log_tint = rng.normal() * WARM_LOG_TINT + rng.log_tint(AIRLIGHT_TINT_SIGMA)
    log_tint *= lerp(1, SMOKE_TINT_SCALE, is_dusk * rng.bernoulli(SMOKE_PROBABILITY))
    colour = level * tf.exp(tf.maximum(is_dusk, FOG_TINT_SCALE * layout.is_fog) * log_tint)
    amplitude = tf.maximum(DUSK_NOISE_AMPLITUDE * is_dusk, FOG_NOISE_AMPLITUDE * layout.is_fog)
    noise = rng.smooth_noise(AIRLIGHT_NOISE_KNOT_COUNT, layout.clear)
    airlight = colour * tf.exp(amplitude * noise)

    shade = 1 - layout.is_fog * rng.uniform(*FOG_SHADE_RANGE)
    scene_gain = shade * colour ** (is_dusk * rng.uniform(*DUSK_SCENE_EXPONENT_RANGE))
    light = Illumination(airlight, scene_gain, level, layout.min_brightness)
    return _raise_min_brightness(light, tf.cast(level < DAY_AIRLIGHT_RANGE[0], tf.float32))


def _sample_blue_airlight(transmission: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample an N×H×W×3 airlight that is blue in thin haze, and pale or brown at the horizon."""
    log_tint = rng.uniform(*BLUENESS_RANGE) * DISTANCE_BLUE_LOG_TINT + rng.log_tint(BLUE_TINT_SIGMA)
    paling = rng.uniform(*PALING_RANGE) * (1 - transmission) ** 2
    return rng.uniform(*BLUE_AIRLIGHT_RANGE) * tf.exp(log_tint * (1 - paling))


def add_dust(light: Illumination, selected: tf.Tensor, rng: StatelessRng) -> Illumination:
    """Tint the light yellow or orange where the N×1×1×1 `selected` is 1. Dust absorbs blue."""
    strength = selected * rng.uniform(*DUST_STRENGTH_RANGE) ** 2
    log_tint = strength * (DUST_LOG_TINT + rng.log_tint(DUST_TINT_SIGMA))
    return light._replace(
        airlight=tf.minimum(light.airlight * tf.exp(log_tint), 1),
        scene_gain=light.scene_gain * tf.exp(log_tint * rng.uniform(*DUST_SCENE_EXPONENT_RANGE)),
    )


def add_backlight(light: Illumination, selected: tf.Tensor, rng: StatelessRng) -> Illumination:
    """Make the airlight brighter and warmer towards a sun, where the N×1×1×1 `selected` is 1."""
    y, x = make_coordinates(light.airlight)
    squared_distance = (y - rng.uniform(*SUN_Y_RANGE)) ** 2 + (x - rng.uniform(*SUN_X_RANGE)) ** 2
    sun_weight = tf.exp(-squared_distance / rng.uniform(*SUN_RADIUS_RANGE) ** 2)
    sunlight = tf.exp(rng.uniform(*SUN_WARMTH_RANGE) * SUN_LOG_TINT)
    shaded_airlight = light.airlight * rng.uniform(*SHADED_AIRLIGHT_SCALE_RANGE)
    backlit = lerp(shaded_airlight, sunlight, sun_weight)
    light = light._replace(airlight=lerp(light.airlight, backlit, selected))
    return _raise_min_brightness(light, selected)


def add_night_glow(
    light: Illumination, clear: tf.Tensor, selected: tf.Tensor, rng: StatelessRng
) -> Illumination:
    """Replace the light by dim ambient light and a glow around the highlights of `clear`.

    `clear` is N×H×W×3, in [0, 1]. Only images whose N×1×1×1 `selected` is 1 change.
    """
    lamps = average_pool(tf.nn.relu(clear - LAMP_THRESHOLD) ** 2, GLOW_BLOCK_SIZE)
    glow = 0.0
    for window in GLOW_WINDOWS:
        blurred = box_filter(box_filter(lamps, window), window)
        peak = tf.reduce_max(blurred, [1, 2, 3], keepdims=True)
        glow += rng.uniform(*GLOW_STRENGTH_RANGE) * blurred / (peak + GLOW_EPSILON)

    ambient = rng.log_uniform(*NIGHT_AIRLIGHT_RANGE)
    ambient *= tf.exp(NIGHT_NOISE_AMPLITUDE * rng.smooth_noise(AIRLIGHT_NOISE_KNOT_COUNT, clear))
    warmth = NIGHT_WARMTH_MEAN + NIGHT_WARMTH_SIGMA * rng.normal()
    log_tint = warmth * NIGHT_LOG_TINT + rng.log_tint(NIGHT_TINT_SIGMA)
    log_tint -= tf.reduce_max(log_tint, axis=3, keepdims=True)
    night = Illumination(
        airlight=tf.minimum(ambient + upsample(glow, *clear.shape[1:3]), 1) * tf.exp(log_tint),
        scene_gain=tf.exp(log_tint * rng.uniform(*NIGHT_SCENE_EXPONENT_RANGE)),
        level=DAYLIGHT_LEVEL,  # Disables the brightening of dusk, so the target stays dark.
        min_brightness=NIGHT_MIN_BRIGHTNESS,
    )
    return Illumination(*(lerp(old, new, selected) for old, new in zip(light, night, strict=True)))


def _raise_min_brightness(light: Illumination, selected: tf.Tensor) -> Illumination:
    # Scenes with measured depth have a minimum of 0: like the benchmarks, they keep their exposure.
    raised = tf.sign(light.min_brightness) * selected * DIM_MIN_BRIGHTNESS
    return light._replace(min_brightness=tf.maximum(light.min_brightness, raised))

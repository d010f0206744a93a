"""The spatial distribution of haze, from measured depth or from a photo's estimated depth."""

from typing import NamedTuple

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import box_filter
from dehazing.training.synthesis import augmentation
from dehazing.training.synthesis.config import SynthesisConfig
from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.distance import perturb_distance, sample_photo_distance
from dehazing.training.synthesis.ridges import add_ridges
from dehazing.training.synthesis.rng import Octave, Range, StatelessRng
from dehazing.training.synthesis.skyline import add_skyline

INDOOR_TONE_CURVE_PROBABILITY = 0.1
FOREST_PROBABILITY = 0.3  # Of photos in blue haze.
FAR_GROUND_SLOPE = 1.6  # Existing haze is removed fully beyond a distance of 1 / this.
FOG_SKY_DENSITY_RANGE = (3.5, 6)
ZENITH_THINNING_RANGE = (0, 0.9)
ALTITUDE_RADIUS_DIVISOR = 4  # The sky mask's blur radius is the image height divided by this.
FOG_RIDGE_WEIGHT = 0.3  # The probability of ridges in fog, relative to that in blue haze.
RIDGE_RESIDUAL_DENSITY = 0.3  # Without residual haze, the target's ridges would have no edges.

RESIDUAL_PROBABILITY = 0.7  # Of dulled photos in thin haze.
GROUND_RESIDUAL_RANGE = (0, 0.7)  # Its square is the density at a distance of 1.
SKY_RESIDUAL_RANGE = (0, 2)  # Its square is the density that the sky adds.

# The top edge of a pasted foreground, in image heights. `BLUE_*` applies in blue haze.
FOREGROUND_TOP_RANGE = (0.6, 1)
BLUE_FOREGROUND_RISE = 0.15
BLUE_FOREGROUND_TILT_SIGMA = 0.4
FOREGROUND_ROUGHNESS = 0.33
BLUE_FOREGROUND_ROUGHNESS = 0.15
FOREGROUND_OUTLINE_OCTAVES = (Octave(5, 1.0), Octave(16, 0.3))
FOREGROUND_EDGE_SHARPNESS = 30
BLUE_FOREGROUND_EXTRA_WEIGHT = 1.5  # Blue haze multiplies --foreground_share by 1 + this.
# The density on a pasted foreground, relative to the image's minimum.
THIN_FOREGROUND_DENSITY_RANGE = (0.6, 1)
HAZY_FOREGROUND_PROBABILITY = 0.5  # In fog. Otherwise the density is 0.
BLUE_HAZY_FOREGROUND_REDUCTION = 0.3  # Subtracted from that probability.


class HazeType(NamedTuple):
    """The parameters of one type of haze on photos.

    Attributes:
        far_density_range: The optical density at a distance of 1.
        near_fraction_range: The fraction of that density at the camera. Below 0, the haze starts
            at some distance.
        tone_curve_probability: How often the haze is added in linear light. The benchmarks add it
            to encoded pixel values.
        min_brightness: The brightness that the target's ground is raised to.
    """

    far_density_range: Range
    near_fraction_range: Range
    tone_curve_probability: float
    min_brightness: float


THIN_HAZE = HazeType((0.2, 1.6), (0.25, 1), tone_curve_probability=0.25, min_brightness=0.22)
BLUE_HAZE = HazeType((0.5, 2.8), (-0.25, 0.6), tone_curve_probability=0.9, min_brightness=0.3)
FOG = HazeType((0.8, 4), (-0.12, 0.4), tone_curve_probability=0.9, min_brightness=0.39)


class HazeLayout(NamedTuple):
    """N clear scenes and the haze to add to them. A float applies to the whole batch.

    Attributes:
        clear: N×H×W×3, in [0, 1].
        density: N×H×W×1, the optical density β·d.
        residual_density: N×H×W×1, the density of additional haze that the target keeps.
        is_fog: N×1×1×1, with 1 where fog hides the sky.
        is_blue: N×1×1×1, with 1 where the haze is that of a far distance in daylight.
        preserved_sky: N×H×W×1 mask, in [0, 1], of the sky whose haze the target keeps.
        min_brightness: N×1×1×1, as in `HazeType`.
        tone_curve_probability: N×1×1×1, as in `HazeType`.
    """

    clear: tf.Tensor
    density: tf.Tensor
    residual_density: tf.Tensor | float = 0.0
    is_fog: tf.Tensor | float = 0.0
    is_blue: tf.Tensor | float = 0.0
    preserved_sky: tf.Tensor | float = 0.0
    min_brightness: tf.Tensor | float = 0.0
    tone_curve_probability: tf.Tensor | float = 0.0


def sample_scene_layout(
    rng: StatelessRng, beta_range: Range, clear: tf.Tensor, depth: tf.Tensor
) -> HazeLayout:
    """Sample haze for N×H×W×3 `clear` scenes with measured N×H×W×1 `depth`, both in [0, 1]."""
    density = depth * rng.uniform(*beta_range)
    return HazeLayout(clear, density, tone_curve_probability=INDOOR_TONE_CURVE_PROBABILITY)


def sample_photo_layout(
    rng: StatelessRng,
    config: SynthesisConfig,
    clear: tf.Tensor,
    sky: tf.Tensor,
    inverse_depth: tf.Tensor,
    other: tf.Tensor,
) -> HazeLayout:
    """Sample thin haze, blue haze or fog for each photo, and augment its content to match.

    Args:
        rng: A generator for N images.
        config: The probability of each effect.
        clear: N×H×W×3, in [0, 1].
        sky: N×H×W×1 mask, in [0, 1].
        inverse_depth: N×H×W×1, as `sample_photo_distance` takes it.
        other: Unrelated N×H×W×3 photos in [0, 1], for foregrounds and the texture of ridges.
    """
    is_fog = rng.bernoulli(config.deep_share)
    is_blue = rng.bernoulli(config.blue_share) * (1 - is_fog)
    is_forest = is_blue * rng.bernoulli(FOREST_PROBABILITY)
    is_dull = rng.bernoulli(config.plain_share)

    def select_by_type(
        thin: tf.Tensor | float, blue: tf.Tensor | float, fog: tf.Tensor | float
    ) -> tf.Tensor:
        return lerp(lerp(thin, blue, is_blue), fog, is_fog)

    clear = augmentation.reduce_vividness(clear, is_dull, rng)
    has_skyline = rng.bernoulli(config.skyline_share)
    clear, sky = add_skyline(clear, sky, has_skyline, is_urban=1 - is_forest, rng=rng)
    distance = sample_photo_distance(inverse_depth, sky, rng)
    ridge_mask = 0.0
    if config.ridge_probability:
        ridge_weight = lerp(is_blue, FOG_RIDGE_WEIGHT, is_fog)
        has_ridges = rng.bernoulli(config.ridge_probability * ridge_weight)
        clear, sky, distance, ridge_mask = add_ridges(clear, sky, distance, other, has_ridges, rng)

    density = select_by_type(
        thin=_sample_thin_density(distance, config.loose_share, rng),
        blue=_sample_blue_density(distance, sky, rng),
        fog=_sample_fog_density(distance, sky, rng),
    )
    far_ground = tf.nn.relu(1 - sky - ridge_mask) * tf.minimum(FAR_GROUND_SLOPE * distance, 1)
    clear = augmentation.remove_existing_haze(clear, (is_fog + is_blue) * far_ground)
    clear = augmentation.add_forest(clear, is_forest * distance * (1 - sky), rng)

    is_thin = 1 - is_fog - is_blue
    residual_density = is_dull * is_thin * _sample_residual_density(distance, sky, rng)
    residual_density += RIDGE_RESIDUAL_DENSITY * ridge_mask * distance**2
    layout = HazeLayout(
        clear,
        density,
        residual_density,
        is_fog,
        is_blue,
        preserved_sky=is_blue * sky,
        min_brightness=select_by_type(
            THIN_HAZE.min_brightness, BLUE_HAZE.min_brightness, FOG.min_brightness
        ),
        tone_curve_probability=select_by_type(
            THIN_HAZE.tone_curve_probability,
            BLUE_HAZE.tone_curve_probability,
            FOG.tone_curve_probability,
        ),
    )
    return _paste_foreground(layout, other, config.foreground_share, rng)


def _sample_density(distance: tf.Tensor, haze_type: HazeType, rng: StatelessRng) -> tf.Tensor:
    fraction = tf.nn.relu(lerp(rng.uniform(*haze_type.near_fraction_range), 1, distance))
    return rng.log_uniform(*haze_type.far_density_range) * fraction


def _sample_thin_density(
    distance: tf.Tensor, perturbation_probability: float, rng: StatelessRng
) -> tf.Tensor:
    is_perturbed = rng.bernoulli(perturbation_probability)
    distance = lerp(distance, perturb_distance(distance, rng), is_perturbed)
    return _sample_density(distance, THIN_HAZE, rng)


def _sample_blue_density(distance: tf.Tensor, sky: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    # The density is continuous across the skyline, so errors in `sky` leave no visible edge.
    blur_radius = sky.shape[1] // ALTITUDE_RADIUS_DIVISOR
    altitude = tf.nn.relu(2 * box_filter(sky, 2 * blur_radius + 1) - 1)
    density = _sample_density(distance, BLUE_HAZE, rng)
    return density * (1 - rng.uniform(*ZENITH_THINNING_RANGE) * altitude)


def _sample_fog_density(distance: tf.Tensor, sky: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    return _sample_density(distance, FOG, rng) + sky * rng.uniform(*FOG_SKY_DENSITY_RANGE)


def _sample_residual_density(distance: tf.Tensor, sky: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Sample the slight distance haze that an ordinary photo has even on a clear day."""
    ground_density = rng.uniform(*GROUND_RESIDUAL_RANGE) ** 2 * distance
    sky_density = sky * rng.uniform(*SKY_RESIDUAL_RANGE) ** 2
    return (ground_density + sky_density) * rng.bernoulli(RESIDUAL_PROBABILITY)


def _paste_foreground(
    layout: HazeLayout, other: tf.Tensor, probability: float, rng: StatelessRng
) -> HazeLayout:
    """Paste the lower part of `other` as a near object.

    Models tend to leave halos at such depth edges, and to underestimate the haze behind them.
    """
    is_blue = layout.is_blue
    mask = _sample_foreground_mask(layout, rng)
    mask *= rng.bernoulli(probability * (1 + BLUE_FOREGROUND_EXTRA_WEIGHT * is_blue))

    hazy_probability = HAZY_FOREGROUND_PROBABILITY - BLUE_HAZY_FOREGROUND_REDUCTION * is_blue
    fog_or_blue_fraction = rng.uniform(0, 1) * rng.bernoulli(hazy_probability)
    thin_fraction = rng.uniform(*THIN_FOREGROUND_DENSITY_RANGE)
    density_fraction = lerp(thin_fraction, fog_or_blue_fraction, layout.is_fog + is_blue)
    foreground_density = density_fraction * tf.reduce_min(layout.density, [1, 2], keepdims=True)
    return layout._replace(
        clear=lerp(layout.clear, other, mask),
        density=lerp(layout.density, foreground_density, mask),
        residual_density=layout.residual_density * (1 - mask),
        preserved_sky=layout.preserved_sky * (1 - mask),
    )


def _sample_foreground_mask(layout: HazeLayout, rng: StatelessRng) -> tf.Tensor:
    """Sample an N×H×W×1 mask of the image's bottom, with a sharp and irregular top edge."""
    is_blue = layout.is_blue
    y, x = make_coordinates(layout.clear)
    tilted_y = y + is_blue * rng.normal() * BLUE_FOREGROUND_TILT_SIGMA * (x - 0.5)
    top_y = rng.uniform(*FOREGROUND_TOP_RANGE) - BLUE_FOREGROUND_RISE * is_blue
    roughness = lerp(FOREGROUND_ROUGHNESS, BLUE_FOREGROUND_ROUGHNESS, is_blue)
    noise = rng.fractal_noise(FOREGROUND_OUTLINE_OCTAVES, tilted_y)
    signed_distance = noise + (tilted_y - top_y) / roughness
    return tf.clip_by_value(FOREGROUND_EDGE_SHARPNESS * signed_distance, 0, 1)

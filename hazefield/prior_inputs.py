"""What the priors measure in a real hazy photo and its field."""

import tensorflow as tf

from dehazing.imaging.scattering import linearize
from dehazing.training.nn.filters import (
    average_pool,
    box_filter,
    compute_channel_mean,
    compute_dark_channel,
    compute_spatial_mean,
    ramp_between,
)
from dehazing.training.nn.tensors import Tensors
from hazefield.field import CELL_SIZE, apply_field

BLOCK_SIZE = 8  # In pixels.
CELLS_PER_BLOCK = BLOCK_SIZE // CELL_SIZE
AIRLIGHT_SHARPNESS = 30  # The inverse temperature of the softmax over the blocks' dark channels.
AIRLIGHT_EPSILON = 1e-3  # The airlight is a divisor.
REMOVED_HAZE_FRACTION = 0.86  # The dark channel prior's ω, which is 0.95 in its paper.
MIN_DENSITY_WINDOW = 3  # In blocks.
ROUGHNESS_WINDOW = 3  # In pixels.
MAX_NIGHT_BRIGHTNESS = 0.22  # The mean pixel value of the photo.
MIN_DUST_WARMTH = 0.2  # The natural logarithm of the airlight's ratio of red to blue.
# Each pair gives the values at which a mask is 0 and 1.
TEXTURE_ROUGHNESS_RAMP = (0.001, 0.003)  # The mean absolute high-pass luminance.
GROUND_BRIGHTNESS_RAMP = (0.96, 0.86)  # Of the brightest channel, relative to the airlight's.
RIDGE_BRIGHTNESS_RAMP = (0.95, 0.85)  # Of the mean of the channels, relative to the airlight's.


class PriorInputs:
    """A batch of real hazy photos, their fields, and masks of what the photos show.

    All tensors are float32. h×w is the number of blocks of `BLOCK_SIZE`×`BLOCK_SIZE` pixels, and
    each mask is N×h×w×1 in [0, 1].

    Attributes:
        hazy: The N×H×W×3 photos, in [0, 1].
        field: Their fields, without a gradient through "curvature".
        trainable_curvature: The N×1×1×1 curvature, with its gradient.
        result: The N×H×W×3 dehazed photos, unclipped.
        hazy_blocks: N×h×w×3 block means of `hazy`.
        result_blocks: N×h×w×3 block means of `result`.
        gain: N×h×w×3 block means of the field's gain.
        offset: N×h×w×3 block means of its offset.
        transmission: N×h×w×1 block means of its transmission.
        density: The N×h×w×1 logarithm of the mean gain.
        dark_channel: The N×h×w×1 minimum of `hazy` over each block and all channels.
        airlight: The N×1×1×3 estimate of the airlight, linearized.
        normalized_dark_channel: The N×h×w×1 dark channel of the linearized photo divided by
            `airlight`, in [0, 1]. It estimates one minus the transmission.
        min_density: The N×h×w×1 density that the dark channel prior would remove.
        is_night: N×1×1×1; 1 for night photos, and otherwise 0.
        is_dust: N×1×1×1; 1 for other photos with a warm airlight, and otherwise 0.
        texture_mask: Blocks with fine detail.
        ridge_mask: Labelled far ground that is darker than the airlight.
        sky_mask: Smooth, bright blocks that are not ridges.
        open_sky_mask: Sky with nothing but sky above it.
        ground_mask: Ridges, and blocks that are too dark to be sky.
    """

    def __init__(self, hazy: tf.Tensor, field: Tensors, far_ground: tf.Tensor) -> None:
        """Measure N×H×W×3 `hazy` photos in [0, 1], whose N×H×W×1 `far_ground` masks may be 0."""
        # Only the camera-curve prior trains the curvature. The others would exploit it.
        self.trainable_curvature = field["curvature"]
        curvature = tf.stop_gradient(field["curvature"])
        self.hazy = hazy
        self.field = {**field, "curvature": curvature}
        self.result = apply_field(hazy, self.field)

        self.hazy_blocks = average_pool(hazy, BLOCK_SIZE)
        self.result_blocks = average_pool(self.result, BLOCK_SIZE)
        self.gain = average_pool(field["gain"], CELLS_PER_BLOCK)
        self.offset = average_pool(field["offset"], CELLS_PER_BLOCK)
        self.transmission = average_pool(field["transmission"], CELLS_PER_BLOCK)
        self.density = tf.math.log(compute_channel_mean(self.gain))

        self.dark_channel = compute_dark_channel(hazy, BLOCK_SIZE)
        airlight_pixel = _estimate_airlight(self.hazy_blocks, self.dark_channel)
        self.airlight = linearize(airlight_pixel, curvature)
        # Dividing each channel by the airlight's makes this valid for haze of any colour.
        normalized = linearize(hazy, curvature) / self.airlight
        self.normalized_dark_channel = tf.minimum(compute_dark_channel(normalized, BLOCK_SIZE), 1)
        prior_transmission = 1 - REMOVED_HAZE_FRACTION * self.normalized_dark_channel
        self.min_density = box_filter(-tf.math.log(prior_transmission), MIN_DENSITY_WINDOW)

        self.is_night, self.is_dust = _classify_lighting(hazy, airlight_pixel)
        self._compute_masks(airlight_pixel, average_pool(far_ground, BLOCK_SIZE))

    def _compute_masks(self, airlight_pixel: tf.Tensor, far_ground_mask: tf.Tensor) -> None:
        luminance = compute_channel_mean(self.hazy)
        high_pass = luminance - box_filter(luminance, ROUGHNESS_WINDOW)
        roughness = average_pool(tf.abs(high_pass), BLOCK_SIZE)
        self.texture_mask = ramp_between(roughness, *TEXTURE_ROUGHNESS_RAMP)

        # A far ridge is as smooth as the sky, and as bright in blue, so it needs the label.
        block_luminance = compute_channel_mean(self.hazy_blocks)
        relative_luminance = block_luminance / compute_channel_mean(airlight_pixel)
        self.ridge_mask = far_ground_mask * ramp_between(relative_luminance, *RIDGE_BRIGHTNESS_RAMP)

        bright_mask = tf.cast(block_luminance > compute_spatial_mean(block_luminance), tf.float32)
        self.sky_mask = (1 - self.texture_mask) * bright_mask * (1 - self.ridge_mask)
        # A road or a lawn can be as smooth and bright, but is not connected to the top edge.
        self.open_sky_mask = tf.math.cumprod(self.sky_mask, axis=1)

        # Clouds have texture too, so only brightness relative to the airlight excludes the sky.
        block_maximum = tf.reduce_max(self.hazy_blocks, axis=3, keepdims=True)
        airlight_maximum = tf.reduce_max(airlight_pixel, axis=3, keepdims=True)
        dark_mask = ramp_between(block_maximum / airlight_maximum, *GROUND_BRIGHTNESS_RAMP)
        self.ground_mask = tf.maximum(dark_mask, self.ridge_mask)


def _estimate_airlight(hazy_blocks: tf.Tensor, dark_channel: tf.Tensor) -> tf.Tensor:
    """Return N×1×1×3 pixel values: the blocks' mean, weighted by a softmax of `dark_channel`."""
    weights = tf.exp(AIRLIGHT_SHARPNESS * dark_channel)
    weighted_mean = compute_spatial_mean(weights * hazy_blocks) / compute_spatial_mean(weights)
    return weighted_mean + AIRLIGHT_EPSILON


def _classify_lighting(hazy: tf.Tensor, airlight_pixel: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return mutually exclusive N×1×1×1 float32 indicators of night and of dust."""
    brightness = compute_spatial_mean(compute_channel_mean(hazy))
    is_night = tf.cast(brightness < MAX_NIGHT_BRIGHTNESS, tf.float32)
    warmth = tf.math.log(airlight_pixel[..., :1] / airlight_pixel[..., 2:])
    is_dust = (1 - is_night) * tf.cast(warmth > MIN_DUST_WARMTH, tf.float32)
    return is_night, is_dust

"""Removes the glow that a coarse field gives the sky beside a skyline.

A cell on a skyline has two layers. Its sky pixels need the open sky's field, and its ground pixels
need the predicted one. So each pixel gets the sky's correction in proportion to where its colour
lies between the ground's and the sky's. That proportion is linear in the pixel's value, so it folds
into the cell's gain and offset, and rendering costs nothing extra.

`dehaze-export` traces this code, so it may use only `grid_filters` and elementwise arithmetic.
"""

import numpy as np

from dehazing.imaging.field import Field
from dehazing.imaging.geometry import Size
from dehazing.imaging.grid_filters import (
    blur_grid,
    compute_local_maximum,
    compute_local_minimum,
    compute_luma,
    repeat_channels,
    resize_grid,
)
from dehazing.imaging.pixels import apply_ramp, lerp
from dehazing.imaging.scattering import linearize
from dehazing.models.estimator import EstimatorInput, HazeEstimate
from dehazing.pipeline.sky_layer import SkyLayer, average_blocks, estimate_sky_layer

SAMPLES_PER_CELL = 2  # Along each axis. For hazefield, the samples are the network's input.
GROUND_WINDOW = 3  # Cells.
# Contrasts are between the sky and the ground, in linear light on the 0-1 scale.
PURE_SKY_CONTRAST = 0.01  # With less, a cell has no ground, and gets the open sky's gain too.
MIXED_CONTRAST = 0.04
MIN_PIVOT_CONTRAST = 0.12  # Fainter ground shifts with the sky, and so keeps its contrast.
MAX_GAIN_CHANGE = 0.5  # A fraction of the gain. It protects the ground's texture.
FADE_SIGMA = 1.5  # Blocks.
HALF_FADE_STEP = 0.003  # In linear light, after that blur. It halves the correction.


def correct_sky(estimate: HazeEstimate, image: EstimatorInput) -> HazeEstimate:
    """Return `estimate` with a field that treats the sky beside the ground like the open sky.

    An estimate without a field, a transmission or any open sky is returned unchanged.
    """
    if estimate.restorer is not None or estimate.transmission is None:
        return estimate
    thumbnail = image.make_srgb_thumbnail(SAMPLES_PER_CELL * max(estimate.field.size))
    return estimate._replace(field=correct_field(estimate.field, estimate.transmission, thumbnail))


def correct_field(field: Field, transmission: np.ndarray, thumbnail: np.ndarray) -> Field:
    """Return the corrected field, or `field` itself if there is no open sky.

    Args:
        field: The predicted h×w field.
        transmission: The predicted h×w float32 transmission, in [0, 1].
        thumbnail: The hazy image as H×W×3 float32 sRGB in [0, 1], ideally 2h×2w.
    """
    thumbnail = resize_grid(thumbnail, Size(*(SAMPLES_PER_CELL * side for side in field.size)))
    cell_colours = resize_grid(thumbnail, field.size)
    sky = estimate_sky_layer(field, transmission, thumbnail, cell_colours)
    if sky is None:
        return field

    sky_light = linearize(sky.colours, field.curvature)
    cell_light = linearize(cell_colours, field.curvature)
    sky_change = (sky.field.gain - field.gain) * sky_light + (sky.field.offset - field.offset)
    gain_change = _compute_gain_change(field, sky.field, sky_change, sky_light, cell_light)
    offset_change = sky_change - gain_change * sky_light
    weight = repeat_channels(sky.weight * _compute_fade(sky, sky_change))
    gain = field.gain + weight * gain_change
    offset = field.offset + weight * offset_change
    return field._replace(gain=gain, offset=offset)


def _compute_gain_change(
    field: Field,
    sky_field: Field,
    sky_change: np.ndarray,
    sky_light: np.ndarray,
    cell_light: np.ndarray,
) -> np.ndarray:
    """Return the change of gain that confines `sky_change` to the sky. Arrays are h×w×3 float32."""
    dark_contrast = np.maximum(sky_light - compute_local_minimum(cell_light, GROUND_WINDOW), 0)
    bright_contrast = np.maximum(compute_local_maximum(cell_light, GROUND_WINDOW) - sky_light, 0)
    squared_contrast = np.square(dark_contrast) + np.square(bright_contrast)
    # The least-squares slope that leaves the darkest and the brightest neighbour unchanged.
    slope = sky_change * (dark_contrast - bright_contrast)
    slope /= np.maximum(squared_contrast, MIN_PIVOT_CONTRAST**2)
    max_slope = MAX_GAIN_CHANGE * field.gain
    slope = np.minimum(np.maximum(slope, -max_slope), max_slope)

    contrast = np.sqrt(compute_luma(squared_contrast))
    ground_weight = apply_ramp(contrast, PURE_SKY_CONTRAST, MIXED_CONTRAST)
    return lerp(sky_field.gain - field.gain, slope, repeat_channels(ground_weight))


def _compute_fade(sky: SkyLayer, sky_change: np.ndarray) -> np.ndarray:
    """Return an h×w factor in [0, 1] that is low around the steps that `sky_change` would create.

    Where fog merges gradually into the ground, the end of the correction would be a false contour.
    """
    step = sky.gradual_boundary * compute_luma(np.abs(sky_change))
    relative_step = blur_grid(average_blocks(step), FADE_SIGMA) / HALF_FADE_STEP
    return resize_grid(1 / (1 + np.square(relative_step)), sky.field.size)

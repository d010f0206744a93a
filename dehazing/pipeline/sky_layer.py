"""Finds the sky's colour and field in each cell, including the cells that it shares with ground.

Every weight is a continuous function of the image, so that video does not flicker.
`dehaze-export` traces this module, so it may use only `grid_filters` and elementwise arithmetic.
"""

import math
from typing import NamedTuple

import numpy as np

from dehazing.imaging.field import Field
from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.grid_filters import (
    blur_grid,
    compute_local_maximum,
    compute_local_mean,
    compute_local_minimum,
    compute_luma,
    repeat_channels,
    resize_grid,
)
from dehazing.imaging.pixels import apply_ramp, lerp

CELLS_PER_BLOCK = 4  # Along each axis of the grid on which the open sky is extrapolated.
MIN_TOTAL_WEIGHT = 1e-12  # It avoids dividing by zero.

# The open sky is opaque, smooth, and too far from the ground for its field to be affected.
GROUND_TRANSMISSION = 0.2
SKY_TRANSMISSION = 0.08
OPEN_SKY_WINDOW = 9  # Cells.
DETAIL_WINDOW = 3  # Cells. Interpolation applies the field of a cell in its neighbours too.
MAX_SMOOTH_RANGE = 0.04  # Of luma, on the 0-1 scale. Faint towers have a sky's transmission.
MAX_GRADIENT_RANGE = 0.02  # Of luma. With less, a window has a gradient but no edge.
NARROW_SIGMA = 1.25  # Blocks.
WIDE_SIGMA = 3.5  # Blocks.
WIDE_WEIGHT = 0.02  # The wide kernel matters only beyond the narrow one's support.
MIN_ROW_VARIANCE = 2  # Squared cells. A thinner band of sky gives no reliable gradient.
FULL_OPEN_FRACTION = 0.05  # Of the wide kernel. With less open sky, the layer fades out.

# A sample is sky if its colour is near the open sky's. Tolerances are on the 0-1 scale.
SKY_TOLERANCE = 0.05  # Where the transmission is that of sky. It admits gradients and clouds.
GAP_TOLERANCE = 0.012  # Elsewhere. It admits gaps between trees, but few pale walls.
DARKER_TOLERANCE = 0.025  # Of luma. A distant ridge is only slightly darker than the sky.
TOLERANCE_SIGMA = 2  # Cells.
FULL_OPAQUE_FRACTION = 0.5  # Of that kernel, from which SKY_TOLERANCE applies.
COLOUR_SIGMA = 1.5  # Cells.
OPEN_COLOUR_WEIGHT = 0.01  # Of the open sky's colour, against samples that have up to 1.
FULL_COVERAGE = 0.08  # The fraction of sky samples in DETAIL_WINDOW that gives a weight of 1.


class SkyLayer(NamedTuple):
    """The sky, on the h×w grid of a field. All arrays are float32.

    Attributes:
        field: The field of the nearest open sky.
        colours: h×w×3 sRGB in [0, 1]: the hazy sky's colour in each cell.
        weight: h×w in [0, 1]. It is 0 in cells that have no sky, or no open sky nearby.
        gradual_boundary: h×w in [0, 1]. It marks where `weight` ends with no edge in the image.
    """

    field: Field
    colours: np.ndarray
    weight: np.ndarray
    gradual_boundary: np.ndarray


def estimate_sky_layer(
    field: Field, transmission: np.ndarray, thumbnail: np.ndarray, cell_colours: np.ndarray
) -> SkyLayer | None:
    """Return the sky layer, or None if there is no open sky.

    Args:
        field: The predicted h×w field.
        transmission: The predicted h×w float32 transmission, in [0, 1].
        thumbnail: The hazy image as 2h×2w×3 float32 sRGB in [0, 1].
        cell_colours: `thumbnail` averaged to h×w×3.
    """
    opacity = apply_ramp(transmission, GROUND_TRANSMISSION, SKY_TRANSMISSION)
    open_opacity = compute_local_minimum(opacity, OPEN_SKY_WINDOW)
    if not open_opacity.any():
        return None
    luma = compute_luma(cell_colours)
    luma_range = compute_local_maximum(luma, DETAIL_WINDOW)
    luma_range -= compute_local_minimum(luma, DETAIL_WINDOW)
    smooth_opacity = opacity / (1 + np.square(luma_range / MAX_SMOOTH_RANGE))
    extrapolator = _Extrapolator(np.square(compute_local_minimum(smooth_opacity, OPEN_SKY_WINDOW)))
    # Averaging `gain - 1` keeps an identity field exact.
    gain = 1 + extrapolator.extrapolate_grid(field.gain - 1)
    offset = extrapolator.extrapolate_grid(field.offset)
    open_colours = extrapolator.extrapolate_gradient(cell_colours)

    colours, sky_fraction = _match_sky_samples(thumbnail, open_colours, opacity)
    open_fraction = blur_grid(average_blocks(open_opacity), WIDE_SIGMA)
    proximity = resize_grid(apply_ramp(open_fraction, 0, FULL_OPEN_FRACTION), field.size)
    coverage = compute_local_mean(sky_fraction, DETAIL_WINDOW)
    weight = proximity * apply_ramp(coverage, 0, FULL_COVERAGE)
    smoothness = apply_ramp(luma_range, MAX_SMOOTH_RANGE, MAX_GRADIENT_RANGE)
    gradual_boundary = weight * (1 - sky_fraction) * smoothness
    return SkyLayer(field._replace(gain=gain, offset=offset), colours, weight, gradual_boundary)


class _Extrapolator:
    """Replaces each cell with a weighted mean of nearby cells, by normalized convolution."""

    def __init__(self, weight: np.ndarray) -> None:
        self._weight = repeat_channels(weight)
        self._total_weight = repeat_channels(self._convolve_grid(weight) + MIN_TOTAL_WEIGHT)

    def extrapolate_grid(self, grid: np.ndarray) -> np.ndarray:
        """Return the means of an h×w×3 float32 `grid`. They are 0 beyond the kernel's support."""
        return resize_grid(self._compute_block_means(grid), get_size(grid))

    def extrapolate_gradient(self, grid: np.ndarray) -> np.ndarray:
        """Continue the vertical gradient of an h×w×3 float32 `grid`, by local linear regression."""
        size = get_size(grid)
        rows = np.arange(size.height, dtype=np.float32).repeat(3 * size.width).reshape(grid.shape)
        mean_row = self._compute_block_means(rows)
        mean = self._compute_block_means(grid)
        variance = self._compute_block_means(rows * rows) - mean_row * mean_row
        covariance = self._compute_block_means(rows * grid) - mean_row * mean
        slope = covariance / (variance + MIN_ROW_VARIANCE)
        intercept = mean - slope * mean_row
        return resize_grid(slope, size) * rows + resize_grid(intercept, size)

    def _compute_block_means(self, grid: np.ndarray) -> np.ndarray:
        return self._convolve_grid(grid * self._weight) / self._total_weight

    @staticmethod
    def _convolve_grid(grid: np.ndarray) -> np.ndarray:
        blocks = average_blocks(grid)
        return blur_grid(blocks, NARROW_SIGMA) + WIDE_WEIGHT * blur_grid(blocks, WIDE_SIGMA)


def _match_sky_samples(
    thumbnail: np.ndarray, open_colours: np.ndarray, opacity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the h×w×3 mean colour and the h×w fraction of the samples that resemble open sky."""
    size = get_size(opacity)
    sample_size = get_size(thumbnail)
    opaque_weight = apply_ramp(blur_grid(opacity, TOLERANCE_SIGMA), 0, FULL_OPAQUE_FRACTION)
    tolerance = resize_grid(lerp(GAP_TOLERANCE, SKY_TOLERANCE, opaque_weight), sample_size)
    difference = thumbnail - resize_grid(open_colours, sample_size)
    squared_distance = compute_luma(np.square(difference)) / np.square(tolerance)
    squared_distance += np.square(np.minimum(compute_luma(difference), 0) / DARKER_TOLERANCE)
    similarity = 1 / np.square(1 + np.square(squared_distance))

    sky_fraction = resize_grid(similarity, size)
    difference *= repeat_channels(similarity)
    total_difference = blur_grid(resize_grid(difference, size), COLOUR_SIGMA)
    total_weight = blur_grid(sky_fraction, COLOUR_SIGMA) + OPEN_COLOUR_WEIGHT
    return open_colours + total_difference / repeat_channels(total_weight), sky_fraction


def average_blocks(grid: np.ndarray) -> np.ndarray:
    """Downscale an h×w or h×w×3 float32 `grid` by CELLS_PER_BLOCK."""
    return resize_grid(grid, Size(*(math.ceil(side / CELLS_PER_BLOCK) for side in get_size(grid))))

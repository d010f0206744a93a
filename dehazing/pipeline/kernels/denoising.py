"""Removes about as much noise as dehazing has added.

Grain is removed by soft thresholding in an image pyramid, with thresholds that fall at edges, after
Chang, Yu and Vetterli (2000). JPEG's colour blotches are removed by a fast guided filter of the
chroma, after He and Sun (2015). A pixel's result depends only on those within REACH of it.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from dehazing.imaging.field import OPENCV_DEPTHS
from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.pixels import get_white_level, resize_image, to_luma
from dehazing.imaging.threads import run_in_parallel

REACH = 64  # Pixels.
MIN_NOISE_GAIN = 1.05  # With less everywhere, nothing is done.
STRIP_HEIGHT = 32  # Rows, a multiple of every cell's side.
CELL_SIDE = 8  # Pixels, of the coarsest grid. A crop that starts between cells has the same grids.

# Compression discards the finest noise, so weak noise is stronger than it measures.
MAX_HIDDEN_NOISE = 1.0  # In 8-bit levels.
MAX_HIDDEN_RATIO = 1.25  # To the measured noise.
FINE_THRESHOLD = 3.5  # In standard deviations of the noise.
COARSE_THRESHOLD = 0.3  # In standard deviations of the noise, at half size.
EDGE_DETAIL = 0.85  # In standard deviations of the noise. Detail of this size halves a threshold.

BLOTCH_WINDOW = (5, 5)  # Cells. It spans two and a half of JPEG's chroma blocks.
BLOTCH_CONTRAST = 1.0  # In steps between blotches. Chroma of this contrast is smoothed by half.
MAX_BLOTCH_CHANGE = 0.7  # In steps between blotches.
TEXTURE_WEIGHT = 0.15  # Of the variance of luma, against that of chroma.
VARIANCE_EPSILON = 1e-12  # It avoids dividing by zero.
RGB_TO_CHROMA = np.eye(3, dtype=np.float32) - np.array([0.299, 0.587, 0.114], np.float32)


def remove_noise(
    image: np.ndarray, noise: float, noise_gain: np.ndarray, amount: float, blotch_step: float = 0.0
) -> None:
    """Denoise an image in place.

    Args:
        image: H×W×3 uint8, uint16 or float pixels.
        noise: The standard deviation of the noise before dehazing, in 8-bit levels.
        noise_gain: An h×w float32 grid of the factor by which dehazing multiplied it. It
            spans the whole cells of CELL_SIDE, and is resized unless it has one value for each.
        amount: The control, from 0 to 2. At 1, the added noise is removed.
        blotch_step: The step of chroma between JPEG's blocks before dehazing, in 8-bit levels.
    """
    if noise_gain.max() < MIN_NOISE_GAIN or min(image.shape[:2]) < CELL_SIDE:
        return
    pixels = image.astype(np.float32, copy=False) if image.dtype.kind == "f" else image
    gain = resize_image(np.maximum(noise_gain, 1), *count_cells(get_size(image)))
    level = max(amount, 1) * get_white_level(image.dtype) / 255
    removed_fraction = min(amount, 1) * (1 - gain**-2)
    if noise:
        sigma = math.hypot(noise, min(MAX_HIDDEN_RATIO * noise, MAX_HIDDEN_NOISE))
        _remove_grain(pixels, sigma * level * gain, removed_fraction)
    if blotch_step:
        _remove_blotches(pixels, blotch_step * level * gain, removed_fraction)
    if pixels is not image:
        image[:] = pixels


def count_cells(size: Size) -> Size:
    """Return the number of whole cells of CELL_SIDE in an image of `size`."""
    return Size(size.width // CELL_SIDE, size.height // CELL_SIDE)


def _remove_grain(image: np.ndarray, sigma: np.ndarray, removed_fraction: np.ndarray) -> None:
    """Denoise `image` in place. The others are grids: the noise, and the part of its power."""
    half_size = _halve_image(image)
    quarter_size = _halve_image(half_size)
    detail = np.empty(half_size.shape[:2], image.dtype)

    def measure_strip(rows: slice) -> None:
        smooth = _upscale_rows(quarter_size, 2, rows, half_size)
        detail[rows] = to_luma(cv2.absdiff(half_size[rows], smooth))

    _process_rows(measure_strip, half_size)
    edges = cv2.blur(_halve_image(detail), (3, 3)).astype(np.float32, copy=False)
    all_rows = slice(0, len(edges))
    edges /= _upscale_rows(EDGE_DETAIL * sigma, 2, all_rows, edges)
    threshold = _upscale_rows(sigma * removed_fraction**2, 2, all_rows, edges)
    threshold /= 1 + np.square(edges, edges)

    coarse_threshold = _scale_values(threshold, COARSE_THRESHOLD, 0, image.dtype)
    _shrink_detail(half_size, quarter_size, coarse_threshold, cell_side=2)
    fine_threshold = _scale_values(threshold, FINE_THRESHOLD, 0, image.dtype)
    _shrink_detail(image, half_size, fine_threshold, cell_side=4)


def _shrink_detail(
    image: np.ndarray, half_size: np.ndarray, threshold: np.ndarray, cell_side: int
) -> None:
    """Move each value of `image` towards `half_size`, by at most its cell of `threshold`."""

    def shrink_strip(rows: slice) -> None:
        strip = image[rows]
        limit = cv2.cvtColor(_upscale_rows(threshold, cell_side, rows, image), cv2.COLOR_GRAY2RGB)
        smooth = _upscale_rows(half_size, 2, rows, image)
        cv2.max(smooth, cv2.subtract(strip, limit), smooth)
        cv2.min(smooth, cv2.add(strip, limit, limit), smooth)
        strip[:] = smooth

    _process_rows(shrink_strip, image)


def _remove_blotches(image: np.ndarray, step: np.ndarray, removed_fraction: np.ndarray) -> None:
    """Smooth the chroma of `image` in place. `step` is a grid of the blotches' contrast."""
    half_size = _halve_image(image)
    cells = _halve_image(_halve_image(half_size)).astype(np.float32, copy=False)
    chroma, luma = _extract_chroma(cells), to_luma(cells)
    mean = cv2.blur(chroma, BLOTCH_WINDOW)
    variances = cv2.blur(chroma * chroma, BLOTCH_WINDOW) - mean * mean
    variance = cv2.transform(variances, np.ones((1, 3), np.float32))
    # Texture hides blotches, and its colours are as fine as they are.
    luma_variance = cv2.blur(luma * luma, BLOTCH_WINDOW) - cv2.blur(luma, BLOTCH_WINDOW) ** 2
    variance += TEXTURE_WEIGHT * luma_variance
    limit = MAX_BLOTCH_CHANGE * step
    blotch_variance = np.square(BLOTCH_CONTRAST * step) + VARIANCE_EPSILON
    weight = 1 / (1 + np.square(variance / blotch_variance))
    fraction = np.sqrt(removed_fraction)
    offset = cv2.blur(weight[..., None] * mean, BLOTCH_WINDOW) * fraction[..., None]
    weight = cv2.blur(weight, BLOTCH_WINDOW) * fraction

    # The change overwrites `half_size`. A bias makes it fit that dtype, which saves memory.
    bias = get_white_level(image.dtype) // 2

    def compute_strip(rows: slice) -> None:
        strip_weight = _upscale_rows(weight, CELL_SIDE // 2, rows, half_size)
        removed = _extract_chroma(half_size[rows]) * cv2.cvtColor(strip_weight, cv2.COLOR_GRAY2RGB)
        change = _upscale_rows(offset, CELL_SIDE // 2, rows, half_size) - removed
        # The limit preserves a coloured object that is smaller than a cell.
        strip_limit = _upscale_rows(limit, CELL_SIDE // 2, rows, half_size)
        strip_limit = cv2.cvtColor(strip_limit, cv2.COLOR_GRAY2RGB)
        change = cv2.max(cv2.min(change, strip_limit), -strip_limit)
        half_size[rows] = _scale_values(change, 1, bias, image.dtype)

    def apply_strip(rows: slice) -> None:
        result = cv2.addWeighted(image[rows], 1, _upscale_rows(half_size, 2, rows, image), 1, -bias)
        image[rows] = np.clip(result, 0, 1) if image.dtype.kind == "f" else result

    _process_rows(compute_strip, half_size)
    _process_rows(apply_strip, image)


def _scale_values(values: np.ndarray, scale: float, bias: float, dtype: np.dtype) -> np.ndarray:
    """Return float32 `values` × `scale` + `bias`, rounded and saturated for an integer `dtype`."""
    return cv2.addWeighted(values, scale, values, 0, bias, dtype=OPENCV_DEPTHS.get(dtype, -1))


def _extract_chroma(image: np.ndarray) -> np.ndarray:
    """Return each channel of the H×W×3 `image` minus its luma, as float32."""
    return cv2.transform(image.astype(np.float32, copy=False), RGB_TO_CHROMA)


def _halve_image(image: np.ndarray) -> np.ndarray:
    """Return the means of the 2×2 blocks of `image`. An odd last row or column is omitted."""
    size = Size(*(side // 2 for side in get_size(image)))
    return resize_image(image[: 2 * size.height, : 2 * size.width], *size)


def _upscale_rows(grid: np.ndarray, cell_side: int, rows: slice, image: np.ndarray) -> np.ndarray:
    """Interpolate `grid` at `rows` of `image`, which may extend past it by less than a cell."""
    first_cell = max(rows.start // cell_side - 1, 0)
    cells = grid[first_cell : rows.stop // cell_side + 1]
    upscaled = cv2.resize(cells, None, fx=cell_side, fy=cell_side)
    upscaled = upscaled[rows.start - first_cell * cell_side :]
    height, width = image[rows].shape[:2]
    missing_rows, missing_columns = max(height - len(upscaled), 0), width - upscaled.shape[1]
    if missing_rows or missing_columns:
        upscaled = cv2.copyMakeBorder(
            upscaled, 0, missing_rows, 0, missing_columns, cv2.BORDER_REPLICATE
        )
    return upscaled[:height]


def _process_rows(function: Callable[[slice], None], image: np.ndarray) -> None:
    """Call `function` in parallel on slices of STRIP_HEIGHT rows. The last takes the remainder."""
    tops = range(0, max(len(image) - CELL_SIDE, 1), STRIP_HEIGHT)
    run_in_parallel(function, map(slice, tops, [*tops[1:], len(image)], strict=True))

"""The kernels for RGB pixels. They use all cores, and process a few rows at a time."""

import itertools

import cv2
import numpy as np

from dehazing.imaging.field import (
    OPENCV_DEPTHS,
    Field,
    roll_off_shadows,
)
from dehazing.imaging.pixels import get_white_level, to_float, to_luma
from dehazing.imaging.threads import process_strips, run_in_parallel
from dehazing.pipeline.windows import Placement

MAX_STRIP_VALUES = 200_000  # So that a strip's working arrays stay in the CPU cache.
MAX_STRIP_ROWS = 16  # Taller strips of a small image would span many rows of the field.
BAND_VALUES = 1 << 19  # Of a grid, after it is widened to the image.
MIN_PARALLEL_PIXELS = 400_000  # With fewer, synchronization costs more than threads save.
MIN_CURVATURE = 1e-3  # A flatter curve has less effect than its float32 rounding error.
MAX_SHADOW_LIFT = 1.5  # The gain that is added at black.
SHADOW_FALLOFF_EXPONENT = 5


def apply_field(
    image: np.ndarray,
    field: Field,
    out: np.ndarray | None = None,
    placement: Placement | None = None,
) -> np.ndarray:
    """Interpolate `field` bilinearly over an image, and apply it.

    Args:
        image: H×W×3 uint8, uint16 or float pixels.
        field: The field, which spans `image` or the image of `placement`.
        out: An array like `image`, with contiguous rows. It may be `image` itself.
        placement: Where `image` lies, if it is a part of a larger one.

    Returns:
        `out` or a new array, rounded and clipped to the dtype's range, or to [0, 1].
    """
    result = np.empty(image.shape, image.dtype) if out is None else out
    placement = placement or Placement.from_whole_image(image)
    height, width = image.shape[:2]
    mapping_type = _QuadraticMapping if field.curvature >= MIN_CURVATURE else _LinearMapping
    mapping = mapping_type(field, image.dtype)
    worker_count = cv2.getNumThreads() if height * width > MIN_PARALLEL_PIXELS else 1
    widened_grid_values = 3 * width * field.size.height
    bands_per_worker = 1 + widened_grid_values // (worker_count * BAND_VALUES)
    band_count = min(height, worker_count * bands_per_worker)
    edges = np.linspace(0, height, band_count + 1).astype(int)
    bands = itertools.starmap(slice, itertools.pairwise(edges))
    run_in_parallel(lambda band: _apply_to_band(image, mapping, result, band, placement), bands)
    return result


def lift_shadows(image: np.ndarray, amount: float) -> None:
    """Brighten an H×W×3 `image` in place, preserving hue, saturation, black and white."""
    depth = OPENCV_DEPTHS.get(image.dtype)

    def lift_strip(rows: slice) -> None:
        strip = image[rows].astype(np.float32) if depth is None else image[rows]
        darkness = 1 - to_float(to_luma(strip))
        gain = 1 + amount * MAX_SHADOW_LIFT * cv2.pow(darkness, SHADOW_FALLOFF_EXPONENT)
        channel_gains = cv2.merge([gain] * 3)
        if depth is None:
            image[rows] = np.minimum(strip * channel_gains, 1)
        else:
            cv2.multiply(strip, channel_gains, strip, dtype=depth)

    process_strips(lift_strip, image)


def equalize_channels(image: np.ndarray) -> None:
    """Copy green to red and blue in the H×W×3 `image`, in place."""

    def copy_green(rows: slice) -> None:
        green = image[rows, :, 1].copy()
        image[rows, :, 0] = green
        image[rows, :, 2] = green

    process_strips(copy_green, image)


class _LinearMapping:
    """A field without a tone curve. `grids` are its gain and offset in the image's units."""

    def __init__(self, field: Field, dtype: np.dtype) -> None:
        self.grids = (field.gain, field.offset * np.float32(get_white_level(dtype)))
        self._toe = field.toe

    def map_strip(
        self, hazy: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray
    ) -> None:
        """Write the result to `out`, overwriting the float32 inputs. All are rows×3W."""
        gain *= hazy
        if self._toe:
            _store_sum(roll_off_shadows(gain + offset, hazy, self._toe), 0, out)
        else:
            _store_sum(gain, offset, out)


class _QuadraticMapping:
    """A field with a tone curve. Completing the square makes `delinearize` one square root.

    With k as the curvature, `linearize(x)` is k·((x + c)² - c²), where c = (1 - k) / 2k. So the
    result is sqrt((x + c)² · gain + offset') - c, where offset' = offset / k + c² · (1 - gain).
    """

    def __init__(self, field: Field, dtype: np.dtype) -> None:
        white_level = get_white_level(dtype)
        curvature = field.curvature
        self._shift = white_level * (1 - curvature) / (2 * curvature)  # c, in the image's units.
        self._black_level = self._shift**2
        self._toe = field.toe
        offset = field.offset * (white_level**2 / curvature) + self._black_level * (1 - field.gain)
        self.grids = (field.gain, offset)

    def map_strip(
        self, hazy: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray
    ) -> None:
        """Write the result to `out`, overwriting the float32 inputs. All are rows×3W."""
        # Vectorized arithmetic is faster than a lookup table of squares, even at 8 bits.
        hazy_squares = np.square(np.add(hazy, self._shift, hazy), hazy)
        squares = cv2.accumulateProduct(gain, hazy_squares, offset)
        if self._toe:
            squares = roll_off_shadows(squares, hazy_squares, self._toe, self._black_level)
        roots = cv2.sqrt(cv2.max(squares, self._black_level, squares), squares)
        if out.dtype == np.uint8:  # Twice as fast. The absolute value is harmless after `max`.
            cv2.convertScaleAbs(roots, out, beta=-self._shift)
        else:
            _store_sum(roots, -self._shift, out)


def _apply_to_band(
    image: np.ndarray,
    mapping: _LinearMapping | _QuadraticMapping,
    result: np.ndarray,
    band: slice,
    placement: Placement,
) -> None:
    """Interpolate the grids horizontally once for `band`, and vertically for each of its strips."""
    width = image.shape[1]
    weights = placement.compute_row_weights(len(mapping.grids[0]), band)
    first_grid_rows = (weights > 0).argmax(axis=1)  # A pixel row reads this grid row and the next.
    band_grid_rows = slice(first_grid_rows[0], first_grid_rows[-1] + 2)
    weights = weights[:, band_grid_rows]
    first_grid_rows = first_grid_rows - first_grid_rows[0]

    wide_grids = np.empty((2, weights.shape[1], 3 * width), np.float32)
    for grid, wide_grid in zip(mapping.grids, wide_grids, strict=True):
        wide_grid[:] = placement.widen_grid(grid[band_grid_rows]).reshape(wide_grid.shape)

    source = image[band]
    target = result[band].reshape(len(weights), -1)
    strip_height = min(MAX_STRIP_ROWS, max(1, MAX_STRIP_VALUES // (3 * width)))
    scratch = np.empty((3, strip_height, 3 * width), np.float32)  # Reused, to avoid page faults.
    for top in range(0, len(weights), strip_height):
        rows = slice(top, top + strip_height)
        grid_rows = slice(first_grid_rows[top], first_grid_rows[rows][-1] + 2)
        strip_weights = weights[rows, grid_rows]
        buffers = scratch[:, : len(strip_weights)]
        hazy, gain, offset = buffers
        hazy[:] = source[rows].reshape(hazy.shape)
        np.matmul(
            strip_weights, _split_rows(wide_grids[:, grid_rows]), out=_split_rows(buffers[1:])
        )
        mapping.map_strip(hazy, gain, offset, target[rows])


def _split_rows(grids: np.ndarray) -> np.ndarray:
    """Return a 2×3×rows×W view of 2×rows×3W `grids`.

    For whole rows, BLAS would start its own threads, which compete with ours and halve the speed.
    """
    return grids.reshape(*grids.shape[:2], 3, -1).swapaxes(1, 2)


def _store_sum(first: np.ndarray, second: np.ndarray | float, out: np.ndarray) -> None:
    """Write `first + second` to `out`, rounded and clipped for its dtype."""
    depth = OPENCV_DEPTHS.get(out.dtype)
    if depth is None:
        np.clip(first + second, 0, 1, out=out)
    else:
        cv2.add(first, second, out, dtype=depth)

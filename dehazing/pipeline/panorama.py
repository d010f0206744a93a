"""Keeps a 360° panorama continuous where its last column meets its first.

A model treats the two edges as unrelated, and dehazes them differently. A panorama is detected from
its pixels, because arrays, video frames and stripped files have no projection metadata. A false
detection is harmless: it gives equal results to two edges that have equal content.

A stage that derives new grids from an estimate that `is_periodic` must make those periodic too,
because its filters do not wrap around.
"""

import cv2
import numpy as np

from dehazing.imaging.pixels import from_float, resize_image, to_float
from dehazing.models.estimator import HazeEstimate

MIN_ASPECT_RATIO = 1.95  # A full sphere has 2, and a vertically cropped one has more.
MIN_WIDTH = 32  # Pixels.
COMPARED_BANDS = 32  # Averaging the rows into bands removes noise and fine texture.
MAX_STEP_RATIO = 2.0  # The step across the seam, over the step between adjacent columns.
STEP_TOLERANCE = 4 / 255  # On the 0-1 scale, for the steps between a codec's blocks.
BLEND_FRACTION = 1 / 8  # Of the width, on each side of the seam.


def is_periodic(image: np.ndarray) -> bool:
    """Return True if the H×W×3 `image` is wide, and its last column continues into its first."""
    height, width = image.shape[:2]
    if width < max(MIN_WIDTH, MIN_ASPECT_RATIO * height):
        return False
    columns = resize_image(to_float(image[:, [-2, -1, 0, 1]]), 4, min(height, COMPARED_BANDS))
    step_before, seam_step, step_after = np.abs(np.diff(columns, axis=1)).mean(axis=(0, 2))
    return bool(seam_step <= MAX_STEP_RATIO * max(step_before, step_after) + STEP_TOLERANCE)


def make_estimate_periodic(estimate: HazeEstimate) -> HazeEstimate:
    """Return a copy of `estimate` in which each grid's first and last columns are equal."""
    return estimate.map_grids(make_grid_periodic)._replace(is_periodic=True)


def make_grid_periodic(grid: np.ndarray) -> np.ndarray:
    """Return a copy of the float32 h×w or h×w×3 `grid` with equal first and last columns."""
    correction = _spread_step(grid[:, -1] - grid[:, 0], grid.shape[1])
    column_count = correction.shape[1]
    periodic_grid = grid.copy()
    periodic_grid[:, :column_count] += correction
    periodic_grid[:, -column_count:] -= correction[:, ::-1]
    return periodic_grid


def remove_seam(hazy: np.ndarray, clear: np.ndarray) -> None:
    """Make `clear - hazy` equal in the first and last columns, by changing `clear` in place.

    Both are H×W×3, of the same dtype.
    """
    edge_changes = to_float(clear[:, [0, -1]]) - to_float(hazy[:, [0, -1]])
    correction = _spread_step(edge_changes[:, 1] - edge_changes[:, 0], clear.shape[1])
    column_count = correction.shape[1]
    left, right = clear[:, :column_count], clear[:, -column_count:]
    left[:] = from_float(to_float(left) + correction, clear.dtype)
    right[:] = from_float(to_float(right) - correction[:, ::-1], clear.dtype)


def _spread_step(step: np.ndarray, width: int) -> np.ndarray:
    """Return columns that start at half of `step`, a value or colour per row, and decay to 0.

    The vertical blur grows with the distance from the seam, so that detail leaves no streaks.
    """
    column_count = max(1, round(BLEND_FRACTION * width))
    half_step = step[:, None] / 2
    columns = [
        cv2.blur(half_step, (1, 2 * distance + 1)) * (1 - distance / column_count)
        for distance in range(column_count)
    ]
    return np.hstack(columns)

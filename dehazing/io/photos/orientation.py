"""Applies an EXIF orientation to pixels."""

import cv2
import numpy as np

UPRIGHT = 1
VALID_ORIENTATIONS = range(1, 9)
TRANSPOSING_ORIENTATIONS = range(5, 9)
# OpenCV's codes, for after any transposition: 1 mirrors the columns, 0 the rows, and -1 both.
FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
COLUMN_FLIP_ORIENTATIONS = [orientation for orientation, code in FLIP_CODES.items() if code != 0]
ROW_FLIP_ORIENTATIONS = [orientation for orientation, code in FLIP_CODES.items() if code != 1]


def apply_orientation(channels: np.ndarray, orientation: int) -> np.ndarray:
    """Return H×W×C `channels` upright, given the EXIF `orientation` in which they are stored.

    The dtype is kept, and `channels` is not modified. An invalid `orientation` is ignored.
    """
    upright = channels
    if orientation in TRANSPOSING_ORIENTATIONS:
        upright = cv2.transpose(upright)
    if orientation in FLIP_CODES:
        is_copy = upright is not channels
        upright = cv2.flip(upright, FLIP_CODES[orientation], dst=upright if is_copy else None)
    return np.atleast_3d(upright)


def get_orientation_matrix(orientation: int) -> np.ndarray:
    """Return the 3×3 matrix from stored to upright (x, y, 1), with x and y in [0, 1]."""
    matrix = np.eye(3)
    if orientation in TRANSPOSING_ORIENTATIONS:
        matrix = matrix[[1, 0, 2]]
    for axis, orientations in enumerate((COLUMN_FLIP_ORIENTATIONS, ROW_FLIP_ORIENTATIONS)):
        if orientation in orientations:
            matrix[axis] = matrix[2] - matrix[axis]
    return matrix


def find_orientation(matrix: np.ndarray) -> int:
    """Return the orientation for which `get_orientation_matrix` gives the 3×3 `matrix`."""
    return next(
        orientation
        for orientation in VALID_ORIENTATIONS
        if np.allclose(get_orientation_matrix(orientation), matrix)
    )

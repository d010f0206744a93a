"""Finds the cells of an image that show the haze itself."""

import cv2
import numpy as np

from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import resize_image, to_luma
from dehazing.models.estimator import HazeEstimate

COARSE_SIZE = Size(56, 56)  # Cells, of the grid for quantities that vary slowly.
AIRLIGHT_CELL_FRACTION = 0.12
HAZINESS_BIAS = 1.1  # Above 1, so that brightness ranks the cells even at a transmission of 1.


def derive_transmission(estimate: HazeEstimate) -> np.ndarray:
    """Return the predicted h×w float32 transmission or, if there is none, the inverse gain."""
    if estimate.transmission is not None:
        return estimate.transmission
    coarse_gain = cv2.blur(resize_image(to_luma(estimate.field.gain), *COARSE_SIZE), (3, 3))
    return resize_image(1 / np.maximum(coarse_gain, 1), *estimate.field.size)


def find_airlight_cells(cell_colours: np.ndarray, transmission: np.ndarray) -> np.ndarray:
    """Return the h×w bool mask of the cells that are both opaque and bright.

    `cell_colours` is h×w×3 and `transmission` is h×w, both float32 in [0, 1].
    """
    haziness = (HAZINESS_BIAS - transmission) * cell_colours.min(axis=2)
    return haziness >= np.quantile(haziness, 1 - AIRLIGHT_CELL_FRACTION)

"""Aligns the edges of a coarse transmission map with those of the image, with a guided filter."""

import cv2
import numpy as np

from dehazing.imaging.geometry import get_size
from dehazing.imaging.guided_filter import fit_local_linear_model
from dehazing.imaging.pixels import resize_image, to_float, to_luma

TRANSMISSION_WINDOW = 5  # Cells.
EPSILON = 1e-4  # A variance, on the 0-1 scale.


def refine_transmission(transmission: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Upsample an h×w float32 `transmission` to H×W in [0, 1], guided by the H×W×3 `image`."""
    guide = to_float(to_luma(image.astype(np.float32) if image.dtype.kind == "f" else image))
    coarse_guide = resize_image(guide, *get_size(transmission))
    coefficients = fit_local_linear_model(coarse_guide, transmission, TRANSMISSION_WINDOW, EPSILON)
    slope, intercept = (resize_image(grid, *get_size(guide)) for grid in coefficients)
    return np.clip(cv2.accumulateProduct(slope, guide, intercept), 0, 1, out=intercept)

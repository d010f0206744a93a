"""Heuristic sky detection for clear photos that have no sky mask."""

import cv2
import numpy as np

BLUR_SIGMA = 0.8  # In pixels.
# These three apply to values in [0, 1].
MIN_BLUE = 0.4
MAX_GREEN_EXCESS = 0.03
MAX_GRADIENT = 0.09
MIN_AREA_FRACTION = 0.01
TOP_MARGIN_DIVISOR = 20  # A sky region starts above the row at the image height divided by this.
GRADIENT_KERNEL = np.ones((3, 3), np.uint8)
OPENING_KERNEL = np.ones((5, 5), np.uint8)
CLOSING_KERNEL = np.ones((11, 11), np.uint8)
DILATION_KERNEL = np.ones((5, 5), np.uint8)
BACKGROUND_LABEL = 0


def detect_sky(photo: np.ndarray) -> np.ndarray:
    """Mask the smooth, bright, non-green regions at the top of an H×W×3 uint8 `photo`.

    The result is H×W uint8, with 255 in the sky and 0 elsewhere.
    """
    blurred = cv2.GaussianBlur(photo, (0, 0), BLUR_SIGMA).astype(np.float32) / 255
    red, green, blue = cv2.split(blurred)
    has_sky_colour = (blue > MIN_BLUE) & (green < np.maximum(red, blue) + MAX_GREEN_EXCESS)
    gradients = cv2.split(cv2.morphologyEx(blurred, cv2.MORPH_GRADIENT, GRADIENT_KERNEL))
    is_smooth = np.maximum.reduce(gradients) < MAX_GRADIENT
    candidates = (has_sky_colour & is_smooth).astype(np.uint8)
    # Opening removes thin connections between the sky and water or snow.
    sky = _select_top_regions(cv2.morphologyEx(candidates, cv2.MORPH_OPEN, OPENING_KERNEL))
    # Closing fills the edges of clouds. Dilation restores the margin that `is_smooth` excluded.
    sky = cv2.dilate(cv2.morphologyEx(sky, cv2.MORPH_CLOSE, CLOSING_KERNEL), DILATION_KERNEL)
    return np.where(has_sky_colour, sky, 0)


def _select_top_regions(mask: np.ndarray) -> np.ndarray:
    """Return an H×W uint8 mask, 0 or 255, of the large components of `mask` that reach its top."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    reaches_top = statistics[:, cv2.CC_STAT_TOP] < len(mask) // TOP_MARGIN_DIVISOR
    is_large = statistics[:, cv2.CC_STAT_AREA] > MIN_AREA_FRACTION * labels.size
    value_by_label = np.where(reaches_top & is_large, 255, 0).astype(np.uint8)
    value_by_label[BACKGROUND_LABEL] = 0
    return value_by_label[labels.astype(np.intp)]

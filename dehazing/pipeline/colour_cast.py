"""The `neutral` control: detects the haze's colour, and maps the cast that it leaves in a result.

A cast is a chroma per unit of luma. It is subtracted, because a white balance cannot restore the
blue that a sandstorm has clipped to 0, and turns everything paler than the haze violet.
"""

import cv2
import numpy as np

from dehazing.imaging.chroma import RGB_TO_LUMA_CHROMA
from dehazing.imaging.pixels import apply_ramp, lerp, resize_image, to_luma
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.airlight import COARSE_SIZE, derive_transmission, find_airlight_cells
from dehazing.pipeline.preparation import PreparedImage

OPAQUE_TRANSMISSION = 0.4
RELIABLE_HAZINESS = 0.15  # The mean haziness, in [0, 1], at which the airlight is reliable.
# The standard deviation of the cells' casts, over the haze's. In dense dust it is low.
UNIFORM_CAST_SPREAD = 0.2
VARIED_CAST_SPREAD = 0.4
MIN_LUMA = 0.02  # On the 0-1 scale. It keeps the cast of black finite.
MIN_CAST = 1e-3  # It avoids dividing by zero.
MAX_GREY_SPREAD = 0.5 / 255  # Between the channels, on the 0-1 scale.
# Fractions of the magnitude of the haze's cast.
SIMILARITY_SIGMA = 0.55
MAX_DEVIATION = 0.9
LOCAL_SIGMA = 3  # Coarse cells.
PRIOR_WEIGHT = 0.02  # Of the haze's own cast, against that of a neighbourhood of equal colour.


def detect_haze_colour(estimate: HazeEstimate, prepared: PreparedImage) -> np.ndarray:
    """Return the haze's three float32 sRGB values in [0, 1]. Without haze they tend to grey."""
    cell_colours = prepared.encoding.convert_cells_to_srgb(prepared.get_cell_colours(COARSE_SIZE))
    transmission = resize_image(derive_transmission(estimate), *COARSE_SIZE)
    colour = cell_colours[find_airlight_cells(cell_colours, transmission)].mean(axis=0)
    haziness = apply_ramp(transmission, 1, OPAQUE_TRANSMISSION).mean()
    spread = np.linalg.norm(_compute_cast(cell_colours).std(axis=(0, 1)))
    spread /= max(np.linalg.norm(_compute_cast(colour[None, None])), MIN_CAST)
    # A model may see no haze in dust so dense that the whole image has one colour.
    confidence = np.maximum(
        apply_ramp(haziness, 0, RELIABLE_HAZINESS),
        apply_ramp(spread, VARIED_CAST_SPREAD, UNIFORM_CAST_SPREAD),
        dtype=np.float32,
    )
    return lerp(to_luma(colour[None, None])[0], colour, confidence)


def is_grey(colour: np.ndarray) -> bool:
    """Return True if removing haze of `colour`, three sRGB values in [0, 1], changes nothing."""
    return bool(np.ptp(colour) < MAX_GREY_SPREAD)


def map_cast(haze_colour: np.ndarray, hazy: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Return the h×w×2 float32 cast of a result.

    Dust is redder where it is darker, and dehazing saturates it. So the cast is the local mean of
    the result, over the cells whose original colour resembles `haze_colour`.

    Args:
        haze_colour: The three sRGB values of the haze, in [0, 1].
        hazy: The h×w×3 float32 sRGB cells of the original, in [0, 1].
        clear: The cells of the result, like `hazy` but in the working colour space.
    """
    haze_cast = _compute_cast(np.float32(haze_colour)[None, None])
    magnitude = max(float(np.linalg.norm(haze_cast)), MIN_CAST)
    distances = np.linalg.norm(_compute_cast(hazy) - haze_cast, axis=2) / magnitude
    weights = to_luma(clear) * np.exp(-0.5 * np.square(distances / SIMILARITY_SIGMA))
    weighted_deviations = weights[..., None] * (_compute_cast(clear) - haze_cast)
    sums = cv2.GaussianBlur(np.dstack([weighted_deviations, weights]), (0, 0), LOCAL_SIGMA)
    deviations = sums[..., :2] / (sums[..., 2:] + PRIOR_WEIGHT)
    excess = np.linalg.norm(deviations, axis=2, keepdims=True) / (MAX_DEVIATION * magnitude)
    return haze_cast + deviations / np.maximum(excess, 1)


def _compute_cast(colours: np.ndarray) -> np.ndarray:
    """Return the h×w×2 chroma per unit of luma of h×w×3 float32 `colours`."""
    luma_chroma = cv2.transform(colours, RGB_TO_LUMA_CHROMA)
    return luma_chroma[..., 1:] / np.maximum(luma_chroma[..., :1], MIN_LUMA)

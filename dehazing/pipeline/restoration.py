"""Evaluates the restorer of an image-to-image estimate, and fits a field to its result."""

import functools

import numpy as np

from dehazing.imaging.field import compute_toe, fit_field, roll_off_shadows
from dehazing.imaging.pixels import downscale_image, lerp, to_float
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.panorama import make_estimate_periodic, remove_seam

MAX_FIT_PIXELS = 1024 * 768  # The largest grid of a fitted field.


def restore_image(hazy: np.ndarray, estimate: HazeEstimate, strength: float = 1.0) -> np.ndarray:
    """Run the restorer of `estimate` on H×W×3 sRGB pixels. Return a new array like `hazy`."""
    assert estimate.restorer is not None
    restore_tile, tiling = estimate.restorer
    # The strength scales the unclipped prediction, so it is applied before the tiles are assembled.
    postprocess = None if strength == 1 else functools.partial(_scale_strength, strength=strength)
    clear = tiling.map_tiles(restore_tile, hazy, postprocess)
    if estimate.is_periodic:
        remove_seam(hazy, clear)
    return clear


def fit_estimate(
    hazy: np.ndarray, clear: np.ndarray, is_periodic: bool, is_exact: bool = False
) -> HazeEstimate:
    """Fit a field of at most MAX_FIT_PIXELS cells that maps `hazy` to `clear`.

    Args:
        hazy: H×W×3 uint8, uint16 or float sRGB pixels.
        clear: The restored pixels, like `hazy`.
        is_periodic: Whether the image is a 360° panorama.
        is_exact: Whether to add the fit's residual to the offset. The field then contains this
            image's detail, and suits no other frame.
    """
    hazy_cells, clear_cells = _downscale_to_cells(hazy), _downscale_to_cells(clear)
    field = fit_field(hazy_cells, clear_cells)
    if is_exact:
        field = field._replace(offset=clear_cells - field.gain * hazy_cells)
    estimate = HazeEstimate(field)
    return make_estimate_periodic(estimate) if is_periodic else estimate


def _scale_strength(hazy: np.ndarray, clear: np.ndarray, strength: float) -> np.ndarray:
    scaled = lerp(hazy, clear, strength)
    if strength > 1:
        return roll_off_shadows(scaled, hazy.copy(), compute_toe(strength))
    return scaled


def _downscale_to_cells(image: np.ndarray) -> np.ndarray:
    cells = downscale_image(image, MAX_FIT_PIXELS)
    return cells if cells.dtype == np.float32 else to_float(cells)

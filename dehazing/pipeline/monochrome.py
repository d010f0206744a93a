"""Keeps monochrome images neutral. The networks predict each channel separately, adding a tint."""

import functools

import cv2
import numpy as np

from dehazing.imaging.colour import SRGB, ColourSpace
from dehazing.imaging.pixels import apply_ramp, lerp, resize_image, to_float, to_luma
from dehazing.models.estimator import HazeEstimate
from dehazing.models.tiles import TileFunction

SAMPLES_PER_SIDE = 128
CELLS_PER_SIDE = 32  # Averaging the samples into cells removes chroma noise.
CHROMA_QUANTILE = 0.98  # Excludes a coloured timestamp or logo.
MONOCHROME_CHROMA = 1.5 / 255  # On the 0-1 scale. Rounding of YCbCr gives up to 1 / 255.
COLOUR_CHROMA = 3 / 255  # On the 0-1 scale.


def compute_colour_weight(image: np.ndarray, space: ColourSpace = SRGB) -> float:
    """Return 0 for a monochrome H×W×3 `image` and 1 for a colour one.

    The weight is continuous between them, so that a nearly monochrome video does not flicker.
    """
    cell_colours = resize_image(to_float(_sample_pixels(image)), CELLS_PER_SIDE, CELLS_PER_SIDE)
    if space is not SRGB:
        cell_colours = space.to_display(cell_colours)
    red, green, blue = cv2.split(cell_colours)
    chroma = np.maximum(cv2.absdiff(red, green), cv2.absdiff(blue, green))
    return float(apply_ramp(np.quantile(chroma, CHROMA_QUANTILE), MONOCHROME_CHROMA, COLOUR_CHROMA))


def remove_tint(estimate: HazeEstimate, colour_weight: float) -> HazeEstimate:
    """Return an estimate that, at a `colour_weight` of 0, changes all three channels equally."""
    if colour_weight == 1:
        return estimate
    if estimate.restorer is None:
        desaturate = functools.partial(_desaturate, colour_weight=colour_weight)
        return estimate._replace(field=estimate.field.map_grids(desaturate))
    restore_tile = functools.partial(
        _restore_without_tint, estimate.restorer.restore_tile, colour_weight
    )
    return estimate._replace(restorer=estimate.restorer._replace(restore_tile=restore_tile))


def has_equal_channels(image: np.ndarray) -> bool:
    """Return True if red, green and blue are equal in every pixel of the H×W×3 `image`."""
    # The sample rejects a colour image without reading all of it.
    return all(
        np.array_equal(pixels[..., channel], pixels[..., 1])
        for pixels in (_sample_pixels(image), image)
        for channel in (0, 2)
    )


def _sample_pixels(image: np.ndarray) -> np.ndarray:
    row_step, column_step = (max(1, side // SAMPLES_PER_SIDE) for side in image.shape[:2])
    return image[::row_step, ::column_step]


def _restore_without_tint(
    restore_tile: TileFunction, colour_weight: float, hazy: np.ndarray
) -> np.ndarray:
    return hazy + _desaturate(restore_tile(hazy) - hazy, colour_weight)


def _desaturate(values: np.ndarray, colour_weight: float) -> np.ndarray:
    return lerp(to_luma(values)[..., None], values, colour_weight)

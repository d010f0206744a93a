"""Removes transparent pixels from an estimator's input. Their colours are arbitrary."""

from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.geometry import Rect, get_bounds, get_size

FILL_GRID_SIDE = 256  # The maximum, in cells.


class VisibleRegion(NamedTuple):
    """The bounding box of an image's visible pixels.

    Attributes:
        rect: The box, or the whole image if no pixel is visible.
        pixels: The h×w×3 pixels in `rect`. With a `mask`, they are a copy in which the transparent
            ones are filled in.
        mask: The H×W×1 bool mask of visible pixels, or None if all of `rect` is visible.
    """

    rect: Rect
    pixels: np.ndarray
    mask: np.ndarray | None


def extract_visible_region(pixels: np.ndarray, alpha: np.ndarray | None) -> VisibleRegion:
    """Return the region of H×W×3 `pixels` in which the H×W×1 `alpha` is positive."""
    if alpha is None or alpha.min() > 0:
        return VisibleRegion(get_bounds(pixels), pixels, None)
    mask = np.ascontiguousarray(alpha > 0)
    if not mask.any():
        return VisibleRegion(get_bounds(pixels), np.zeros(pixels.shape, pixels.dtype), mask)
    rect = Rect(*cv2.boundingRect(mask.view(np.uint8)))
    if rect.crop(mask).all():
        return VisibleRegion(rect, rect.crop(pixels), None)
    return VisibleRegion(rect, _fill_transparent_pixels(rect.crop(pixels), rect.crop(mask)), mask)


def _fill_transparent_pixels(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a copy in which the visible content is mirrored, coarsely, into the rest."""
    step = 1 + max(pixels.shape) // FILL_GRID_SIDE
    cell_mask = mask[::step, ::step, 0]
    if cell_mask.any():
        cell_colours = pixels[::step, ::step][_find_mirrored_cells(cell_mask)]
        filler = cv2.resize(cell_colours, get_size(pixels), interpolation=cv2.INTER_NEAREST)
    else:  # The visible parts are thinner than `step`.
        filler = pixels[mask[..., 0]].mean(axis=0, dtype=np.float64).astype(pixels.dtype)
    filled = pixels.copy()
    np.copyto(filled, filler, where=~mask)
    return filled


def _find_mirrored_cells(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the h×w rows and columns of each cell's reflection in its nearest visible cell.

    Where that reflection is transparent too, they are those of the nearest visible cell.
    """
    from scipy import ndimage  # Slow to import, and few images need it.

    nearest = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    max_indices = np.reshape(mask.shape, (2, 1, 1)) - 1
    mirrored = np.clip(2 * nearest - np.indices(mask.shape), 0, max_indices)
    return tuple(np.where(mask[tuple(mirrored)], mirrored, nearest))

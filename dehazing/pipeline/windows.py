"""Parts of an image that are rendered separately, with the estimate of the whole."""

from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.field import compute_interpolation_weights
from dehazing.imaging.geometry import Rect, Size, get_bounds, get_size


class ImageWindow(NamedTuple):
    """The source pixels of a rectangle, at full size or resampled.

    Attributes:
        rect: The rectangle, in the pixels of the whole image.
        pixels: Its h×w×3 pixels, with the dtype and the colour space of the source.
        visible_mask: An h×w×1 bool mask of the pixels that may change, or None for all.
    """

    rect: Rect
    pixels: np.ndarray
    visible_mask: np.ndarray | None = None

    @property
    def scale(self) -> float:
        """The number of window pixels per image pixel, horizontally."""
        return self.pixels.shape[1] / self.rect.width

    def map_rect(self, rect: Rect) -> Rect:
        """Return the part of `pixels` that shows `rect` of the whole image."""
        return rect.clip_to(self.rect).rescale(self.rect.size, get_size(self.pixels))


class Placement(NamedTuple):
    """Where the pixels that a kernel processes lie in the image that its grids span.

    Interpolating the whole grid there gives exactly the values that the whole image gets.
    """

    image_size: Size
    rect: Rect

    @classmethod
    def from_whole_image(cls, image: np.ndarray) -> Placement:
        """Return the placement of all of an H×W×C `image`."""
        return cls(get_size(image), get_bounds(image))

    def widen_grid(self, grid: np.ndarray) -> np.ndarray:
        """Interpolate each row of an h×w or h×w×3 float32 `grid` at the columns of `rect`."""
        wide_grid = cv2.resize(grid, (self.image_size.width, len(grid)))
        return wide_grid[:, self.rect.left : self.rect.right]

    def compute_row_weights(self, grid_height: int, rows: slice) -> np.ndarray:
        """Return the rows×`grid_height` float32 matrix that interpolates at `rows` of `rect`."""
        start, stop, _ = rows.indices(self.rect.height)
        image_rows = slice(self.rect.top + start, self.rect.top + stop)
        return compute_interpolation_weights(grid_height, self.image_size.height, image_rows)


def resample_grid(grid: np.ndarray, image_size: Size, rect: Rect, size: Size) -> np.ndarray:
    """Interpolate the part of a grid that covers `rect`.

    Args:
        grid: An h×w or h×w×3 float32 grid that spans an image.
        image_size: The size of that image.
        rect: A rectangle of that image.
        size: The size of the result, which spans `rect`.
    """
    cells_per_pixel = np.divide(get_size(grid), image_size)
    step = cells_per_pixel * rect.size / size
    origin = cells_per_pixel * (rect.left, rect.top) + step / 2 - 0.5  # Between pixel centres.
    matrix = np.column_stack([np.diag(step), origin])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grid, matrix, size, None, flags, cv2.BORDER_REPLICATE)

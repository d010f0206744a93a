"""Sizes, rectangles and orientations, in pixels."""

from typing import NamedTuple

import numpy as np


class Size(NamedTuple):
    """A width and a height, in the order that OpenCV takes them."""

    width: int
    height: int

    @property
    def pixel_count(self) -> int:
        """The area."""
        return self.width * self.height


def get_size(image: np.ndarray) -> Size:
    """Return the size of an H×W or H×W×C array."""
    return Size(image.shape[1], image.shape[0])


class Rect(NamedTuple):
    """An axis-aligned rectangle. It may be empty."""

    left: int
    top: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        """The width and the height."""
        return Size(self.width, self.height)

    @property
    def right(self) -> int:
        """The index after the last column."""
        return self.left + self.width

    @property
    def bottom(self) -> int:
        """The index after the last row."""
        return self.top + self.height

    def crop(self, image: np.ndarray) -> np.ndarray:
        """Return a view of this rectangle of an H×W or H×W×C array."""
        return image[self.top : self.bottom, self.left : self.right]

    def clip_to(self, parent: Rect) -> Rect:
        """Return the intersection with `parent`, relative to the top left corner of `parent`."""
        left, right = (min(max(x - parent.left, 0), parent.width) for x in (self.left, self.right))
        top, bottom = (min(max(y - parent.top, 0), parent.height) for y in (self.top, self.bottom))
        return Rect(left, top, right - left, bottom - top)

    def rescale(self, old_size: Size, new_size: Size) -> Rect:
        """Return the nearest rectangle after its image is resized from `old_size` to `new_size`."""
        x_scale = new_size.width / old_size.width
        y_scale = new_size.height / old_size.height
        left, right = round(self.left * x_scale), round(self.right * x_scale)
        top, bottom = round(self.top * y_scale), round(self.bottom * y_scale)
        return Rect(left, top, right - left, bottom - top)


def get_bounds(image: np.ndarray) -> Rect:
    """Return the rectangle that covers an H×W or H×W×C array."""
    return Rect(0, 0, *get_size(image))


class Orientation(NamedTuple):
    """How stored pixels are displayed: optionally transposed, and then optionally flipped."""

    is_transposed: bool = False
    flips_rows: bool = False
    flips_columns: bool = False

    def to_upright(self, stored: np.ndarray) -> np.ndarray:
        """Return a view of a stored H×W or H×W×C array as it is displayed."""
        return self._flip(stored.swapaxes(0, 1) if self.is_transposed else stored)

    def to_stored(self, upright: np.ndarray) -> np.ndarray:
        """Return a view of a displayed H×W or H×W×C array as it is stored."""
        flipped = self._flip(upright)
        return flipped.swapaxes(0, 1) if self.is_transposed else flipped

    def _flip(self, image: np.ndarray) -> np.ndarray:
        row_step = -1 if self.flips_rows else 1
        column_step = -1 if self.flips_columns else 1
        return image[::row_step, ::column_step]

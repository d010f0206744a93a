"""Parts of a photo at the size at which the browser shows them."""

import math
from typing import NamedTuple

import numpy as np

from dehazing.imaging.geometry import Rect, Size
from dehazing.imaging.pixels import resize_image

CACHE_SIZE = 14  # The fitted view, and each size of draft of it and of the view at 100%.


class View(NamedTuple):
    """A rectangle of a photo, and the size to which it is resampled.

    A draft may be resampled from a larger view of the same rectangle, which is much faster.
    """

    rect: Rect
    size: Size
    is_draft: bool = False

    def to_draft(self, max_pixels: int) -> View:
        """Return a draft of about `max_pixels`, or this view if it has no more than that."""
        size = fit_size(self.size, max_pixels)
        return self if size == self.size else View(self.rect, size, is_draft=True)


class ViewCache:
    """Resamples an H×W or H×W×C image. Each move of a slider requests the same view again."""

    def __init__(self, image: np.ndarray) -> None:
        self._image = image
        self._pixels_by_view: dict[View, np.ndarray] = {}

    def get_pixels(self, view: View) -> np.ndarray:
        """Return `view` as h×w or h×w×C in the image's dtype. The caller must not modify it."""
        source = view.rect.crop(self._image)
        if view.size == view.rect.size:
            return source
        cached_views = self._pixels_by_view  # Other threads replace it, but never modify it.
        if view in cached_views:
            return cached_views[view]
        for cached_view, pixels in cached_views.items():
            is_larger = cached_view.size.pixel_count > view.size.pixel_count
            is_source = cached_view.rect == view.rect and not cached_view.is_draft
            if view.is_draft and is_source and is_larger:
                source = pixels
        if source.dtype == np.float16:  # OpenCV cannot resize it.
            source = source.astype(np.float32)
        pixels = resize_image(source, *view.size).astype(self._image.dtype, copy=False)
        self._pixels_by_view = dict([*cached_views.items(), (view, pixels)][-CACHE_SIZE:])
        return pixels


def fit_size(size: Size, max_pixels: int) -> Size:
    """Return `size`, reduced to about `max_pixels` if it has more."""
    scale = min(1, math.sqrt(max_pixels / size.pixel_count))
    return Size(*(max(1, round(scale * side)) for side in size))

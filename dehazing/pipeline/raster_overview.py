"""Reduces a raster to an overview with one pixel for each cell of its haze field."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dehazing.imaging.geometry import Rect, Size, get_size
from dehazing.io.photos.bit_depth import estimate_unused_bits
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.raster_reading import RasterFile
from dehazing.io.photos.raster_resizing import average_valid_samples
from dehazing.io.photos.tiff_layout import Level

CELL_SIDE = 32  # Pixels, unless one of the next two limits applies.
MIN_CELLS_PER_SIDE = 256
MAX_CELL_COUNT = 4_000_000
WINDOW_SIZE = Size(4096, 1024)  # Pixels, before rounding up to whole tiles or cells.

type ProgressCallback = Callable[[str, float], None]  # A stage's name and its completed fraction.


class Overview(NamedTuple):
    """A raster's mean valid colour in each cell.

    Attributes:
        photo: The h×w cells in the raster's dtype and colour space. Its alpha is a bool mask of
            the cells that have a valid pixel.
        cell_side: The side of a cell in pixels. The last row and column may exceed the raster.
        unused_bits: The number of high bits of the raster's uint16 samples that lie above white.
    """

    photo: Photo
    cell_side: int
    unused_bits: int


def read_overview(source: RasterFile, report_progress: ProgressCallback) -> Overview:
    """Compute the overview from the smallest of the file's levels that is detailed enough."""
    cell_side = _select_cell_side(source.size)
    level, factor = _select_level(source, cell_side)
    reduction = cell_side // factor
    reduced_size = _divide_size(level.size, reduction)
    reader = source.create_reader(level)
    photo = reader.read_photo(Rect(0, 0, 1, 1))
    colours = np.empty((reduced_size.height, reduced_size.width, 3), photo.pixels.dtype)
    is_valid = np.empty(colours.shape[:2], bool)
    peak_colours = []
    for cells in list_windows(reduced_size, _divide_size(WINDOW_SIZE, reduction)):
        window = reader.read_photo(Rect(*(reduction * value for value in cells)))
        is_visible = None if window.alpha is None else window.alpha[..., 0] > 0
        means, has_samples = average_valid_samples(window.pixels, is_visible, cells.size)
        cells.crop(colours)[:] = means
        cells.crop(is_valid)[:] = has_samples
        if colours.dtype == np.uint16:
            peak_colours.append(_find_peak_colours(window))
        report_progress("estimating", cells.bottom / reduced_size.height)

    unused_bits = 0
    if peak_colours:
        peaks = dataclasses.replace(photo, pixels=np.vstack(peak_colours)[None], alpha=None)
        unused_bits = estimate_unused_bits(peaks)
    grid_size = _divide_size(source.size, cell_side)
    if get_size(colours) != grid_size:
        colours, is_valid = average_valid_samples(colours, is_valid, grid_size)
    photo = dataclasses.replace(photo, pixels=colours, alpha=is_valid[..., None], raster=None)
    return Overview(photo, cell_side, unused_bits)


def list_windows(size: Size, window_size: Size) -> Iterator[Rect]:
    """Yield the rectangles of at most `window_size` that partition `size`, in row-major order."""
    bounds = Rect(0, 0, *size)
    for top in range(0, size.height, window_size.height):
        for left in range(0, size.width, window_size.width):
            yield Rect(left, top, *window_size).clip_to(bounds)


def _select_cell_side(size: Size) -> int:
    cell_side = CELL_SIDE
    while cell_side > 1 and min(size) < MIN_CELLS_PER_SIDE * cell_side:
        cell_side //= 2
    while size.pixel_count > MAX_CELL_COUNT * cell_side**2:
        cell_side *= 2
    return cell_side


def _select_level(source: RasterFile, cell_side: int) -> tuple[Level, int]:
    """Return the smallest level whose pixels are no larger than a cell, and its factor."""
    if source.storage.dtype == np.uint16:  # An overview hides the peaks that determine white.
        return source.levels[0], 1
    levels = [(level, round(max(source.size) / max(level.size))) for level in source.levels]
    return [(level, factor) for level, factor in levels if factor <= cell_side][-1]


def _find_peak_colours(photo: Photo) -> np.ndarray:
    """Return W×3 values: each channel's visible maximum in each column, or 0."""
    visible_pixels = photo.pixels if photo.alpha is None else photo.pixels * (photo.alpha > 0)
    return visible_pixels.max(axis=0)


def _divide_size(size: Size, divisor: int) -> Size:
    return Size(*(math.ceil(side / divisor) for side in size))

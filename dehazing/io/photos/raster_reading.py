"""Reads windows of a TIFF that is too large to decode whole, with the decoder of other TIFFs."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tifffile import TiffPage

from dehazing.errors import DehazingError
from dehazing.imaging.geometry import Rect, Size, get_size
from dehazing.imaging.pixels import check_pixel_count
from dehazing.imaging.threads import run_in_parallel
from dehazing.io.photos import limits, tiff_layout
from dehazing.io.photos.orientation import UPRIGHT
from dehazing.io.photos.photo import Metadata, Photo
from dehazing.io.photos.raster_samples import split_samples
from dehazing.io.photos.tiff_decoding import ICC_PROFILE_TAG, check_level, read_orientation
from dehazing.io.photos.tiff_layout import Level
from dehazing.io.photos.tiff_pages import list_pages, open_tiff, read_tag_bytes, select_main_page
from dehazing.io.photos.tiff_segments import (
    IndexedSegment,
    Segment,
    create_segment_decoder,
    read_segment_batches,
)

MAX_SEGMENT_BYTES = 1 << 28  # Of one decoded strip or tile.
SEGMENTS_PER_TASK = 4  # A task for each small tile would cost more than threads save.
UNCOPIED_TAG_NAMES = ("XMP", "IPTCNAA", "ImageResources", "ExifTag", "GPSTag")
UNCOPIED_METADATA = "EXIF, XMP or IPTC of rasters that are written by windows"
RETILING_ADVICE = "convert it with gdal_translate -co TILED=YES"


class RasterFile:
    """An open TIFF. It is not thread-safe.

    Attributes:
        path: The file.
        size: The full size in pixels.
        levels: The full-size page, and then the overviews that have a mask if it has one.
        bands: The meaning of the samples.
        storage: The storage layout.
        metadata: The colour profile.
        dropped: The names of the file's features that a windowed output omits.
    """

    def __init__(self, path: Path, levels: list[Level]) -> None:
        page, mask_page = levels[0]
        _check_windowed_level(levels[0])
        if read_orientation(page) != UPRIGHT and not tiff_layout.is_georeferenced(page):
            raise DehazingError("a TIFF with an Orientation tag cannot be read by windows")
        self.path = path
        self.size = levels[0].size
        self.levels = [level for level in levels if mask_page is None or level.mask_page]
        self.bands = tiff_layout.read_bands(page)
        self.storage = tiff_layout.read_storage(levels)
        self.metadata = Metadata(icc=read_tag_bytes(page, ICC_PROFILE_TAG))
        has_uncopied_tags = any(name in page.tags for name in UNCOPIED_TAG_NAMES)
        self.dropped = (UNCOPIED_METADATA,) if has_uncopied_tags else ()

    def create_reader(self, level: Level) -> WindowReader:
        """Return a reader of one of `levels`, with an empty cache."""
        _check_windowed_level(level)
        return WindowReader(self, level)


class WindowReader:
    """Reads windows of one level. In row-major order, each strip or tile is decoded only once."""

    def __init__(self, file: RasterFile, level: Level) -> None:
        self._file = file
        self._samples = _PageReader(level.page)
        self._mask = None if level.mask_page is None else _PageReader(level.mask_page)

    def read_photo(self, rect: Rect) -> Photo:
        """Return `rect` as a photo. Beyond the right and bottom edges, the last pixels repeat."""
        file = self._file
        mask = None if self._mask is None else self._mask.read_window(rect) > 0
        photo = split_samples(self._samples.read_window(rect), mask, file.bands, file.storage)
        return photo.with_profile(file.metadata.icc)


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[RasterFile]:
    """Open a TIFF, or raise DehazingError if it is damaged or cannot be read by windows."""
    with open_tiff(path) as file:
        pages, _ = list_pages(file)
        yield RasterFile(path, tiff_layout.list_levels(select_main_page(pages), pages))


def check_fits_in_memory(path: Path) -> None:
    """Raise TiffTooLargeError if the TIFF's largest page is too large to decode whole."""
    with open_tiff(path) as file:
        page = max(list_pages(file)[0], key=lambda page: page.imagewidth * page.imagelength)
        limits.check_tiff_size(page.imagewidth, page.imagelength, page.samplesperpixel)


def pad_to_size(array: np.ndarray, size: Size) -> np.ndarray:
    """Return an H×W or H×W×C `array`, or a copy with its last row and column repeated to `size`."""
    if get_size(array) == size:
        return array
    padding = [(0, size.height - array.shape[0]), (0, size.width - array.shape[1]), (0, 0)]
    return np.pad(array, padding[: array.ndim], "edge")


class _PageReader:
    """Assembles windows from a page's strips or tiles, and caches those in the window's rows."""

    def __init__(self, page: TiffPage) -> None:
        self._page = page
        self._bounds = Rect(0, 0, page.imagewidth, page.imagelength)
        self._decode_segment = create_segment_decoder(page)
        self._segments: dict[int, Segment] = {}

    def read_window(self, rect: Rect) -> np.ndarray:
        """Return the h×w×C samples of `rect`, padded beyond the page's right and bottom edges."""
        page = self._page
        window = rect.clip_to(self._bounds)
        self._segments = {
            index: segment
            for index, segment in self._segments.items()
            if segment.rect.bottom > window.top
        }
        indices = self._list_segment_indices(window)
        missing_indices = [index for index in indices if index not in self._segments]
        for batch in read_segment_batches(page, missing_indices):
            tasks = itertools.batched(batch, SEGMENTS_PER_TASK, strict=False)
            run_in_parallel(self._cache_segments, tasks)
        samples = np.empty((window.height, window.width, page.samplesperpixel), page.dtype)
        for index in indices:
            first_band, segment_rect, segment_samples = self._segments[index]
            target = segment_rect.clip_to(window).crop(samples)
            bands = slice(first_band, first_band + segment_samples.shape[2])
            target[..., bands] = window.clip_to(segment_rect).crop(segment_samples)
        return pad_to_size(samples, rect.size)

    def _cache_segments(self, encoded_segments: tuple[IndexedSegment, ...]) -> None:
        for data, index in encoded_segments:
            self._segments[index] = self._decode_segment((data, index))

    def _list_segment_indices(self, window: Rect) -> list[int]:
        page = self._page
        width, height = _get_segment_size(page)
        column_count = math.ceil(page.imagewidth / width)
        row_count = math.ceil(page.imagelength / height)
        plane_count = page.shaped[0]
        return [
            (plane * row_count + row) * column_count + column
            for plane in range(plane_count)
            for row in range(window.top // height, math.ceil(window.bottom / height))
            for column in range(window.left // width, math.ceil(window.right / width))
        ]


def _get_segment_size(page: TiffPage) -> Size:
    if page.is_tiled:
        return Size(page.tilewidth, page.tilelength)
    return Size(page.imagewidth, page.rowsperstrip)


def _check_windowed_level(level: Level) -> None:
    page = level.page
    check_pixel_count(page.imagewidth, page.imagelength, limits.MAX_RASTER_PIXELS)
    check_level(level)
    if not tiff_layout.has_direct_samples(page):
        raise DehazingError("only grey and RGB samples of 8 bits or more can be read by windows")
    assert page.dtype is not None
    row_bytes = page.imagewidth * page.samplesperpixel * page.dtype.itemsize
    if row_bytes > limits.MAX_RASTER_ROW_BYTES:
        raise DehazingError(
            f"its rows of {row_bytes:,} bytes are over the limit of {limits.MAX_RASTER_ROW_BYTES:,}"
        )
    segment_bytes = math.prod(page.chunks) * page.dtype.itemsize
    if segment_bytes > MAX_SEGMENT_BYTES:
        raise DehazingError(
            f"its strips or tiles of {segment_bytes:,} bytes are over the limit of "
            f"{MAX_SEGMENT_BYTES:,}; {RETILING_ADVICE}"
        )

"""Decodes a TIFF page's strips or tiles, and rejects a page with missing data."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, NoReturn, cast

import cv2
import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from dehazing.imaging.geometry import Rect
from dehazing.io.photos.gdal_metadata import NODATA_TAG
from dehazing.io.photos.jpeg_segments import END_OF_IMAGE
from dehazing.io.photos.library_errors import (
    TRUNCATED,
    UnreadableImageError,
    translate_decoder_errors,
)
from dehazing.io.photos.photo import CHANNEL_COUNTS_WITH_ALPHA

INCOMPLETE_SEGMENT = "a strip or tile is incomplete"
BUFFER_BYTES = 1 << 24
# The tiles may cover this multiple of the image's area, plus this number of pixels.
MAX_TILED_AREA_RATIO = 4
MAX_TILE_PADDING_PIXELS = 4096 * 4096
CHROMA_PLANE_COUNT = 2
DEFAULT_SUBSAMPLING = (2, 2)
MAX_SUBSAMPLING = 4
YCBCR_SUBSAMPLINGS = tuple(itertools.product((1, 2, MAX_SUBSAMPLING), repeat=2))

# A strip's or tile's encoded data, or None if it is omitted, and its index.
type IndexedSegment = tuple[bytes | None, int]


class Segment(NamedTuple):
    """A decoded strip or tile, without its padding.

    Attributes:
        first_band: The index of its first band, which is 0 unless bands are stored separately.
        rect: Its rectangle in the page.
        samples: Its h×w×c samples, which may be read-only.
    """

    first_band: int
    rect: Rect
    samples: np.ndarray


class _RaisingFillValue:
    """A fill value that fails on use. tifffile pads a segment that decodes short, and only logs."""

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise UnreadableImageError(INCOMPLETE_SEGMENT)


def check_segments(page: TiffPage, has_mask: bool = False) -> None:
    """Raise unless every strip or tile lies within the file, or may be omitted as invalid."""
    with translate_decoder_errors():
        segment_count = math.prod(page.chunked)
        samples_per_segment = math.prod(page.chunks)
    tiled_pixels = segment_count * samples_per_segment // page.samplesperpixel
    image_pixels = page.imagewidth * page.imagelength
    if tiled_pixels > MAX_TILED_AREA_RATIO * image_pixels + MAX_TILE_PADDING_PIXELS:
        raise UnreadableImageError(f"its {page.tilewidth}×{page.tilelength} tiles are too large")
    offsets = page.dataoffsets
    byte_counts = page.databytecounts
    if not all(isinstance(value, int) and value >= 0 for value in (*offsets, *byte_counts)):
        raise UnreadableImageError("its strip or tile offsets are invalid")
    if min(len(offsets), len(byte_counts)) < segment_count:
        raise UnreadableImageError("it lists too few strips or tiles")
    # GDAL omits tiles that contain only nodata. Elsewhere, an omitted tile is an unfinished write.
    has_alpha = page.samplesperpixel in CHANNEL_COUNTS_WITH_ALPHA
    may_be_sparse = has_mask or has_alpha or NODATA_TAG in page.tags
    for offset, byte_count in zip(offsets[:segment_count], byte_counts, strict=False):
        is_omitted = offset == 0 or byte_count == 0
        if is_omitted and not may_be_sparse:
            raise UnreadableImageError("a strip or tile is empty, and it has no nodata value")
        if offset + byte_count > page.parent.filehandle.size and not page.is_contiguous:
            raise UnreadableImageError(TRUNCATED)


def decode_samples(page: TiffPage) -> np.ndarray:
    """Return the stored samples as H×W×C, in `page.dtype` and without any scaling."""
    if page.is_contiguous and page.dataoffsets[0]:
        with translate_decoder_errors():
            samples = page.asarray(squeeze=False)
    else:
        samples = _decode_segments(page)
    planes = samples[:, 0]  # The axes are plane, depth, row, column and interleaved sample.
    return planes[0] if len(planes) == 1 else np.dstack(list(planes))


def create_segment_decoder(page: TiffPage) -> Callable[[IndexedSegment], Segment]:
    """Return a thread-safe decoder. Unlike tifffile's, it never pads a segment that is short."""
    with translate_decoder_errors():
        nodata = page.fillvalue
        page.fillvalue = _RaisingFillValue()  # type: ignore[assignment]
        photometric = page.photometric
        if page.planarconfig == PLANARCONFIG.SEPARATE and photometric == PHOTOMETRIC.RGB:
            page.photometric = PHOTOMETRIC.MINISBLACK  # Or each JPEG plane is decoded as RGB.
        decode = page.decode  # It captures both attributes.
        page.fillvalue = nodata
        page.photometric = photometric
        jpeg_tables = page.jpegtables
        jpeg_header = page.jpegheader

    def decode_segment(data_and_index: IndexedSegment) -> Segment:
        data, index = data_and_index
        _check_jpeg_end_marker(page, data)
        with translate_decoder_errors():
            samples, origin, shape = decode(
                data, index, jpegtables=jpeg_tables, jpegheader=jpeg_header
            )
        plane, _, top, left, _ = origin
        _, height, width, band_count = shape
        width = min(width, page.imagewidth - left)
        height = min(height, page.imagelength - top)
        if samples is None:
            samples = np.broadcast_to(np.array(nodata, page.dtype), (1, height, width, band_count))
        return Segment(plane, Rect(left, top, width, height), samples[0, :height, :width])

    return decode_segment


def read_segment_batches(
    page: TiffPage, indices: Sequence[int] | None = None
) -> Iterator[list[IndexedSegment]]:
    """Yield the strips or tiles at `indices`, or all, in batches of about BUFFER_BYTES."""
    if indices is None:
        indices = range(math.prod(page.chunked))
    batches = page.parent.filehandle.read_segments(
        [page.dataoffsets[index] for index in indices],
        [page.databytecounts[index] for index in indices],
        indices=indices,
        buffersize=BUFFER_BYTES,
        flat=False,
    )
    yield from cast("Iterator[list[IndexedSegment]]", batches)


def _decode_segments(page: TiffPage) -> np.ndarray:
    """Return the samples in `page.shaped`."""
    samples = np.empty(page.shaped, page.dtype)
    decode_segment = create_segment_decoder(page)

    def store_segment(data_and_index: IndexedSegment) -> None:
        segment = decode_segment(data_and_index)
        segment.rect.crop(samples[segment.first_band, 0])[:] = segment.samples

    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        for batch in read_segment_batches(page):
            list(pool.map(store_segment, batch))
    return samples


def _check_jpeg_end_marker(page: TiffPage, data: bytes | None) -> None:
    """Raise if `data` is a JPEG stream that is truncated, which libjpeg would fill with grey."""
    if data and page.compression == COMPRESSION.JPEG and END_OF_IMAGE not in bytes(data):
        raise UnreadableImageError(INCOMPLETE_SEGMENT)


def _check_ycbcr_segments(page: TiffPage) -> None:
    """Raise if a segment decompresses short, which libtiff's RGBA interface would leave blank."""
    for data, index in itertools.chain.from_iterable(read_segment_batches(page)):
        _check_jpeg_end_marker(page, data)
        if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            continue
        width, height = _get_segment_size(page, index)
        # Subsampling pads both sides, and some writers pad the last strip to full height.
        max_height = max(page.rowsperstrip, height) + MAX_SUBSAMPLING
        max_bytes = page.samplesperpixel * max_height * (width + MAX_SUBSAMPLING)
        with translate_decoder_errors():
            byte_count = len(TIFF.DECOMPRESSORS[page.compression](data, out=max_bytes))
        if byte_count < _compute_ycbcr_size(page, width, height):
            raise UnreadableImageError(INCOMPLETE_SEGMENT)


def _get_segment_size(page: TiffPage, index: int) -> tuple[int, int]:
    """Return the width and height of strip or tile `index`. A plane's last strip may be shorter."""
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    strips_per_plane = math.ceil(page.imagelength / page.rowsperstrip)
    top = index % strips_per_plane * page.rowsperstrip
    return page.imagewidth, min(page.rowsperstrip, page.imagelength - top)


def _compute_ycbcr_size(page: TiffPage, width: int, height: int) -> int:
    """Return the size in bytes of a `width`×`height` segment of 8-bit YCbCr."""
    if page.planarconfig != PLANARCONFIG.CONTIG:
        return width * height
    with translate_decoder_errors():
        subsampling = page.subsampling or DEFAULT_SUBSAMPLING
    if not (isinstance(subsampling, tuple) and subsampling in YCBCR_SUBSAMPLINGS):
        raise UnreadableImageError(f"its YCbCr subsampling {subsampling} is invalid")
    # A data unit has a block of luma samples, and one sample of each chroma plane.
    unit_width, unit_height = map(int, subsampling)
    unit_count = math.ceil(width / unit_width) * math.ceil(height / unit_height)
    return unit_count * (unit_width * unit_height + CHROMA_PLANE_COUNT)


def decode_ycbcr(page: TiffPage) -> np.ndarray:
    """Return H×W×3 uint8 RGB. tifffile converts and upsamples YCbCr only within JPEG."""
    _check_ycbcr_segments(page)
    file = page.parent.filehandle
    file.seek(0)
    with translate_decoder_errors():
        rgba = imagecodecs.tiff_decode(file.read(), index=page.index, asrgb=True)
    return np.ascontiguousarray(rgba.reshape(page.imagelength, page.imagewidth, 4)[..., :3])

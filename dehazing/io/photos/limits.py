"""Limits on input files, so that a small file cannot take much time or memory to decode."""

from typing import NoReturn

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import check_pixel_count

MAX_PIXELS = 500_000_000
MAX_SAMPLES_PER_PIXEL = 5  # At MAX_PIXELS. A TIFF with more bands has a lower pixel limit.
MAX_RASTER_PIXELS = 100_000_000_000  # For a TIFF that is read by windows.
MAX_RASTER_ROW_BYTES = 4_000_000  # About 2,000 rows of such a TIFF are in memory at once.
MAX_EXPANDED_MEGABYTES = 16  # Per file: metadata beyond what the file itself stores.
MAX_EXPANDED_BYTES = MAX_EXPANDED_MEGABYTES * 10**6
MAX_BLOCK_COUNT = 10_000  # Per file: JPEG segments, ancillary PNG chunks, boxes or HEIF items.
GEO_EXTRA = "the geo extra (pip install 'dehazing[geo]')"


class TiffTooLargeError(DehazingError):
    """A TIFF can be read only by windows."""


def reject_multiple_frames() -> NoReturn:
    """Raise the DehazingError for an animation, or for a file with several full-size pages."""
    raise DehazingError("files with several pages or frames are not supported")


def check_frame_count(frame_count: int) -> None:
    """Raise DehazingError if `frame_count` exceeds 1."""
    if frame_count > 1:
        reject_multiple_frames()


def check_image_size(width: int, height: int) -> None:
    """Raise DehazingError if `width`×`height` exceeds MAX_PIXELS."""
    check_pixel_count(width, height, MAX_PIXELS)


def get_tiff_pixel_limit(band_count: int) -> int:
    """Return the largest pixel count at which a TIFF with `band_count` bands is read whole."""
    return MAX_PIXELS * MAX_SAMPLES_PER_PIXEL // max(band_count, MAX_SAMPLES_PER_PIXEL)


def check_tiff_size(width: int, height: int, band_count: int) -> None:
    """Raise TiffTooLargeError, naming the geo extra, if the TIFF is too large to be read whole."""
    try:
        check_pixel_count(width, height, get_tiff_pixel_limit(band_count))
    except DehazingError as error:
        message = f"{error}; the dehaze command reads larger TIFFs with {GEO_EXTRA}"
        raise TiffTooLargeError(message) from error


def check_expanded_size(byte_count: int) -> None:
    """Raise DehazingError if decoded metadata of `byte_count` bytes exceeds the limit."""
    if byte_count > MAX_EXPANDED_BYTES:
        raise DehazingError(
            f"its decoded metadata is over the limit of {MAX_EXPANDED_MEGABYTES} MB"
        )


def check_block_count(block_count: int, block_name: str) -> None:
    """Raise DehazingError if `block_count` exceeds the limit. `block_name` is a plural noun."""
    if block_count > MAX_BLOCK_COUNT:
        raise DehazingError(f"it is over the limit of {MAX_BLOCK_COUNT:,} {block_name}")

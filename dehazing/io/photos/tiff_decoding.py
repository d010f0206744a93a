"""Converts a TIFF page's samples to a Photo."""

import dataclasses

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import get_white_level
from dehazing.io.photos import gdal_metadata, tiff_layout, vips
from dehazing.io.photos.exif import ORIENTATION_TAG
from dehazing.io.photos.library_errors import UnreadableImageError, translate_decoder_errors
from dehazing.io.photos.limits import check_tiff_size
from dehazing.io.photos.orientation import UPRIGHT, VALID_ORIENTATIONS, apply_orientation
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.raster import Bands
from dehazing.io.photos.raster_samples import find_nodata, split_samples
from dehazing.io.photos.samples import expand_bit_depth
from dehazing.io.photos.tiff_layout import Level
from dehazing.io.photos.tiff_pages import read_tag_bytes
from dehazing.io.photos.tiff_segments import check_segments, decode_samples, decode_ycbcr

COLOUR_MAP_TAG = 320
ICC_PROFILE_TAG = 34675
PALETTE_ENTRY_BYTES = 6  # Three uint16 values.
# With or without alpha. GDAL marks RGB as MINISBLACK unless it has 8 bits.
SAMPLE_COUNTS: dict[int, tuple[int, ...]] = {
    PHOTOMETRIC.MINISWHITE: (1, 2),
    PHOTOMETRIC.MINISBLACK: (1, 2, 3, 4),
    PHOTOMETRIC.RGB: (3, 4),
    PHOTOMETRIC.PALETTE: (1, 2),
    PHOTOMETRIC.SEPARATED: (4, 5),
    PHOTOMETRIC.YCBCR: (3,),
}
# libtiff's RGBA interface applies an orientation's flips, but not its transposition.
ORIENTATION_AFTER_LIBTIFF = {5: 5, 6: 7, 7: 5, 8: 7}


def decode_image(levels: list[Level]) -> Photo:
    """Return the first of `levels` as uint8, uint16 or float32 pixels with straight alpha."""
    level = levels[0]
    page = level.page
    check_tiff_size(page.imagewidth, page.imagelength, page.samplesperpixel)
    check_level(level)
    if not tiff_layout.is_raster(level):
        return _decode_photo(page, read_orientation(page))
    # Georeferencing refers to the stored rows and columns, and GIS software ignores orientation.
    orientation = UPRIGHT if tiff_layout.is_georeferenced(page) else read_orientation(page)
    mask = None if level.mask_page is None else decode_samples(level.mask_page) > 0
    if tiff_layout.has_direct_samples(page):
        samples = _orient_bands(decode_samples(page), orientation)
        bands = tiff_layout.read_bands(page)
        storage = tiff_layout.read_storage(levels)
        mask = None if mask is None else _orient_bands(mask, orientation)
        photo = split_samples(samples, mask, bands, storage)
        photo = photo.with_profile(read_tag_bytes(page, ICC_PROFILE_TAG))
    else:
        photo = _decode_converted_raster(levels, mask, orientation)
    xml = read_tag_bytes(page, gdal_metadata.METADATA_TAG).rstrip(b"\0")
    return photo.with_metadata(gdal_metadata=gdal_metadata.remove_statistics(xml))


def check_level(level: Level) -> None:
    """Raise DehazingError if the sample format is unsupported, or any data is missing."""
    _check_sample_format(level.page)
    check_segments(level.page, has_mask=level.mask_page is not None)
    if level.mask_page is not None:
        _check_sample_format(level.mask_page)
        check_segments(level.mask_page, has_mask=True)


def _decode_converted_raster(
    levels: list[Level], mask: np.ndarray | None, orientation: int
) -> Photo:
    """Decode a raster that is converted to grey or RGB, such as one with a palette.

    Its nodata value does not apply to the converted samples, and so becomes part of its mask.
    """
    page = levels[0].page
    photo = _decode_photo(page, orientation)
    nodata = tiff_layout.read_nodata(page)
    if nodata is not None and page.photometric != PHOTOMETRIC.YCBCR:
        is_nodata = find_nodata(decode_samples(page), nodata)
        if is_nodata is not None:
            has_data = ~is_nodata.all(axis=2, keepdims=True)
            mask = has_data if mask is None else mask & has_data
    samples = vips.stack_channels(photo)
    colour_indices = (0,) if photo.grey else (0, 1, 2)
    alpha_index = None if photo.alpha is None else len(colour_indices)
    bands = Bands(samples.shape[2], colour_indices, alpha_index)
    storage = tiff_layout.read_storage(levels)._replace(
        dtype=samples.dtype, photometric="minisblack" if photo.grey else "rgb"
    )
    mask = None if mask is None else _orient_bands(mask, orientation)
    converted = split_samples(samples, mask, bands, storage)
    return dataclasses.replace(converted, metadata=photo.metadata)


def _orient_bands(samples: np.ndarray, orientation: int) -> np.ndarray:
    """Return H×W×C `samples` upright. Unlike `apply_orientation`, it accepts any C and dtype."""
    if orientation == UPRIGHT:
        return samples
    indices = np.arange(samples[..., 0].size, dtype=np.int32).reshape(samples.shape[:2])
    return samples.reshape(indices.size, -1)[apply_orientation(indices, orientation)[..., 0]]


def _decode_photo(page: TiffPage, orientation: int) -> Photo:
    """Return the page as grey or RGB with any alpha, given the `orientation` of its samples."""
    if page.samplesperpixel not in SAMPLE_COUNTS.get(page.photometric, ()):
        name = getattr(page.photometric, "name", f"photometric {page.photometric}")
        raise DehazingError(f"{page.samplesperpixel} channels of {name} are not supported")
    is_interleaved_jpeg = (
        page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    )
    if page.photometric == PHOTOMETRIC.YCBCR and not is_interleaved_jpeg:
        channels = decode_ycbcr(page)
        orientation = ORIENTATION_AFTER_LIBTIFF.get(orientation, UPRIGHT)
    else:
        channels = _normalize_samples(page, decode_samples(page))
    profile = read_tag_bytes(page, ICC_PROFILE_TAG)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        channels = vips.convert_cmyk_array(channels, profile)
        profile = b""
    photo = Photo.from_channels(apply_orientation(channels, orientation))
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        photo = photo.with_straight_alpha()
    return dataclasses.replace(photo.with_profile(profile), bits=page.bitspersample)


def read_orientation(page: TiffPage) -> int:
    """Return the page's orientation, or UPRIGHT if the tag is absent or invalid."""
    with translate_decoder_errors():
        orientation = page.tags.valueof(ORIENTATION_TAG, UPRIGHT)
    is_valid = isinstance(orientation, int) and orientation in VALID_ORIENTATIONS
    return orientation if is_valid else UPRIGHT


def _check_sample_format(page: TiffPage) -> None:
    if min(page.imagewidth, page.imagelength, page.imagedepth, page.samplesperpixel) < 1:
        raise UnreadableImageError("it has no pixels")
    if page.dtype is None or not isinstance(page.bitspersample, int):
        raise DehazingError(f"samples of {page.bitspersample} bits are not supported")
    is_unsigned = page.dtype in (np.bool_, np.uint8, np.uint16)
    is_float = page.dtype.kind == "f" and page.photometric != PHOTOMETRIC.PALETTE
    if not (is_unsigned or is_float):
        raise DehazingError(f"samples of type {page.dtype} are not supported")


def _normalize_samples(page: TiffPage, samples: np.ndarray) -> np.ndarray:
    """Return H×W×C `samples` as colour values in which 0 is black, over their dtype's range."""
    if samples.dtype == np.bool_:
        samples = samples.astype(np.uint8)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = _read_palette(page)[samples[..., 0]]
        alpha = expand_bit_depth(samples[..., 1:], page.bitspersample)
        extra_alpha_bits = 8 * (alpha.itemsize - 1)
        return np.dstack([colours, (alpha >> extra_alpha_bits).astype(np.uint8)])
    if samples.dtype.kind == "f":
        samples = samples.astype(np.float32, copy=False)
    samples = expand_bit_depth(samples, page.bitspersample)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples[..., 0] = get_white_level(samples.dtype) - samples[..., 0]
    return samples


def _read_palette(page: TiffPage) -> np.ndarray:
    """Return a uint8 colour for each index: N×3, or N×1 if all are grey."""
    colour_map = read_tag_bytes(page, COLOUR_MAP_TAG)
    if len(colour_map) != PALETTE_ENTRY_BYTES * 2**page.bitspersample:
        raise UnreadableImageError("its palette is missing or has the wrong size")
    palette = np.frombuffer(colour_map, f"{page.parent.byteorder}u2").reshape(3, -1).T
    # Some writers store 8-bit values, which libtiff accepts too.
    if palette.max() > np.iinfo(np.uint8).max:
        palette = palette >> 8
    is_grey = (palette == palette[:, :1]).all()
    return (palette[:, :1] if is_grey else palette).astype(np.uint8)

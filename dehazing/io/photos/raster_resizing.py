"""Downscales rasters without mixing in invalid samples, and rescales their georeferencing."""

import contextlib
import dataclasses
import struct

import numpy as np

from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.pixels import resize_image
from dehazing.io.photos import tiff_structure
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.raster import Bands
from dehazing.io.photos.raster_samples import (
    apply_nodata,
    find_nodata,
    find_usable_floats,
    merge_samples,
    split_samples,
)
from dehazing.io.photos.tiff_structure import TiffReader

PIXEL_SCALE_TAG = 33550
TIE_POINTS_TAG = 33922
TRANSFORMATION_TAG = 34264
GEO_KEYS_TAG = 34735
RPC_TAG = 50844
GEOREFERENCING_TAGS = (PIXEL_SCALE_TAG, TIE_POINTS_TAG, TRANSFORMATION_TAG, GEO_KEYS_TAG, RPC_TAG)
PIXEL_IS_POINT_KEY = [1025, 0, 1, 2]  # GTRasterTypeGeoKey, with one inline value.
TIE_POINT_LENGTH = 6  # Column, row, depth, and then x, y and z.
RPC_VALUE_COUNT = 92
# Into the RPC tag's values, for columns and for rows.
RPC_OFFSET_INDICES = [3, 2]
RPC_SCALE_INDICES = [8, 7]
FIELD_DTYPES = {tiff_structure.SHORT: "u2", tiff_structure.DOUBLE: "f8"}
MIN_COVERAGE = 1e-6  # The valid fraction of a downscaled pixel, below which it is invalid.


def resize_raster(photo: Photo, size: Size) -> Photo:
    """Downscale a photo with a `raster` to `size`, with its masks, bands and georeferencing."""
    raster = photo.raster
    assert raster is not None
    samples, mask = downscale_samples(merge_samples(photo), raster.mask, raster.bands, size)
    resized = split_samples(samples, mask, raster.bands, raster.storage)
    exif = rescale_georeferencing(photo.metadata.exif, get_size(photo.pixels), size)
    return dataclasses.replace(
        photo.with_metadata(exif=exif),
        pixels=resized.pixels,
        alpha=resized.alpha,
        raster=resized.raster,
    )


def downscale_samples(
    samples: np.ndarray, mask: np.ndarray | None, bands: Bands, size: Size
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return H×W×C `samples` and their H×W×1 bool `mask` at `size`, in their dtypes.

    Each band is averaged over its valid samples. Without any, the result is nodata, NaN or 0.
    """
    is_visible = np.ones(samples.shape[:2], bool) if mask is None else mask[..., 0]
    if bands.alpha_index is not None:
        is_visible = is_visible & (samples[..., bands.alpha_index] > 0)
    result = np.empty((size.height, size.width, bands.band_count), samples.dtype)
    for index in range(bands.band_count):
        band = samples[..., index]
        if index == bands.alpha_index:
            result[..., index], _ = average_valid_samples(band, None, size)
        else:
            result[..., index] = _downscale_band(band, is_visible, bands.nodata, size)
    if mask is None:
        return result, None
    return result, _compute_coverage(mask[..., 0], size)[..., None] >= MIN_COVERAGE


def average_valid_samples(
    samples: np.ndarray, is_valid: np.ndarray | None, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Downscale H×W or H×W×3 `samples` where the H×W bool `is_valid` is set, or everywhere.

    Returns:
        The means at `size`, in the dtype of `samples`, and an h×w bool mask of those that have any
        valid sample. The others are 0.
    """
    if is_valid is None or is_valid.all():
        return resize_image(samples, *size), np.ones((size.height, size.width), bool)
    coverage = _compute_coverage(is_valid, size)
    divisor = np.maximum(coverage, MIN_COVERAGE)
    if samples.ndim == 3:
        is_valid = is_valid[..., None]
        divisor = divisor[..., None]
    valid_samples = np.zeros(samples.shape, np.promote_types(samples.dtype, np.float32))
    np.copyto(valid_samples, samples, where=is_valid)
    means = resize_image(valid_samples, *size) / divisor
    if samples.dtype.kind != "f":
        np.rint(means, out=means)
    return means.astype(samples.dtype), coverage >= MIN_COVERAGE


def rescale_georeferencing(exif: bytes, old_size: Size, new_size: Size) -> bytes:
    """Return `exif` with any GeoTIFF tags and RPCs adjusted to an image resized to `new_size`."""
    content = bytearray(exif)
    scale = np.divide(new_size, old_size)
    centre_shift = (scale - 1) / 2  # Of coordinates in which 0 is the first pixel's centre.
    geo_keys = _view_values(content, GEO_KEYS_TAG, len(PIXEL_IS_POINT_KEY))
    shift = centre_shift if PIXEL_IS_POINT_KEY in geo_keys.tolist() else np.zeros(2)

    _view_values(content, PIXEL_SCALE_TAG, 3)[:, :2] /= scale
    tie_points = _view_values(content, TIE_POINTS_TAG, TIE_POINT_LENGTH)
    tie_points[:, :2] = tie_points[:, :2] * scale + shift
    matrix = _view_values(content, TRANSFORMATION_TAG, 4)
    matrix[:, :2] /= scale
    matrix[:, 3] -= matrix[:, :2] @ shift
    rpcs = _view_values(content, RPC_TAG, RPC_VALUE_COUNT)
    rpcs[:, RPC_OFFSET_INDICES] = rpcs[:, RPC_OFFSET_INDICES] * scale + centre_shift
    rpcs[:, RPC_SCALE_INDICES] *= scale
    return bytes(content)


def _downscale_band(
    band: np.ndarray, is_visible: np.ndarray, nodata: float | None, size: Size
) -> np.ndarray:
    is_nodata = find_nodata(band, nodata)
    is_valid = is_visible if is_nodata is None else is_visible & ~is_nodata
    if band.dtype.kind == "f":
        is_valid = is_valid & find_usable_floats(band)
    means, has_samples = average_valid_samples(band, is_valid, size)
    if band.dtype.kind == "f":
        means[~has_samples] = np.nan
    return apply_nodata(means, ~has_samples, nodata)


def _compute_coverage(is_valid: np.ndarray, size: Size) -> np.ndarray:
    """Return the float32 fraction of the H×W bool `is_valid` that is set, at `size`."""
    return resize_image(is_valid.astype(np.float32), *size)


def _view_values(content: bytearray, tag_code: int, row_length: int) -> np.ndarray:
    """Return a writeable N×`row_length` view of a tag. N is 0 if the tag is absent or invalid."""
    reader = TiffReader(content)
    with contextlib.suppress(struct.error, KeyError, ValueError):
        entry_offset = reader.read_directory().entry_offsets[tag_code]
        field_type = reader.read_uint16(entry_offset + tiff_structure.ENTRY_TYPE_OFFSET)
        value_count = reader.read_uint32(entry_offset + tiff_structure.ENTRY_COUNT_OFFSET)
        offset = reader.read_uint32(entry_offset + tiff_structure.ENTRY_VALUE_OFFSET)
        if (field_type == tiff_structure.SHORT) == (tag_code == GEO_KEYS_TAG):
            dtype = reader.byte_order + FIELD_DTYPES[field_type]
            return np.frombuffer(content, dtype, value_count, offset).reshape(-1, row_length)
    return np.empty((0, row_length))

"""Converts between a raster's bands and a Photo, whose alpha then marks the valid pixels."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.geometry import get_size
from dehazing.imaging.pixels import from_float, get_white_level, to_float
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.raster import Bands, Raster, Storage

# Larger floats are fill values, such as float32's minimum, which nodata tags often round.
MAX_VALID_FLOAT = 1e30
# The distance from a float nodata value, relative to it or to 1. GDAL compares with a tolerance.
FLOAT_NODATA_MARGIN = 1e-5


def split_samples(
    samples: np.ndarray, mask: np.ndarray | None, bands: Bands, storage: Storage
) -> Photo:
    """Return a photo of the colour bands, with an alpha of 0 at every invalid pixel.

    Args:
        samples: H×W×C uint8, uint16 or float samples. The photo may share their memory.
        mask: The H×W×1 bool internal mask, or None.
        bands: The meaning of `samples`.
        storage: The layout in which to write the photo.
    """
    colours = _select_bands(samples, bands.colour_indices)
    is_nodata = find_nodata(colours, bands.nodata)
    other_samples = _select_bands(samples, bands.other_indices) if bands.other_indices else None
    photo = Photo.from_channels(_to_photo_dtype(colours))
    alpha = None
    if bands.alpha_index is not None:
        alpha = _to_photo_dtype(_select_bands(samples, [bands.alpha_index]))
    is_valid = _find_valid_pixels(photo.pixels, is_nodata, mask)
    if is_valid is not None:
        opaque = photo.pixels.dtype.type(get_white_level(photo.pixels.dtype))
        alpha = is_valid * opaque if alpha is None else np.where(is_valid, alpha, 0)
    raster = Raster(bands._replace(is_premultiplied=False), storage, other_samples, is_nodata, mask)
    photo = dataclasses.replace(photo, alpha=alpha, raster=raster)
    return photo.with_straight_alpha() if bands.is_premultiplied else photo


def merge_samples(photo: Photo) -> np.ndarray:
    """Return all H×W×C samples of a photo with a `raster`, inverting `split_samples`.

    Exactly the samples that were nodata in the source are nodata in the result.
    """
    raster = photo.raster
    assert raster is not None
    _check_raster_size(photo, raster)
    bands = raster.bands
    dtype = photo.pixels.dtype
    if dtype.kind == "f":
        dtype = np.promote_types(dtype, raster.storage.dtype)
    colours = photo.pixels[..., : len(bands.colour_indices)].astype(dtype, copy=False)
    colours = apply_nodata(colours, raster.is_nodata, bands.nodata)
    if raster.other_samples is None and bands.colour_indices == tuple(range(bands.band_count)):
        return colours
    samples = np.empty((*colours.shape[:2], bands.band_count), dtype)
    for position, index in enumerate(bands.colour_indices):
        samples[..., index] = colours[..., position]
    if raster.other_samples is not None:
        for position, index in enumerate(bands.other_indices):
            nodata = None if index == bands.alpha_index else bands.nodata
            samples[..., index] = _convert_band(raster.other_samples[..., position], dtype, nodata)
    return samples


def flatten_raster(photo: Photo, file_format: str) -> tuple[Photo, list[str]]:
    """Return the photo to encode as `file_format`, and the names of what that format omits.

    Outside TIFF, invalid pixels become transparent. JPEG has no alpha, and only keeps their values.
    """
    raster = photo.raster
    if raster is None or file_format == "tiff":
        return photo, []
    unsupported_features = ["extra bands"] if raster.bands.has_extra_bands else []
    pixels = photo.get_finite_pixels()
    alpha = photo.alpha
    if alpha is not None and file_format == "jpeg" and raster.bands.alpha_index is None:
        alpha = None
        unsupported_features.append("the mask of valid pixels")
    return dataclasses.replace(photo, pixels=pixels, alpha=alpha, raster=None), unsupported_features


def find_nodata(samples: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Return where `samples` of any shape equal `nodata` as a bool mask, or None if nowhere."""
    value = _cast_nodata(nodata, samples.dtype)
    if value is None:
        return None
    is_nodata = samples == value
    return is_nodata if is_nodata.any() else None


def apply_nodata(
    samples: np.ndarray, is_nodata: np.ndarray | None, nodata: float | None
) -> np.ndarray:
    """Return `samples`, or a copy, that equal `nodata` exactly where the bool `is_nodata` is set.

    Any other sample that equals `nodata` is moved to the adjacent value.
    """
    value = _cast_nodata(nodata, samples.dtype)
    if value is None:
        return samples
    is_equal = samples == value
    if is_nodata is None and not is_equal.any():
        return samples
    result = samples.copy()
    np.copyto(result, _get_adjacent_value(value), where=is_equal)
    if is_nodata is not None:
        np.copyto(result, value, where=is_nodata)
    return result


def find_usable_floats(samples: np.ndarray) -> np.ndarray:
    """Return a bool mask like the float `samples`, False at NaN, infinity and fill values."""
    return np.abs(samples) < np.float32(MAX_VALID_FLOAT)


def _find_valid_pixels(
    pixels: np.ndarray, is_nodata: np.ndarray | None, mask: np.ndarray | None
) -> np.ndarray | None:
    """Return the H×W×1 bool mask of the H×W×3 `pixels` to dehaze, or None for all."""
    conditions = [] if mask is None else [mask]
    if is_nodata is not None:
        # At 8 bits, one band at 0 or 255 is usually clipped and not missing. If such pixels were
        # skipped, they would be speckles in the result.
        operator = np.logical_and if pixels.dtype == np.uint8 else np.logical_or
        conditions.append(~functools.reduce(operator, _list_bands(is_nodata)))
    if pixels.dtype.kind == "f":
        conditions += _list_bands(find_usable_floats(pixels))
    if not conditions:
        return None
    is_valid = functools.reduce(np.logical_and, conditions)
    return None if is_valid.all() else is_valid


def _list_bands(samples: np.ndarray) -> list[np.ndarray]:
    """Return H×W×1 views. Combining them is much faster than reducing along the last axis."""
    return np.split(samples, samples.shape[2], axis=2)


def _select_bands(samples: np.ndarray, indices: Sequence[int]) -> np.ndarray:
    """Return contiguous H×W×len(`indices`) samples, without a copy if they are all of `samples`."""
    if list(indices) == list(range(samples.shape[2])):
        return np.ascontiguousarray(samples)
    selected = np.empty((*samples.shape[:2], len(indices)), samples.dtype)
    for position, index in enumerate(indices):
        selected[..., position] = samples[..., index]
    return selected


def _to_photo_dtype(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind != "f":
        return samples
    with np.errstate(over="ignore"):  # float64's fill values become infinite.
        return samples.astype(np.float32, copy=False)


def _convert_band(band: np.ndarray, dtype: np.dtype, nodata: float | None) -> np.ndarray:
    """Return the H×W `band` on the scale of `dtype`, to which the colour bands were converted."""
    if band.dtype == dtype or band.dtype.kind == dtype.kind == "f":
        return band
    return apply_nodata(from_float(to_float(band), dtype), find_nodata(band, nodata), nodata)


def _cast_nodata(nodata: float | None, dtype: np.dtype) -> np.generic | None:
    """Return `nodata` as a scalar of `dtype`, or None if no sample can compare equal to it."""
    if nodata is None or np.isnan(nodata):
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(nodata)
    is_representable = 0 <= nodata <= get_white_level(dtype) and nodata == int(nodata)
    return dtype.type(nodata) if is_representable else None


def _get_adjacent_value(value: np.generic) -> np.generic:
    """Return the closest value of the same dtype that readers distinguish from `value`."""
    number = value.item()
    if value.dtype.kind == "f":
        return value.dtype.type(number + FLOAT_NODATA_MARGIN * max(abs(number), 1))
    # White is all ones, also for data in the low bits of 16, and must not be exceeded.
    is_white = number > 0 and number.bit_count() == number.bit_length()
    return value.dtype.type(number - 1 if is_white else number + 1)


def _check_raster_size(photo: Photo, raster: Raster) -> None:
    for array in (raster.other_samples, raster.is_nodata, raster.mask):
        if array is not None and get_size(array) != get_size(photo.pixels):
            raise DehazingError(
                f"pixels have shape {photo.pixels.shape}, but the raster's masks and bands "
                f"{array.shape[:2]}; set raster=None to write the pixels alone"
            )

"""Converts arrays to the sample types and shapes that a Photo holds."""

import dataclasses

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import from_float, get_white_level, to_float
from dehazing.io.photos.photo import Photo


def expand_bit_depth(samples: np.ndarray, bits: int) -> np.ndarray:
    """Scale unsigned `samples` of any shape from [0, 2**bits) to their dtype's range.

    Floats, and integers that already span their dtype, are returned without a copy.
    """
    if samples.dtype.kind == "f" or bits >= 8 * samples.itemsize:
        return samples
    table = np.rint(np.linspace(0, get_white_level(samples.dtype), 2**bits)).astype(samples.dtype)
    return table[np.minimum(samples, 2**bits - 1)]


def normalize_photo(photo: Photo) -> Photo:
    """Return `photo` in the form that the encoders require, or raise DehazingError.

    The pixels become H×W×3 of uint8, uint16 or float32, and alpha H×W×1 of the same dtype. Pixels
    of H×W or H×W×1 are grey, and a second or fourth channel is alpha.
    """
    pixels = _normalize_array(photo.pixels, "pixels", channel_counts=(1, 2, 3, 4))
    split_photo = Photo.from_channels(pixels)
    alpha = split_photo.alpha
    if photo.alpha is not None:
        if alpha is not None:
            raise DehazingError(f"pixels of shape {pixels.shape} include alpha, so pass no alpha")
        alpha = _normalize_array(photo.alpha, "alpha", channel_counts=(1,))
        if alpha.shape[:2] != pixels.shape[:2]:
            raise DehazingError(f"alpha has shape {alpha.shape}, but pixels {pixels.shape}")
        if alpha.dtype != pixels.dtype:
            alpha = from_float(to_float(alpha), pixels.dtype)
    is_grey = photo.grey or split_photo.grey
    return dataclasses.replace(photo, pixels=split_photo.pixels, alpha=alpha, grey=is_grey)


def _normalize_array(array: np.ndarray, name: str, channel_counts: tuple[int, ...]) -> np.ndarray:
    """Return `array` as H×W×C native-endian uint8, uint16 or float32. Errors call it `name`."""
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in channel_counts or not array.size:
        expected = f"H×W, or H×W×C with C in {channel_counts}"
        raise DehazingError(f"{name} has shape {array.shape}; expected {expected}")
    dtype = np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    if dtype not in (np.uint8, np.uint16, np.float32):
        raise DehazingError(f"{name} has dtype {array.dtype}; expected uint8, uint16 or a float")
    return array.astype(dtype, copy=False)

"""Masks, which scale the whole effect: 0 leaves a pixel untouched, and white applies all of it."""

import cv2
import numpy as np

from dehazing.errors import DehazingError, prefix_errors
from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.pixels import resize_image, to_float, to_luma
from dehazing.io.photos.file_objects import PathOrFile, get_file_name, is_path
from dehazing.pipeline.channels import ArrayOrImage
from dehazing.pipeline.windows import ImageWindow, resample_grid

MASK_CHANNEL_COUNTS = (1, 2, 3, 4)  # Grey or RGB, each with or without alpha.
FLOAT_TOLERANCE = 0.25  # It accepts the overshoot of resampling, and rejects a 0-255 scale.
MAX_INTERPOLATED_RATIO = 2  # Mask pixels per output pixel, along a side. More would alias.


def read_mask(path: PathOrFile) -> np.ndarray:
    """Return an image file's upright luma times its alpha: h×w uint8, or float32 in [0, 1].

    The values are used as they are stored, whatever the file's colour profile.

    Raises:
        DehazingError: The file is missing, unreadable, damaged, unsupported or over a limit.
    """
    from dehazing.io.photos.reading import read_photo  # The array API needs no codecs.

    photo = read_photo(path)
    with prefix_errors(path if is_path(path) else get_file_name(path, "read")):
        if photo.alpha is None:
            return normalize_mask(photo.pixels)
        return normalize_mask(np.dstack([photo.pixels, photo.alpha]))


def normalize_mask(mask: ArrayOrImage, bgr: bool = False) -> np.ndarray:
    """Return `mask` as contiguous h×w weights: uint8, or float32 in [0, 1].

    Args:
        mask: A PIL image, or h×w or h×w×C values: bool, uint8, uint16, or other numbers in [0, 1].
            With several channels, the weight is luma times alpha. Grey uint8 is not copied.
        bgr: Whether colour channels are in OpenCV's order.

    Raises:
        DehazingError: If the shape, the dtype or the range is invalid.
    """
    if not isinstance(mask, np.ndarray):
        from dehazing.pipeline.pil_images import to_upright_array  # Slow to import.

        return normalize_mask(to_upright_array(mask, "mask"))
    channels = mask[..., None] if mask.ndim == 2 else mask
    if channels.ndim != 3 or channels.shape[2] not in MASK_CHANNEL_COUNTS or mask.size == 0:
        raise DehazingError(f"mask must be h×w, or h×w×C with 1 to 4 channels, not {mask.shape}")
    channels = _convert_dtype(channels)
    channel_count = channels.shape[2]
    if channel_count < 3:
        weights = channels[..., 0]
    else:
        weights = to_luma(channels[..., 2::-1] if bgr else channels[..., :3])
    if channel_count in (2, 4):
        weights = to_float(weights) * to_float(channels[..., -1])
    return np.ascontiguousarray(weights)


def resample_mask(mask: np.ndarray, image_size: Size, window: ImageWindow) -> np.ndarray:
    """Return H×W weights for the pixels of `window`, in the dtype of the normalized h×w `mask`."""
    window_size = get_size(window.pixels)
    scaled_size = np.ceil(np.divide(image_size, window.rect.size) * window_size - 1e-6).astype(int)
    reduced_size = np.where(
        get_size(mask) > MAX_INTERPOLATED_RATIO * scaled_size, scaled_size, get_size(mask)
    )
    if tuple(reduced_size) != get_size(mask):
        mask = resize_image(mask, *reduced_size.tolist())
    if get_size(mask) == image_size and window_size == window.rect.size:
        return window.rect.crop(mask)
    if window.rect.size == image_size:
        return cv2.resize(mask, window_size)
    return resample_grid(mask, image_size, window.rect, window_size)


def _convert_dtype(channels: np.ndarray) -> np.ndarray:
    """Return h×w×C `channels` as uint8, or as float32 in [0, 1]."""
    if channels.dtype == np.uint8:
        return channels
    if channels.dtype == bool:
        return np.multiply(channels, 255, dtype=np.uint8)
    if channels.dtype.kind == "u" and channels.itemsize == 2:  # Of either byte order.
        return to_float(channels)
    if channels.dtype.kind not in "iuf":
        raise DehazingError(f"mask must be bool, uint8, uint16 or float, not {channels.dtype}")
    minimum, maximum = channels.min(), channels.max()
    if not -FLOAT_TOLERANCE <= minimum <= maximum <= 1 + FLOAT_TOLERANCE:  # NaN fails too.
        raise DehazingError(
            f"a {channels.dtype} mask must lie in [0, 1], not [{minimum}, {maximum}]"
        )
    return np.clip(channels.astype(np.float32), 0, 1)

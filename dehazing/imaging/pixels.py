"""Elementary operations on images: dtype conversion, interpolation, resizing and cropping.

An image is uint8, uint16 or floating-point. White is an integer dtype's maximum, or 1.0.
"""

from typing import Any, overload

import cv2
import numpy as np
import numpy.typing as npt

from dehazing.errors import DehazingError

# A scalar, a NumPy array or a TensorFlow tensor. This layer must not import TensorFlow's types.
type ArrayOrTensor = Any

PIXELS_PER_MEGAPIXEL = 10**6
UINT8_TO_UINT16_SCALE = 257  # 65535 / 255.


def check_pixel_count(
    width: int, height: int, max_pixels: int, limit_name: str = "the limit"
) -> None:
    """Raise a DehazingError that mentions `limit_name` if the area exceeds `max_pixels`."""
    if width * height > max_pixels:
        max_megapixels = max_pixels // PIXELS_PER_MEGAPIXEL
        raise DehazingError(f"{width}×{height} is over {limit_name} of {max_megapixels} megapixels")


def get_white_level(dtype: np.dtype) -> float:
    """Return the value of white: the maximum of an integer `dtype`, and otherwise 1."""
    return float(np.iinfo(dtype).max) if np.issubdtype(dtype, np.integer) else 1.0


def to_float(image: np.ndarray) -> np.ndarray:
    """Return a float32 copy of `image`, of any shape and dtype, scaled so that white is 1."""
    return np.multiply(image, 1 / get_white_level(image.dtype), dtype=np.float32)


def from_float(image: np.ndarray, dtype: npt.DTypeLike) -> np.ndarray:
    """Clip a float `image` of any shape to [0, 1], and scale and round a copy to `dtype`."""
    clipped = np.clip(image, 0, 1)
    if np.issubdtype(dtype, np.integer):
        clipped *= get_white_level(np.dtype(dtype))
        np.rint(clipped, out=clipped)
    return clipped.astype(dtype, copy=False)


def to_uint8(image: np.ndarray) -> np.ndarray:
    """Scale and round `image` to uint8 of the same shape. A uint8 `image` is not copied."""
    if image.dtype == np.uint8:
        return image
    if image.dtype == np.uint16:
        return cv2.convertScaleAbs(image, alpha=1 / UINT8_TO_UINT16_SCALE).reshape(image.shape)
    return from_float(to_float(image), np.uint8)


def to_luma(image: np.ndarray) -> np.ndarray:
    """Return the H×W BT.601 luma of H×W×3 RGB, in its dtype: uint8, uint16 or float32."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def lerp(start: ArrayOrTensor, end: ArrayOrTensor, weight: ArrayOrTensor) -> ArrayOrTensor:
    """Interpolate linearly from `start` at a `weight` of 0 to `end` at a `weight` of 1.

    The arguments are floats whose shapes broadcast. Other weights extrapolate.
    """
    return start + (end - start) * weight


@overload
def apply_ramp(values: float | np.number, start: float, end: float) -> float: ...
@overload
def apply_ramp(values: np.ndarray, start: float, end: float) -> np.ndarray: ...
def apply_ramp(
    values: np.ndarray | float | np.number, start: float, end: float
) -> np.ndarray | float:
    """Map float `values` of any shape linearly from [`start`, `end`] to [0, 1], and clip.

    If `start` is greater than `end`, the result decreases with `values`.
    """
    return np.clip((values - start) / (end - start), 0, 1)


def resize_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize an H×W or H×W×C `image` to `height`×`width`, keeping its dtype and range.

    Downscaling averages over areas, which avoids aliasing. Upscaling is bilinear. As elsewhere in
    OpenCV, an H×W×1 `image` loses its channel axis.
    """
    is_downscaling = width <= image.shape[1] and height <= image.shape[0]
    interpolation = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


def downscale_image(image: np.ndarray, max_pixels: int) -> np.ndarray:
    """Downscale an H×W or H×W×C `image` to at most `max_pixels`, keeping its aspect ratio.

    A smaller `image` is returned without a copy. Otherwise float16 becomes float32, because OpenCV
    cannot resize it, and other dtypes are kept.
    """
    height, width = image.shape[:2]
    scale = (max_pixels / (height * width)) ** 0.5
    if scale >= 1:
        return image
    if image.dtype == np.float16:
        image = image.astype(np.float32)
    return resize_image(image, max(1, int(width * scale)), max(1, int(height * scale)))


def crop_centre(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return a view of the central `height`×`width` pixels of an H×W or H×W×C `image`."""
    top = (image.shape[0] - height) // 2
    left = (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]

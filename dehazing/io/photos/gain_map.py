"""Adapts an HDR gain map to a photo whose brightness has changed."""

import cv2
import numpy as np

from dehazing.imaging.pixels import resize_image, to_luma, to_uint8
from dehazing.io.photos.photo import GainMap

LEVEL_COUNT = 256
HIGH_PASS_WINDOW = 9  # Pixels.
SLOPE_SMOOTHING_SIGMA = 8  # 8-bit levels.
SLOPE_REGULARIZATION = 1  # Squared 8-bit levels. Unused levels get a slope of 0.


def compute_brightness(pixels: np.ndarray, gain_map: GainMap) -> np.ndarray:
    """Return H×W×3 `pixels` as uint8 in the shape of `gain_map.pixels`: luma, or RGB."""
    height, width, channel_count = gain_map.pixels.shape
    resized = to_uint8(resize_image(pixels, width, height))
    return to_luma(resized)[..., None] if channel_count == 1 else resized


def adapt_gain_map(
    gain_map: GainMap, old_brightness: np.ndarray, new_brightness: np.ndarray
) -> GainMap:
    """Return `gain_map` with its values shifted to match the new brightness of each pixel.

    A camera assigns high gains to bright pixels, which include haze. Without this correction, an
    HDR display would brighten the dehazed regions again.

    Args:
        gain_map: The gain map of the original photo.
        old_brightness: `compute_brightness` of the original: uint8 in the gain map's shape.
        new_brightness: `compute_brightness` of the result: uint8 in the gain map's shape.
    """
    gain_by_level = _estimate_gain_curve(old_brightness, gain_map.pixels)
    values = gain_map.pixels + (gain_by_level[new_brightness] - gain_by_level[old_brightness])
    return gain_map._replace(pixels=np.clip(np.rint(values), 0, LEVEL_COUNT - 1).astype(np.uint8))


def _estimate_gain_curve(brightness: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the non-decreasing float32 gain for each brightness level, up to a constant.

    The slope is regressed on high-pass filtered values, so that it does not depend on the low
    frequencies of the camera's local tone mapping.
    """

    def sum_by_level(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(brightness.ravel(), values, LEVEL_COUNT)
        return cv2.GaussianBlur(sums[None], (0, 0), SLOPE_SMOOTHING_SIGMA)[0]

    brightness_detail = _extract_detail(brightness)
    gain_detail = _extract_detail(gains)
    covariances = sum_by_level(brightness_detail * gain_detail)
    variances = sum_by_level(brightness_detail * brightness_detail)
    slopes = covariances / (variances + SLOPE_REGULARIZATION)
    return np.cumsum(np.maximum(slopes, 0), dtype=np.float32)


def _extract_detail(image: np.ndarray) -> np.ndarray:
    """Return the uint8 `image` minus its local mean, as flattened float32."""
    local_mean = cv2.boxFilter(image, cv2.CV_32F, (HIGH_PASS_WINDOW, HIGH_PASS_WINDOW))
    return image.ravel() - local_mean.ravel()

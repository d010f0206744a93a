"""Sensor data of up to 14 bits that a 16-bit file stores unscaled, in its low bits.

No test separates such data from a very dark 16-bit photo without a colour profile. So the values
are scaled to the full range only while they are dehazed, and a dark photo stays dark.
"""

import cv2
import numpy as np

from dehazing.imaging.threads import process_strips
from dehazing.io.photos.photo import Photo

CONTAINER_BITS = 16
MIN_SENSOR_BITS = 8
MAX_SENSOR_BITS = 14  # Ordinary underexposed photos fit in 15 bits.
UNSCALED_FORMATS = (None, "png", "tiff")  # The others declare their bit depth.
WIDENING_FACTORS = (256, 257)  # By which encoders scale 8-bit values to 16 bits.


def estimate_unused_bits(photo: Photo) -> int:
    """Return how many high bits of the uint16 pixels lie above white: 0, or from 2 to 8."""
    is_colour_managed = bool(photo.metadata.icc or photo.metadata.hdr_cicp)
    if photo.pixels.dtype != np.uint16 or is_colour_managed:
        return 0
    if photo.source_format not in UNSCALED_FORMATS:
        return 0
    is_visible = True if photo.alpha is None else photo.alpha > 0
    used_bits = int(photo.pixels.max(initial=0, where=is_visible)).bit_length()
    if used_bits > MAX_SENSOR_BITS or _is_widened_from_8_bits(photo.pixels, is_visible):
        return 0
    return CONTAINER_BITS - max(used_bits, MIN_SENSOR_BITS)


def expand_range(pixels: np.ndarray, unused_bits: int) -> None:
    """Scale H×W×3 uint16 `pixels` in place, from 16 - `unused_bits` bits to [0, 65535]."""
    if unused_bits:
        _scale_pixels(pixels, _compute_scale_factor(unused_bits))


def restore_range(pixels: np.ndarray, unused_bits: int) -> None:
    """Invert `expand_range` on H×W×3 uint16 `pixels` in place. The round trip is exact."""
    if unused_bits:
        _scale_pixels(pixels, 1 / _compute_scale_factor(unused_bits))


def _compute_scale_factor(unused_bits: int) -> float:
    return (2**CONTAINER_BITS - 1) / (2 ** (CONTAINER_BITS - unused_bits) - 1)


def _scale_pixels(pixels: np.ndarray, factor: float) -> None:
    def scale_strip(rows: slice) -> None:
        strip = pixels[rows]
        strip[:] = cv2.addWeighted(strip, factor, strip, 0, 0)  # Rounds and saturates.

    process_strips(scale_strip, pixels)


def _is_widened_from_8_bits(pixels: np.ndarray, is_visible: np.ndarray | bool) -> bool:
    return any(not (pixels % factor).any(where=is_visible) for factor in WIDENING_FACTORS)

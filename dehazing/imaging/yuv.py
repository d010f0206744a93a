"""Planar YUV 4:2:0 images, and their colours at the resolution of the chroma planes."""

from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.geometry import Orientation, get_size
from dehazing.imaging.pixels import get_white_level

# The weights of red and blue in luma, by the matrix's code in ITU-T H.273.
LUMA_WEIGHTS = {
    1: (0.2126, 0.0722),
    5: (0.299, 0.114),
    6: (0.299, 0.114),
    9: (0.2627, 0.0593),
}
# In 8-bit levels, for Y, U and V.
LIMITED_RANGE_SPANS = (219, 224, 224)
LIMITED_RANGE_OFFSETS = (16, 128, 128)
FULL_RANGE_OFFSETS = (0, 128, 128)


class YuvImage(NamedTuple):
    """Views of a frame's planes as they are stored: uint8 at 8 bits, and otherwise uint16.

    Attributes:
        luma: The H×W plane Y.
        chroma_u: The H/2×W/2 plane U.
        chroma_v: The H/2×W/2 plane V.
        bit_depth: The number of low bits in use.
        matrix: A key of LUMA_WEIGHTS.
        is_full_range: False if luma spans 16 to 235 in 8-bit levels.
        orientation: How the planes are displayed.
    """

    luma: np.ndarray
    chroma_u: np.ndarray
    chroma_v: np.ndarray
    bit_depth: int
    matrix: int
    is_full_range: bool
    orientation: Orientation

    @property
    def max_value(self) -> int:
        """The largest sample at this bit depth."""
        return (1 << self.bit_depth) - 1

    def compute_rgb_to_yuv(self) -> np.ndarray:
        """Return the 4×4 affine matrix from RGB, spanning the planes' dtype, to their samples."""
        red_weight, blue_weight = LUMA_WEIGHTS[self.matrix]
        luma_row = np.array([red_weight, 1 - red_weight - blue_weight, blue_weight])
        u_row = ([0, 0, 1] - luma_row) / (2 - 2 * blue_weight)
        v_row = ([1, 0, 0] - luma_row) / (2 - 2 * red_weight)
        level = 1 << (self.bit_depth - 8)
        if self.is_full_range:
            spans = np.full(3, self.max_value)
            offsets = level * np.array(FULL_RANGE_OFFSETS)
        else:
            spans = level * np.array(LIMITED_RANGE_SPANS)
            offsets = level * np.array(LIMITED_RANGE_OFFSETS)
        white_level = get_white_level(self.luma.dtype)
        affine = np.eye(4)
        affine[:3, :3] = spans[:, None] * np.array([luma_row, u_row, v_row]) / white_level
        affine[:3, 3] = offsets
        return affine


class YuvBlocks(NamedTuple):
    """The mean of each 2×2 block of `image`, in the planes' dtype and stored orientation.

    Attributes:
        image: The source.
        luma: The H/2×W/2 mean of Y.
        rgb: The H/2×W/2×3 colours, which span the dtype's range.
    """

    image: YuvImage
    luma: np.ndarray
    rgb: np.ndarray


def average_blocks(image: YuvImage) -> YuvBlocks:
    """Return the mean luma and the RGB colour of each 2×2 block of `image`."""
    luma = cv2.resize(image.luma, get_size(image.chroma_u), interpolation=cv2.INTER_AREA)
    yuv_to_rgb = np.linalg.inv(image.compute_rgb_to_yuv())[:3]
    rgb = cv2.transform(cv2.merge([luma, image.chroma_u, image.chroma_v]), yuv_to_rgb)
    return YuvBlocks(image, luma, rgb)

"""Rebuilds a 4:2:0 image whose 2×2 blocks were each dehazed as one colour.

Each pixel's difference from its block's mean luma is added back, multiplied by the slope that the
field has at that colour.
"""

import cv2
import numpy as np

from dehazing.imaging.field import OPENCV_DEPTHS
from dehazing.imaging.pixels import get_white_level
from dehazing.imaging.scattering import compute_linearization_slope
from dehazing.imaging.yuv import YuvBlocks, YuvImage

MAX_SLOPE = 15  # Slopes are fixed-point values in the planes' dtype, whose maximum means this.


def reconstruct_planes(
    blocks: YuvBlocks, clear: np.ndarray, luma_gain: np.ndarray, curvature: float, out: YuvImage
) -> None:
    """Write the full-size result to the planes of `out`.

    Args:
        blocks: The hazy image.
        clear: The H/2×W/2×3 result for `blocks.rgb`, of the same dtype.
        luma_gain: The H/2×W/2 float32 luma of the field's gain at each block.
        curvature: The field's curvature.
        out: Planes like those of `blocks.image`.
    """
    hazy = blocks.image
    rgb_to_yuv = hazy.compute_rgb_to_yuv()[:3]
    white_level = get_white_level(hazy.luma.dtype)
    clear_yuv = cv2.transform(clear, rgb_to_yuv)
    clear_luma, _, _ = cv2.split(clear_yuv, [None, out.chroma_u, out.chroma_v])  # type: ignore[list-item]

    # The chain rule through `linearize`, the gain and `delinearize`.
    slope = cv2.divide(
        cv2.multiply(luma_gain, _compute_curve_slope(blocks.luma, rgb_to_yuv, curvature)),
        _compute_curve_slope(clear_luma, rgb_to_yuv, curvature),
        scale=white_level / MAX_SLOPE,
        dtype=OPENCV_DEPTHS[hazy.luma.dtype],
    )
    _restore_luma_detail(hazy.luma, blocks.luma, clear_luma, slope, out.luma)
    if hazy.max_value < white_level:  # The arithmetic saturates at 16 bits, not at 10.
        for plane in (out.luma, out.chroma_u, out.chroma_v):
            cv2.threshold(plane, hazy.max_value, 0, cv2.THRESH_TRUNC, plane)


def _compute_curve_slope(luma: np.ndarray, rgb_to_yuv: np.ndarray, curvature: float) -> np.ndarray:
    """Return the float32 slope of `linearize`, which is affine in the samples of `luma`."""
    black_level = rgb_to_yuv[0, 3]
    span = get_white_level(luma.dtype) * rgb_to_yuv[0, :3].sum()
    intercept = compute_linearization_slope(-black_level / span, curvature)
    increment = compute_linearization_slope((1 - black_level) / span, curvature) - intercept
    return cv2.addWeighted(luma, increment, luma, 0, intercept, dtype=cv2.CV_32F)


def _restore_luma_detail(
    hazy: np.ndarray,
    hazy_means: np.ndarray,
    clear_means: np.ndarray,
    slope: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write `clear_means + slope × (hazy - hazy_means)` to `out`, with one mean per block."""
    hazy_means, clear_means, slope = map(_repeat_columns, (hazy_means, clear_means, slope))
    slope_scale = MAX_SLOPE / get_white_level(hazy.dtype)
    for rows in (np.s_[::2], np.s_[1::2]):
        # Positive and negative detail are kept apart, because unsigned arithmetic is much faster.
        positive_detail = cv2.subtract(hazy[rows], hazy_means)
        negative_detail = cv2.subtract(hazy_means, hazy[rows])
        for detail in (positive_detail, negative_detail):
            cv2.multiply(detail, slope, detail, slope_scale)
        partial_sum = cv2.add(clear_means, positive_detail, positive_detail)
        cv2.subtract(partial_sum, negative_detail, out[rows])


def _repeat_columns(plane: np.ndarray) -> np.ndarray:
    return cv2.merge([plane, plane]).reshape(len(plane), -1)

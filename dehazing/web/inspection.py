"""Aids for judging a rendered image: its histogram, and overlays of the clipping and the mask.

Images are h×w×3 uint8 sRGB.
"""

from typing import TypedDict

import cv2
import numpy as np

BIN_COUNT = 64
WHITE = 255
HIGHLIGHT_COLOUR = (255, 0, 0)
SHADOW_COLOUR = (0, 80, 255)
MASK_COLOUR = (255, 40, 90)
MASK_OPACITY = 0.35


class Histogram(TypedDict):
    """The distribution of an image's visible pixels."""

    counts: list[list[float]]  # BIN_COUNT for each of red, green and blue.
    shadows: float  # The fraction that is black in every channel.
    highlights: float  # The fraction that is at the maximum in any channel.


def compute_histogram(image: np.ndarray, alpha: np.ndarray | None) -> Histogram:
    """Return the histogram of the pixels whose h×w uint8 `alpha` is not 0."""
    counts = [
        cv2.calcHist([image], [channel], alpha, [BIN_COUNT], [0, WHITE + 1]).ravel().tolist()
        for channel in range(3)
    ]
    pixel_count = max(1, sum(counts[0]))
    shadows, highlights = (
        cv2.countNonZero(is_clipped) / pixel_count for is_clipped in _find_clipping(image, alpha)
    )
    return {"counts": counts, "shadows": shadows, "highlights": highlights}


def mark_clipping(image: np.ndarray, alpha: np.ndarray | None) -> None:
    """Paint the clipped pixels of an h×w×3 uint8 `image` in place, where h×w `alpha` is not 0."""
    shadows, highlights = _find_clipping(image, alpha)
    image[shadows > 0] = SHADOW_COLOUR
    image[highlights > 0] = HIGHLIGHT_COLOUR


def tint_mask(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `image`, tinted in proportion to the h×w uint8 `weights`."""
    weights = cv2.merge([weights] * 3)
    tint = cv2.multiply(weights, (*MASK_COLOUR, 0), scale=MASK_OPACITY / WHITE)
    covered = cv2.multiply(weights, image, scale=MASK_OPACITY / WHITE)
    return cv2.add(cv2.subtract(image, covered), tint)


def _find_clipping(image: np.ndarray, alpha: np.ndarray | None) -> list[np.ndarray]:
    """Return the h×w uint8 masks of the clipped shadows and of the clipped highlights."""
    red, green, blue = cv2.split(image)
    brightest = cv2.max(cv2.max(red, green), blue)
    masks = [np.equal(brightest, level).view(np.uint8) for level in (0, WHITE)]
    return masks if alpha is None else [cv2.min(mask, alpha) for mask in masks]

"""Filters on h×w and h×w×3 float32 grids. Borders are replicated.

Each dispatches on the type of its grid, so that `dehaze-export` can trace their callers into ONNX.
"""

import functools
import math

import cv2
import numpy as np

from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.pixels import ArrayOrTensor, resize_image, to_luma

GAUSSIAN_RADIUS = 3  # Standard deviations.


@functools.singledispatch
def resize_grid(grid: ArrayOrTensor, size: Size) -> ArrayOrTensor:
    """Average `grid` down to `size`, or interpolate it up. At its own size it is not copied."""
    return grid if size == get_size(grid) else resize_image(grid, *size)


@functools.singledispatch
def convolve_grid(grid: ArrayOrTensor, kernel: np.ndarray) -> ArrayOrTensor:
    """Filter both axes of an h×w or h×w×3 `grid` with a symmetric odd-length float32 `kernel`."""
    return cv2.sepFilter2D(grid, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE)


def blur_grid(grid: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian blur of an h×w or h×w×3 float32 `grid`. `sigma` is in cells."""
    length = 2 * math.ceil(GAUSSIAN_RADIUS * sigma) + 1
    return convolve_grid(grid, cv2.getGaussianKernel(length, sigma, cv2.CV_32F).ravel())


def compute_local_mean(grid: np.ndarray, window: int) -> np.ndarray:
    """Return each channel's mean in `window`×`window` cells. `window` is odd."""
    return convolve_grid(grid, np.full(window, 1 / window, np.float32))


@functools.singledispatch
def compute_local_minimum(grid: ArrayOrTensor, window: int) -> ArrayOrTensor:
    """Return each channel's minimum in `window`×`window` cells. `window` is odd."""
    return cv2.erode(grid, np.ones((window, window), np.uint8))


@functools.singledispatch
def compute_local_maximum(grid: ArrayOrTensor, window: int) -> ArrayOrTensor:
    """Return each channel's maximum in `window`×`window` cells. `window` is odd."""
    return cv2.dilate(grid, np.ones((window, window), np.uint8))


@functools.singledispatch
def compute_luma(grid: ArrayOrTensor) -> ArrayOrTensor:
    """Return the h×w luma of an h×w×3 `grid`."""
    return to_luma(grid)


@functools.singledispatch
def repeat_channels(grid: ArrayOrTensor) -> ArrayOrTensor:
    """Return an h×w `grid` as h×w×3. NumPy is slow to broadcast along a last axis of 3."""
    return cv2.cvtColor(grid, cv2.COLOR_GRAY2RGB)

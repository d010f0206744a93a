"""The guided filter's local linear model (He, Sun and Tang, 2010), on NumPy arrays."""

import cv2
import numpy as np


def fit_local_linear_model(
    guide: np.ndarray,
    source: np.ndarray,
    window_size: int,
    epsilon: float,
    flat_slope: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit source ≈ guide × slope + intercept by ridge regression in a window around every pixel.

    Args:
        guide: H×W or H×W×C floats. Channels are fitted independently.
        source: Floats with the shape of `guide`.
        window_size: The side of the square window, in pixels.
        epsilon: The regularization weight, in the units of the variance of `guide`.
        flat_slope: The slope where the variance of `guide` is much less than `epsilon`.

    Returns:
        The slope and the intercept, averaged over overlapping windows, with the shape and dtype of
        `guide`.
    """

    def compute_local_mean(image: np.ndarray) -> np.ndarray:
        return cv2.blur(image, (window_size, window_size))

    guide_mean = compute_local_mean(guide)
    source_mean = compute_local_mean(source)
    covariance = compute_local_mean(guide * source) - guide_mean * source_mean
    variance = compute_local_mean(guide * guide) - guide_mean * guide_mean
    slope = (covariance + flat_slope * epsilon) / (variance + epsilon)
    intercept = source_mean - slope * guide_mean
    return compute_local_mean(slope), compute_local_mean(intercept)

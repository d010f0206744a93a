"""The atmospheric scattering model and the camera's tone curve, for arrays and tensors.

Haze is additive in linear light, and the camera's tone curve then maps light to pixel values. So
the scattering model holds for `linearize(pixels)`. Inverting it on pixel values darkens midtones.
"""

from types import ModuleType

import numpy as np

from dehazing.imaging.pixels import ArrayOrTensor

MAX_CURVATURE = 0.8
# Real pairs of hazy and clear photos fit best near this value. Synthetic benchmarks have 0.
CAMERA_CURVATURE = 0.6


def apply_haze(
    clear: ArrayOrTensor, transmission: ArrayOrTensor, airlight: ArrayOrTensor
) -> ArrayOrTensor:
    """Apply the atmospheric scattering model I = J·t + A·(1 - t), which is DR-Net's equation 1.

    Args:
        clear: The scene radiance J: …×H×W×3 floats in [0, 1].
        transmission: The transmission t in [0, 1], which broadcasts to `clear`.
        airlight: The airlight A in [0, 1], which broadcasts to `clear`.

    Returns:
        The hazy image I, with the shape and range of `clear`.
    """
    return clear * transmission + airlight * (1 - transmission)


def linearize(pixels: ArrayOrTensor, curvature: ArrayOrTensor) -> ArrayOrTensor:
    """Convert pixel values x to linear light c·x² + (1 - c)·x, which preserves 0 and 1.

    Args:
        pixels: Floats of any shape, in [0, 1].
        curvature: The coefficient c in [0, MAX_CURVATURE], which broadcasts to `pixels`. With 0,
            the function is the identity.

    Returns:
        Floats with the shape and range of `pixels`.
    """
    return pixels * (curvature * pixels + (1 - curvature))


def compute_linearization_slope(pixels: ArrayOrTensor, curvature: ArrayOrTensor) -> ArrayOrTensor:
    """Return the derivative of `linearize` with respect to `pixels`, in the shape of `pixels`."""
    return 2 * curvature * pixels + (1 - curvature)


def delinearize(
    light: ArrayOrTensor, curvature: ArrayOrTensor, array_module: ModuleType = np
) -> ArrayOrTensor:
    """Convert linear light to pixel values, as the inverse of `linearize`.

    Args:
        light: Floats of any shape, in which white is 1. Negative values are extrapolated linearly,
            so that their gradient is not zero.
        curvature: As for `linearize`.
        array_module: The module that provides `sqrt` and `maximum`: NumPy or TensorFlow.

    Returns:
        Unclipped floats with the shape of `light`.
    """
    half_slope = (1 - curvature) / 2  # Half the slope of `linearize` at 0.
    # This form of the quadratic formula is also defined for a `curvature` of 0.
    return light / (
        half_slope + array_module.sqrt(half_slope**2 + curvature * array_module.maximum(light, 0.0))
    )

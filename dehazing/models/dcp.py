"""The dark channel prior (He, Sun and Tang, 2009), refined by a guided filter (2010)."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from dehazing.imaging.guided_filter import fit_local_linear_model
from dehazing.imaging.pixels import downscale_image, to_float, to_luma
from dehazing.models.estimator import EstimatorInput, HazeEstimate, ImageEstimator, Restorer
from dehazing.models.tiles import Tiling

PATCH_SIDE = 15  # Pixels.
OMEGA = 0.95  # The fraction of the haze that is removed.
AIRLIGHT_FRACTION = 0.001  # Of the pixels.
MIN_AIRLIGHT = 1 / 255  # On the 0-1 scale. It avoids dividing by zero.
GUIDED_FILTER_RADIUS = 60  # Pixels.
GUIDED_FILTER_EPSILON = 1e-4  # A variance, on the 0-1 scale.
MIN_TRANSMISSION = 0.1


class DarkChannelPrior(ImageEstimator):
    """The estimator named "dcp". It has no weights."""

    working_pixels = 4096 * 2160
    # The result depends on the input's scale. A 1080p frame has this many 2×2 blocks, so that its
    # estimate is the same in YUV and in RGB.
    max_frame_pixels = 960 * 540
    tiling = Tiling(side=1920, margin=PATCH_SIDE // 2 + 2 * GUIDED_FILTER_RADIUS)

    def __init__(self, native: bool = False) -> None:
        self.native = native

    def estimate(self, image: EstimatorInput) -> HazeEstimate:
        """Return a restorer that uses the airlight of all of `image` for every tile."""
        airlight = _estimate_airlight(downscale_image(image.content, self.working_pixels))
        restore_tile = functools.partial(_restore_tile, airlight=airlight)
        return HazeEstimate(restorer=Restorer(restore_tile, self.tiling))

    def estimate_transmission(self, image: EstimatorInput) -> np.ndarray:
        """Return the h×w float32 transmission, at no more than `working_pixels`."""
        downscaled = downscale_image(image.content, self.working_pixels)
        return _estimate_transmission(to_float(downscaled), _estimate_airlight(downscaled))


def compute_dark_channel(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Return the H×W minimum over three H×W colour `planes` and over each patch, in their dtype."""
    channel_minimum = np.minimum(np.minimum(planes[0], planes[1]), planes[2])
    return cv2.erode(channel_minimum, np.ones((PATCH_SIDE, PATCH_SIDE), np.uint8))


def _estimate_airlight(image: np.ndarray) -> np.ndarray:
    """Return the mean colour, in [0, 1], of the pixels with the brightest dark channel."""
    planes = cv2.split(to_float(image) if image.dtype.kind == "f" else image)
    dark_channel = compute_dark_channel(planes).ravel().astype(np.float32)
    pixel_count = max(1, int(dark_channel.size * AIRLIGHT_FRACTION))
    flat_indices = np.argpartition(dark_channel, -pixel_count)[-pixel_count:]
    colours = to_float(image[np.unravel_index(flat_indices, image.shape[:2])])
    return np.maximum(colours.mean(axis=0), MIN_AIRLIGHT)


def _estimate_transmission(hazy: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    planes = [plane / light for plane, light in zip(cv2.split(hazy), airlight, strict=True)]
    coarse_transmission = 1 - OMEGA * compute_dark_channel(planes)
    guide = to_luma(hazy)
    window_side = 2 * GUIDED_FILTER_RADIUS + 1
    slope, intercept = fit_local_linear_model(
        guide, coarse_transmission, window_side, GUIDED_FILTER_EPSILON
    )
    return np.maximum(slope * guide + intercept, MIN_TRANSMISSION)


def _restore_tile(hazy: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    transmission = _estimate_transmission(hazy, airlight)
    channels = zip(cv2.split(hazy), airlight, strict=True)
    return cv2.merge([(plane - light) / transmission + light for plane, light in channels])

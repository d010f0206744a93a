"""Image quality metrics, computed on 8-bit sRGB at the image's native size."""

import dataclasses
import math
from typing import NamedTuple

import cv2
import numpy as np
from skimage import color
from skimage.metrics import mean_squared_error, structural_similarity

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import to_luma, to_uint8
from dehazing.models.dcp import compute_dark_channel

PEAK_LEVEL = 255
MAX_PSNR_DB = 60.0  # Without a cap, one exact result would make a mean infinite.
SSIM_SIGMA_PIXELS = 1.5
SSIM_WINDOW_PIXELS = 11  # The size that scikit-image derives from `SSIM_SIGMA_PIXELS`.
COLOURFULNESS_MEAN_WEIGHT = 0.3  # From Hasler and Süsstrunk (2003).


@dataclasses.dataclass(frozen=True)
class FullReferenceScores:
    """One image's scores against its ground truth. `psnr` is in dB, and `mse` in 8-bit levels²."""

    psnr: float
    ssim: float
    mse: float
    ciede2000: float | None = None


@dataclasses.dataclass(frozen=True)
class NoReferenceScores:
    """One image's statistics that need no ground truth, in 8-bit levels.

    Attributes:
        haze: The mean of the dark channel.
        contrast: The standard deviation of luma.
        colourfulness: Hasler and Süsstrunk's metric.
    """

    haze: float
    contrast: float
    colourfulness: float


class MetricOptions(NamedTuple):
    """The scoring conventions that differ between papers.

    Attributes:
        y_channel: Whether PSNR and SSIM use BT.601's Y, as MATLAB computes it, instead of RGB.
        crop_border: The number of pixels to exclude at each edge.
        ciede2000: Whether to compute CIEDE2000, which always uses colour, and takes longer than
            the other metrics together.
    """

    y_channel: bool = False
    crop_border: int = 0
    ciede2000: bool = False


DEFAULT_OPTIONS = MetricOptions()


def convert_mse_to_psnr(mse: float) -> float:
    """Convert a mean squared error in 8-bit levels² to a PSNR of at most `MAX_PSNR_DB`."""
    if mse == 0:
        return MAX_PSNR_DB
    return min(MAX_PSNR_DB, 10 * math.log10(PEAK_LEVEL**2 / mse))


def compute_scores(
    result: np.ndarray, ground_truth: np.ndarray, options: MetricOptions = DEFAULT_OPTIONS
) -> FullReferenceScores:
    """Compare a result with its ground truth, after rounding both to 8 bits.

    Args:
        result: H×W×3 sRGB; uint8, uint16, or float in [0, 1].
        ground_truth: H×W×3 sRGB, in any of those dtypes.
        options: The scoring conventions.

    Raises:
        DehazingError: The cropped images are smaller than the SSIM window.
    """
    result = _crop_border(to_uint8(result), options.crop_border)
    ground_truth = _crop_border(to_uint8(ground_truth), options.crop_border)
    height, width = ground_truth.shape[:2]
    if min(height, width) < SSIM_WINDOW_PIXELS:
        raise DehazingError(
            f"SSIM needs at least {SSIM_WINDOW_PIXELS}×{SSIM_WINDOW_PIXELS} pixels, "
            f"but the scored area is {width}×{height}"
        )

    ciede2000 = None
    if options.ciede2000:
        differences = color.deltaE_ciede2000(color.rgb2lab(ground_truth), color.rgb2lab(result))
        ciede2000 = float(differences.mean())

    result = _select_channels(result, options.y_channel)
    ground_truth = _select_channels(ground_truth, options.y_channel)
    mse = float(mean_squared_error(ground_truth, result))
    ssim = structural_similarity(
        ground_truth,
        result,
        channel_axis=2,
        data_range=PEAK_LEVEL,
        gaussian_weights=True,
        sigma=SSIM_SIGMA_PIXELS,
        use_sample_covariance=False,
    )
    return FullReferenceScores(convert_mse_to_psnr(mse), float(ssim), mse, ciede2000)


def compute_no_reference_scores(image: np.ndarray) -> NoReferenceScores:
    """Measure an H×W×3 sRGB image (uint8, uint16, or float in [0, 1]), rounded to 8 bits."""
    pixels = to_uint8(image)
    red, green, blue = cv2.split(pixels.astype(np.float32))
    red_green = red - green
    yellow_blue = (red + green) / 2 - blue
    chroma_deviation = math.hypot(red_green.std(), yellow_blue.std())
    chroma_mean = math.hypot(red_green.mean(), yellow_blue.mean())
    return NoReferenceScores(
        haze=float(compute_dark_channel([red, green, blue]).mean()),
        contrast=float(to_luma(pixels).std()),
        colourfulness=chroma_deviation + COLOURFULNESS_MEAN_WEIGHT * chroma_mean,
    )


def _crop_border(image: np.ndarray, border_pixels: int) -> np.ndarray:
    if border_pixels == 0:
        return image
    return image[border_pixels:-border_pixels, border_pixels:-border_pixels]


def _select_channels(image: np.ndarray, y_channel: bool) -> np.ndarray:
    """Convert H×W×3 uint8 to float32 levels: H×W×1 luma if `y_channel`, and otherwise RGB."""
    if y_channel:
        image = color.rgb2ycbcr(image)[..., :1]
    return image.astype(np.float32)

"""The metrics, against their definitions and independent implementations."""

import cv2
import numpy as np
import pytest
import pyvips
from scipy import ndimage

from dehazing.evaluation import metrics


def crop_border(image, border_pixels):
    height, width = image.shape[:2]
    return image[border_pixels : height - border_pixels, border_pixels : width - border_pixels]


def convert_to_matlab_luma(image):
    """Return the Y of MATLAB's rgb2ycbcr, as H×W×1."""
    return 16 + image @ [[65.481], [128.553], [24.966]] / 255


def compute_reference_ssim(x, y):
    """Return Wang et al.'s SSIM of two H×W×C float images in [0, 255]."""

    def compute_local_mean(image):
        return crop_border(ndimage.gaussian_filter(image, (1.5, 1.5, 0), truncate=3.5), 5)

    c1 = (0.01 * 255) ** 2
    c2 = (0.03 * 255) ** 2
    mean_x = compute_local_mean(x)
    mean_y = compute_local_mean(y)
    variance_x = compute_local_mean(x * x) - mean_x**2
    variance_y = compute_local_mean(y * y) - mean_y**2
    covariance = compute_local_mean(x * y) - mean_x * mean_y
    numerator = (2 * mean_x * mean_y + c1) * (2 * covariance + c2)
    denominator = (mean_x**2 + mean_y**2 + c1) * (variance_x + variance_y + c2)
    return np.mean(numerator / denominator)


@pytest.mark.parametrize("y_channel", [False, True])
@pytest.mark.parametrize("border_pixels", [0, 4])
def test_psnr_and_ssim_match_their_definitions(scene, y_channel, border_pixels):
    hazy = crop_border(scene.hazy, border_pixels).astype(np.float64)
    clear = crop_border(scene.clear, border_pixels).astype(np.float64)
    if y_channel:
        hazy = convert_to_matlab_luma(hazy)
        clear = convert_to_matlab_luma(clear)
    options = metrics.MetricOptions(y_channel, border_pixels)
    scores = metrics.compute_scores(scene.hazy, scene.clear, options)
    assert scores.ssim == pytest.approx(compute_reference_ssim(hazy, clear), abs=1e-4)
    assert scores.psnr == pytest.approx(cv2.PSNR(hazy, clear))


def test_psnr_of_identical_images_is_capped(scene):
    assert metrics.compute_scores(scene.clear, scene.clear).psnr == 60


def test_mse_converts_to_psnr():
    assert metrics.convert_mse_to_psnr(477) == pytest.approx(21.3, abs=0.05)


@pytest.mark.parametrize("border_pixels", [0, 4])
def test_ciede2000_matches_libvips(scene, border_pixels):
    hazy = scene.hazy[:100, :150]
    clear = scene.clear[:100, :150]
    vips_hazy, vips_clear = (
        pyvips.Image.new_from_array(crop_border(image, border_pixels), interpretation="srgb")
        for image in (hazy, clear)
    )
    options = metrics.MetricOptions(crop_border=border_pixels, ciede2000=True)
    scores = metrics.compute_scores(hazy, clear, options)
    assert scores.ciede2000 == pytest.approx(vips_hazy.dE00(vips_clear).avg(), rel=0.003)


def test_no_reference_scores_of_two_grey_levels():
    image = np.zeros((40, 40, 3), np.uint8)
    image[:20] = 200
    scores = metrics.compute_no_reference_scores(image)
    assert scores.contrast == 100
    assert scores.colourfulness == 0


def test_no_reference_scores_of_uniform_red():
    scores = metrics.compute_no_reference_scores(np.full((9, 9, 3), (130, 30, 30), np.uint8))
    assert scores.haze == pytest.approx(30)
    assert scores.colourfulness == pytest.approx(0.3 * np.hypot(100, 50))

"""Monochrome images that are stored as RGB get no tint."""

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.imaging import colour
from dehazing.imaging.field import Field
from dehazing.models.estimator import HazeEstimate
from dehazing.photos import Photo, dehaze_photo, read_rgb, write_photo
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.estimation import constrain_estimate
from dehazing.pipeline.monochrome import compute_colour_weight
from dehazing.pipeline.preparation import prepare_image
from tests.dehazing.pipeline.helpers import ConstantEstimator, render_preview

TINTING_ESTIMATE = HazeEstimate(
    Field(np.float32([[[1.6, 1.5, 1.4]]]), np.float32([[[-0.3, -0.3, -0.3]]]))
)


@pytest.fixture(scope="module")
def monochrome(scene):
    luma = cv2.cvtColor(cv2.resize(scene.hazy, (360, 240)), cv2.COLOR_RGB2GRAY)
    noise = np.random.default_rng(0).integers(0, 9, luma.shape, np.uint8)
    return cv2.merge([cv2.add(luma, noise)] * 3)


def measure_chroma(image):
    return np.ptp(image, axis=2).max()


def test_grey_arrays_stay_exactly_grey(model, monochrome):
    small = monochrome[::3, ::3]
    for image in (monochrome, small, small.astype(np.uint16) * 257, small / 255):
        assert measure_chroma(model(image, 1.2, distance=1, neutral=1, denoise=1)) == 0
    assert measure_chroma(model(small / 255, transfer="hlg")) == 0


def test_grey_display_p3_photo_stays_exactly_grey(model, monochrome):
    photo = Photo(monochrome).with_cicp(12, colour.SRGB_CURVE)
    assert measure_chroma(dehaze_photo(model, photo).pixels) == 0


def test_video_frames_stay_grey(model, monochrome):
    assert measure_chroma(dehazing.Stream(model, distance=0.5)(monochrome)) <= 1


def test_preview_matches_the_saved_file(model, monochrome, tmp_path):
    write_photo(dehaze_photo(model, Photo(monochrome)), tmp_path / "result.png")
    result = render_preview(Photo(monochrome), model, Controls(denoise=1))
    assert measure_chroma(result) <= 1
    assert cv2.absdiff(result, read_rgb(tmp_path / "result.png")).mean() < 2


def test_coloured_overlay_keeps_its_colour_and_tints_nothing_else(model, monochrome):
    image = monochrome[::2, ::2].copy()
    image[4:10, 4:20] = (220, 40, 40)
    result = model(image)
    assert measure_chroma(result[40:]) <= 1
    assert measure_chroma(result[6:8, 8:16]) > 100


def test_chroma_noise_does_not_allow_a_tint(monochrome):
    noise = np.random.default_rng(0).integers(0, 3, monochrome.shape, np.uint8)
    result = dehazing.Model(ConstantEstimator(TINTING_ESTIMATE))(cv2.add(monochrome, noise))
    assert np.ptp(result.mean(axis=(0, 1))) < 0.5


def test_colour_images_keep_their_estimate(hazy):
    assert constrain_estimate(TINTING_ESTIMATE, prepare_image(hazy)) is TINTING_ESTIMATE


def test_colour_weight_is_continuous_in_saturation():
    weights = [
        compute_colour_weight(np.full((8, 8, 3), (128 + chroma, 128, 128)) / 255)
        for chroma in np.linspace(0, 4, 41)
    ]
    assert weights[0] == 0
    assert weights[-1] == 1
    assert np.abs(np.diff(weights)).max() < 0.1

"""Black bars and plain frames."""

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.pipeline.borders import NO_BORDERS, Borders, find_borders
from tests.dehazing.pipeline.helpers import add_borders, encode_jpeg_round_trip

LETTERBOX = Borders(37, 41, 0, 0)
BORDER_CASES = pytest.mark.parametrize(
    ("borders", "level"),
    [
        pytest.param(Borders(0, 0, 90, 90), 0, id="side_bars"),
        pytest.param(LETTERBOX, 16, id="letterbox"),
        pytest.param(Borders(12, 12, 400, 400), 0, id="portrait_video"),
        pytest.param(Borders(15, 60, 15, 15), 255, id="white_frame"),
        pytest.param(Borders(0, 22, 0, 0), 128, id="grey_strip"),
    ],
)


@BORDER_CASES
def test_borders_neither_change_nor_affect_the_content(model, image, borders, level):
    bordered = add_borders(image, borders, level)
    expected = add_borders(model(image), borders, level)
    np.testing.assert_array_equal(model(bordered), expected)
    np.testing.assert_array_equal(model(bordered.copy(), in_place=True), expected)
    expected_frame = add_borders(dehazing.Stream(model)(image), borders, level)
    np.testing.assert_array_equal(dehazing.Stream(model)(bordered), expected_frame)
    transmission = cv2.resize(model.transmission(bordered), bordered.shape[1::-1])
    expected_mean = model.transmission(image).mean()
    assert borders.crop(transmission).mean() == pytest.approx(expected_mean, abs=0.02)


@BORDER_CASES
@pytest.mark.parametrize("quality", [60, 95])
def test_borders_are_detected_despite_compression_and_subtitles(image, borders, level, quality):
    bordered = add_borders(image, borders, level)
    cv2.putText(bordered, "12:04", (100, len(bordered) - 4), 0, 0.4, (250, 250, 0))
    assert find_borders(encode_jpeg_round_trip(bordered, quality)) == borders


def test_uniform_sky_above_a_ridge_is_not_a_border(image):
    rows, columns = np.indices(image.shape[:2])
    is_sky = rows < 80 + 10 * np.sin(columns / 30)
    assert find_borders(np.where(is_sky[..., None], np.uint8(250), image)) == NO_BORDERS


@pytest.mark.parametrize("level", [255, 215])
@pytest.mark.parametrize("bars", [NO_BORDERS, Borders(0, 0, 90, 90), Borders(0, 20, 0, 0)])
def test_uniform_sky_above_a_level_horizon_is_not_a_border(image, level, bars):
    landscape = image.copy()
    landscape[:60] = level
    landscape[35:60, 300:340] = image[60:85, 300:340]  # A border would leave this tower hazy.
    assert find_borders(add_borders(landscape, bars, 0)) == bars


def test_uniform_fog_with_a_lamp_is_not_a_border(image):
    foggy = np.full_like(image, 200)
    foggy[40:44, 50:200] = 60
    foggy[120:] = np.linspace(200, image[120:].mean(axis=0), 130)
    assert find_borders(foggy) == NO_BORDERS


def test_previous_bars_persist_in_a_dark_frame_but_not_in_a_full_one(image):
    dark_frame = add_borders(image // 60, LETTERBOX, 0)
    assert find_borders(dark_frame) == NO_BORDERS
    assert find_borders(dark_frame, LETTERBOX) == LETTERBOX
    assert find_borders(cv2.resize(image, dark_frame.shape[1::-1]), LETTERBOX) == NO_BORDERS

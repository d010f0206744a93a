"""Estimates as values, and render_image's `window` and `out`."""

import pickle

import numpy as np
import pytest

import dehazing
from dehazing.imaging.colour import NAMED_SPACES
from dehazing.imaging.geometry import Rect
from dehazing.pipeline.borders import Borders
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.estimation import estimate_photo_haze, replace_restorer
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.rendering import render_image
from tests.dehazing.pipeline.helpers import (
    add_borders,
    add_noise,
    compute_absolute_error,
    encode_jpeg_round_trip,
)

CONTROLS = Controls(strength=0.9, distance=0.5, brighten=0.3, neutral=0.5)


@pytest.fixture(params=["srgb", "pq", "12_bits"])
def prepared(request, image):
    """A uint16 image with a bar and a transparent hole, in each working encoding."""
    pixels = add_borders(image, Borders(top=30), 0).astype(np.uint16)
    alpha = np.ones((*pixels.shape[:2], 1), np.uint16)
    alpha[100:120, 100:140] = 0
    if request.param == "12_bits":
        return prepare_image(pixels * 16, alpha, unused_bits=4)
    scale = 257 if request.param == "srgb" else 150
    return prepare_image(pixels * scale, alpha, NAMED_SPACES[request.param])


def test_estimate_can_be_pickled_and_rendered_again(model, hazy):
    prepared = prepare_image(hazy)
    estimate = estimate_photo_haze(model.estimator, prepared)
    for controls in (CONTROLS, Controls(strength=1.5), Controls()):
        result = render_image(prepared, pickle.loads(pickle.dumps(estimate)), controls)
        np.testing.assert_array_equal(result, model(hazy, **vars(controls)))


def test_rendering_leaves_the_prepared_image_unchanged(field_model, prepared):
    estimate = estimate_photo_haze(field_model.estimator, prepared)
    expected = render_image(prepared, estimate, CONTROLS)
    out = np.empty_like(expected)
    assert render_image(prepared, estimate, CONTROLS, out=out) is out
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    "rect",
    [
        pytest.param(Rect(60, 10, 200, 150), id="across_the_bar_and_the_hole"),
        pytest.param(Rect(0, 0, 50, 20), id="inside_the_bar"),
    ],
)
def test_window_matches_the_crop_of_the_whole_result(field_model, prepared, rect):
    estimate = estimate_photo_haze(field_model.estimator, prepared)
    expected = rect.crop(render_image(prepared, estimate, CONTROLS))
    window = prepared.crop_window(rect)
    result = render_image(prepared, estimate, CONTROLS, window)
    level = prepared.pixels.max() / 255
    assert compute_absolute_error(result, expected).mean() < 0.5 * level
    is_hidden = ~window.visible_mask[..., 0]
    np.testing.assert_array_equal(result[is_hidden], window.pixels[is_hidden])


@pytest.mark.parametrize("rect", [Rect(101, 77, 150, 90), Rect(0, 243, 333, 257)])
def test_window_is_within_2_levels_with_every_control(model, scene, rect):
    prepared = prepare_image(encode_jpeg_round_trip(add_noise(scene.hazy, sigma=4), quality=90))
    estimate = replace_restorer(estimate_photo_haze(model.estimator, prepared), prepared)
    assert estimate.noise
    assert estimate.blotch_step
    controls = Controls(0.9, 0.5, 0.4, 0.5, denoise=1, keep_hue=0.5, exposure=0.3)
    mask = np.random.default_rng(0).random((9, 14), np.float32)
    expected = rect.crop(render_image(prepared, estimate, controls, mask=mask))
    result = render_image(prepared, estimate, controls, prepared.crop_window(rect), mask=mask)
    assert compute_absolute_error(result, expected).max() <= 2


def test_restorer_must_be_replaced_before_rendering_a_window(hazy):
    prepared = prepare_image(hazy)
    estimate = estimate_photo_haze(dehazing.load("dcp").estimator, prepared)
    window = prepared.crop_window(Rect(0, 0, 121, 83))
    with pytest.raises(ValueError, match="restorer"):
        render_image(prepared, estimate, Controls(), window)
    result = render_image(prepared, replace_restorer(estimate, prepared), Controls(), window)
    assert compute_absolute_error(result, render_image(prepared, estimate, Controls())).max() <= 1

"""The haze score, and photos that are already clear."""

import itertools

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.imaging.field import Field
from dehazing.io.video.conversion import FrameConverter, get_planes
from dehazing.models.estimator import HazeEstimate
from dehazing.photos import Photo
from dehazing.pipeline.controls import PHOTO_DEFAULTS, Controls
from dehazing.pipeline.estimation import estimate_photo_haze
from dehazing.pipeline.photo_rendering import render_photo
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.set_matching import extract_features, match_estimates
from tests.dehazing.pipeline.helpers import (
    ConstantEstimator,
    add_noise,
    compute_absolute_error,
    make_yuv_frame,
)


def create_gated_model(field_model, image, gate):
    """Return a model that passes the fraction `gate` of the field of `image`."""
    estimate = estimate_photo_haze(field_model.estimator, prepare_image(image), with_noise=False)
    field = estimate.field.scale_strength(gate)
    return dehazing.Model(ConstantEstimator(estimate._replace(field=field, haze_score=gate)))


def test_hazy_image_scores_higher_than_the_clear_one(model, scene):
    clear_score, hazy_score = (
        model.estimate_haze(image[::3, ::3]) for image in (scene.clear, scene.hazy)
    )
    assert 0 <= clear_score < hazy_score <= 1


def test_predicted_score_is_returned(field_model, hazy):
    assert create_gated_model(field_model, hazy, 0.25).estimate_haze(hazy) == 0.25


@pytest.mark.parametrize(("gain", "expected"), [(0.8, 0), (1.25, 0.5), (3, 1)])
def test_derived_score_is_the_removed_opacity_over_two_fifths(hazy, gain, expected):
    gains = np.full((4, 4, 3), gain, np.float32)
    model = dehazing.Model(ConstantEstimator(HazeEstimate(Field(gains, 1 - gains))))
    assert model.estimate_haze(hazy) == pytest.approx(expected, abs=1e-5)


def test_photo_has_the_score_of_its_array_with_any_controls(model, hazy):
    result = render_photo(model, Photo(hazy), Controls(strength=0.5, distance=1))
    assert result.haze_score == model.estimate_haze(hazy)
    assert not result.is_unchanged


def test_invisible_field_returns_the_input_on_every_path(field_model, image):
    noisy = add_noise(image)
    model = create_gated_model(field_model, noisy, 0.015)
    features = extract_features(model.estimator, prepare_image(noisy), PHOTO_DEFAULTS)
    for estimate in (None, *match_estimates([features])):
        result = render_photo(model, Photo(noisy), PHOTO_DEFAULTS, matched_estimate=estimate)
        assert result.is_unchanged
        assert result.haze_score == 0.015
        np.testing.assert_array_equal(result.photo.pixels, noisy)
    np.testing.assert_array_equal(model(noisy, denoise=1), noisy)
    np.testing.assert_array_equal(dehazing.Stream(model)(noisy), noisy)

    frame = make_yuv_frame(cv2.resize(noisy, (1080, 720)))
    result = FrameConverter(frame).transform_frame(frame, dehazing.Stream(model), "yuv420p")
    np.testing.assert_equal(get_planes(result), get_planes(frame))


@pytest.mark.parametrize(
    "controls",
    [Controls(exposure=0.1), Controls(brighten=0.1), Controls(neutral=1, haze_colour="d2a064")],
)
def test_other_controls_still_change_a_clear_photo(field_model, hazy, controls):
    result = render_photo(create_gated_model(field_model, hazy, 0.015), Photo(hazy), controls)
    assert not result.is_unchanged
    assert (result.photo.pixels != hazy).any()


def test_result_is_continuous_in_the_gate(field_model, hazy):
    image = hazy / np.float32(255)
    results = [create_gated_model(field_model, hazy, step / 500)(image) for step in range(50)]
    np.testing.assert_array_equal(results[0], image)
    assert 255 * compute_absolute_error(results[-1], image).mean() > 1.5
    for before, after in itertools.pairwise(results):
        assert 255 * compute_absolute_error(before, after).mean() < 0.25

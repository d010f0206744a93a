"""The tone curve, the field's fit and the thumbnail."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dehazing.imaging.field import Field, fit_field, make_thumbnail
from dehazing.imaging.scattering import MAX_CURVATURE, delinearize, linearize


@given(st.floats(-1, 2), st.floats(0, MAX_CURVATURE))
def test_tone_curve_preserves_black_and_white_and_is_invertible(value, curvature):
    assert (linearize(0, curvature), linearize(1, curvature)) == pytest.approx((0, 1))
    light = linearize(value, curvature) if value > 0 else value * (1 - curvature)
    assert delinearize(light, curvature) == pytest.approx(value)


def test_fit_recovers_a_linear_map():
    hazy = np.random.default_rng(0).random((40, 50, 3), np.float32)
    field = fit_field(hazy, hazy * np.float32([2, 1.5, 1]) - 0.25)
    np.testing.assert_allclose(field.gain, np.broadcast_to([2, 1.5, 1], hazy.shape), atol=2e-3)
    np.testing.assert_allclose(field.offset, -0.25, atol=2e-3)


@pytest.mark.parametrize("size", [(620, 460), (1920, 1080), (5000, 200)])
def test_thumbnail_is_close_to_averaging_every_pixel(scene, size):
    image = cv2.resize(scene.hazy, size)
    expected = cv2.resize(image, (160, 160), interpolation=cv2.INTER_AREA) / 255
    assert np.abs(make_thumbnail(image, 160) - expected).mean() < 0.004


def test_conversion_to_the_same_curvature_keeps_cells_that_are_below_black():
    cell_colours = np.float32([[[0.1] * 3, [0.8] * 3]])
    field = Field(np.full_like(cell_colours, 3), np.full_like(cell_colours, -1), curvature=0.6)
    converted = field.convert_curvature(0.6, cell_colours)
    np.testing.assert_allclose(converted.gain, field.gain, atol=1e-5)
    np.testing.assert_allclose(converted.offset, field.offset, atol=1e-5)

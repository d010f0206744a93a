"""The RGB kernel, compared with plain formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from dehazing.imaging.field import Field
from dehazing.imaging.pixels import get_white_level
from dehazing.imaging.scattering import delinearize, linearize
from dehazing.pipeline.kernels.rgb import apply_field

GRID_WIDTH = 7


@settings(max_examples=100)
@given(
    height=st.integers(1, 400),
    width=st.integers(1, 400),
    grid_height=st.integers(1, 90),
    dtype=st.sampled_from([np.uint8, np.uint16, np.float32, np.float64]),
    curvature=st.sampled_from([0, 0.02, 0.3, 0.8]),
)
def test_result_matches_interpolating_the_whole_field(height, width, grid_height, dtype, curvature):
    rng = np.random.default_rng(height)
    white_level = get_white_level(np.dtype(dtype))
    image = (rng.random((height, width, 3)) * white_level).astype(dtype)
    gain = rng.uniform(0.5, 3, (grid_height, GRID_WIDTH, 3))
    offset = rng.uniform(-1, 0.2, gain.shape)
    zoom = (height / grid_height, width / GRID_WIDTH, 1)
    full_gain, full_offset = (
        ndimage.zoom(grid, zoom, order=1, mode="nearest", grid_mode=True) for grid in (gain, offset)
    )
    hazy = image / white_level
    light = (hazy + curvature * hazy * (hazy - 1)) * full_gain + full_offset
    levels = np.linspace(0, 1, 4001)
    expected = white_level * np.interp(light, levels + curvature * levels * (levels - 1), levels)
    result = apply_field(image, Field(np.float32(gain), np.float32(offset), curvature))
    rounding_error = 0.5 if white_level > 1 else 0
    tolerance = (1e-4 if curvature else 2e-5) * white_level + rounding_error
    np.testing.assert_allclose(result, expected, atol=tolerance)


@pytest.mark.parametrize("curvature", [1e-7, 9e-4, 1.1e-3, 5e-3])
def test_small_curvature_is_accurate_in_float32(curvature):
    ramp = np.arange(0, 65535, 5, np.uint16).reshape(-1, 1, 3)
    ones = np.ones((4, 4, 3), np.float32)
    result = apply_field(ramp, Field(2 * ones, -0.5 * ones, curvature))
    light = np.clip(2 * linearize(ramp / 65535, curvature) - 0.5, 0, 1)
    np.testing.assert_allclose(result / 65535, delinearize(light, curvature), atol=0.15 / 255)


def test_toe_matches_its_formula():
    ramp = np.linspace(0, 1, 300, dtype=np.float32).reshape(-1, 1, 3)
    ones = np.ones((2, 2, 3), np.float32)
    hazy_light = (0.6 * ramp**2 + 0.4 * ramp).astype(float)
    field_light = 2 * hazy_light - 0.5
    expected_light = np.clip(np.maximum(field_light, 0.2 * field_light + 0.1 * hazy_light), 0, 1)
    result = apply_field(ramp, Field(2 * ones, -0.5 * ones, 0.6, toe=0.1))
    np.testing.assert_allclose(0.6 * result**2 + 0.4 * result, expected_light, atol=1e-5)

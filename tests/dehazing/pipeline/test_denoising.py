"""The measurement of noise, and the denoise control."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dehazing
from dehazing.datasets.skylines import draw_skyline
from dehazing.imaging.field import Field
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.kernels.denoising import remove_noise
from dehazing.pipeline.noise import measure_blotch_step, measure_noise
from tests.dehazing.pipeline.helpers import ConstantEstimator, add_noise, encode_jpeg_round_trip


@pytest.mark.parametrize("sigma", [2, 5])
def test_measured_noise_is_within_a_fifth(sigma):
    image = add_noise(draw_skyline(900, 600, seed=0).hazy, sigma)
    assert measure_noise(image) == pytest.approx(sigma, rel=0.2)


def test_jpeg_blocking_counts_as_noise_at_any_grid_offset(scene):
    enlarged = cv2.resize(scene.hazy, (1483, 1003), interpolation=cv2.INTER_CUBIC)
    compressed = encode_jpeg_round_trip(enlarged, quality=30)
    assert measure_noise(compressed) > 0.5
    assert measure_noise(np.rot90(compressed, 2)) > 0.5


def draw_colour_gradient():
    """Return 384×512×3 uint8 pale haze whose hue changes slowly."""
    rows, columns = np.mgrid[:384, :512] / 60
    chroma = np.dstack([np.sin(rows + columns), np.zeros_like(rows), np.cos(rows - columns)])
    return np.rint(170 + 6 * chroma).astype(np.uint8)


def test_blotches_are_measured_only_in_a_jpeg_at_any_grid_offset(scene):
    compressed = encode_jpeg_round_trip(draw_colour_gradient(), quality=60)
    assert measure_blotch_step(compressed) > 1
    assert measure_blotch_step(np.rot90(compressed[5:, 11:])) > 1
    for image in (draw_colour_gradient(), scene.hazy, add_noise(scene.hazy)):
        assert measure_blotch_step(image) == 0


def test_denoising_halves_the_steps_between_colour_blotches():
    gain = np.full((1, 1, 3), 3, np.float32)
    model = dehazing.Model(ConstantEstimator(HazeEstimate(Field(gain, (1 - gain) * 2 / 3))))
    original = draw_colour_gradient()
    photo = encode_jpeg_round_trip(original, quality=60)

    def measure_chroma_errors(denoise):
        error = model(photo, denoise=denoise).astype(np.float32) - model(original)
        chroma = error[..., 2] - error[..., 0]
        return chroma.std(), (chroma[:, 18:-16:16] - chroma[:, 13:-21:16]).std()

    (error, steps), (denoised_error, denoised_steps) = map(measure_chroma_errors, (0, 1))
    assert denoised_error < 0.85 * error
    assert denoised_steps < 0.5 * steps


def test_removing_blotches_keeps_a_small_coloured_object():
    image = np.full((96, 96, 3), 120, np.uint8)
    image[44:48, 44:48] = (170, 105, 70)
    denoised = image.copy()
    remove_noise(denoised, 0, np.full((1, 1), 3, np.float32), amount=1, blotch_step=2)
    assert cv2.absdiff(denoised, image).max() <= 5


@given(height=st.integers(1, 80), width=st.integers(1, 80))
def test_denoising_keeps_a_flat_image_of_any_size(height, width):
    image = np.full((height, width, 3), (90, 120, 201), np.uint8)
    denoised = image.copy()
    remove_noise(denoised, 3, np.full((1, 1), 3, np.float32), amount=2, blotch_step=2)
    np.testing.assert_array_equal(denoised, image)


def test_clean_photo_is_not_denoised(field_model, scene):
    np.testing.assert_array_equal(field_model(scene.hazy, denoise=1), field_model(scene.hazy))


def test_pixels_with_a_gain_of_1_are_not_denoised(field_model, scene):
    image = add_noise(scene.hazy)
    np.testing.assert_array_equal(field_model(image, 0, denoise=1), image)
    denoised = image.copy()
    remove_noise(denoised, noise=3, noise_gain=np.float32([[1, 1, 3, 3]]), amount=1)
    np.testing.assert_array_equal(denoised[:, :250], image[:, :250])
    assert cv2.PSNR(denoised[:, 500:], image[:, 500:]) < 45


def test_denoising_reduces_the_fine_error_by_2_db(field_model, scene):
    clear = cv2.resize(scene.clear, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    hazy = np.rint(0.3 * clear + 0.7 * 220).astype(np.uint8)
    photo = encode_jpeg_round_trip(add_noise(hazy), quality=90)
    expected = field_model(hazy)

    def measure_fine_error(denoise):
        error = field_model(photo, denoise=denoise).astype(np.float32) - expected
        return np.var(error - cv2.GaussianBlur(error, (0, 0), 2))

    assert 10 * np.log10(measure_fine_error(0) / measure_fine_error(1)) > 2

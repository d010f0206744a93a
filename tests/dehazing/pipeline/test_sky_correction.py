"""The sky beside a skyline gets the open sky's result, and the ground keeps its own."""

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.datasets.skylines import draw_skyline, measure_glow
from dehazing.imaging import colour
from dehazing.imaging.field import Field, make_thumbnail
from dehazing.imaging.geometry import Rect
from dehazing.imaging.pixels import from_float, resize_image, to_float, to_uint8
from dehazing.models.estimator import HazeEstimate
from dehazing.photos import Photo, dehaze_photo, read_rgb, write_photo
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.kernels.rgb import apply_field
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.rendering import render_image
from dehazing.pipeline.sky_correction import correct_field
from tests.dehazing.pipeline.helpers import (
    ConstantEstimator,
    add_noise,
    compute_absolute_error,
    encode_jpeg_round_trip,
)
from tests.dehazing.pipeline.sky_model import write_sky_model

GRID_SIDE = 112
BAND_PIXELS = 12  # About one and a half cells of `skyline`.


@pytest.fixture(scope="module")
def skyline():
    return draw_skyline(900, 600, seed=2)


def make_glowing_estimate(is_ground):
    """Return a field that is blurred across the skyline, with too dark and too blue an airlight."""
    ground = cv2.GaussianBlur(resize_image(np.float32(is_ground), GRID_SIDE, GRID_SIDE), (0, 0), 1)
    gain = cv2.merge([1 + 2 * ground] * 3)
    offset = np.float32([0.62, 0.68, 0.72]) * (1 - gain)
    return HazeEstimate(Field(gain, offset, curvature=0.6), transmission=0.4 * ground)


def render_both(hazy, estimate, **controls):
    """Return the results without and with the correction."""
    uncorrected = render_image(prepare_image(hazy), estimate, Controls(**controls))
    return uncorrected, dehazing.Model(ConstantEstimator(estimate))(hazy, **controls)


@pytest.mark.parametrize("size", [(450, 300), (1732, 1155)])
def test_glow_is_removed_and_the_ground_is_kept(size):
    hazy, _, transmission = draw_skyline(*size, seed=3)
    is_ground = transmission > 0
    uncorrected, corrected = render_both(hazy, make_glowing_estimate(is_ground))
    band_pixels = size[0] // GRID_SIDE
    assert measure_glow(uncorrected, hazy, is_ground, band_pixels) > 8
    assert measure_glow(corrected, hazy, is_ground, band_pixels) < 1

    ground = is_ground.view(np.uint8)
    is_interior = cv2.erode(ground, np.ones((3, 3))) > 0
    is_rim = is_interior & (cv2.erode(ground, np.ones((2 * band_pixels + 1,) * 2)) == 0)
    assert compute_absolute_error(corrected, uncorrected)[is_rim].mean() < 3
    textures = [cv2.Laplacian(result, cv2.CV_32F) for result in (corrected, uncorrected)]
    assert textures[0][is_rim].std() > 0.85 * textures[1][is_rim].std()
    lower_half = slice(size[1] // 2, None)
    assert compute_absolute_error(corrected, uncorrected)[lower_half].max() <= 1


@pytest.mark.parametrize("top_gain", [0.85, 1.15])
def test_glow_is_removed_from_a_sky_with_a_gradient(skyline, top_gain):
    row_gains = np.interp(np.arange(600), [0, 210], [top_gain, 1])[:, None, None]
    hazy = from_float(to_float(skyline.hazy) * row_gains, np.uint8)
    is_ground = skyline.transmission > 0
    _, corrected = render_both(hazy, make_glowing_estimate(is_ground))
    assert measure_glow(corrected, hazy, is_ground, BAND_PIXELS) < 2


def test_noisy_compressed_sky_gets_no_speckle(skyline):
    hazy = encode_jpeg_round_trip(add_noise(skyline.hazy, 4), 75)
    is_ground = skyline.transmission > 0
    is_sky = cv2.dilate(is_ground.view(np.uint8), np.ones((5, 5))) == 0
    uncorrected_spread, corrected_spread = (
        result[is_sky].std(axis=0).max()
        for result in render_both(hazy, make_glowing_estimate(is_ground))
    )
    assert corrected_spread < 1.25 * hazy[is_sky].std(axis=0).max() < uncorrected_spread


def test_fog_that_merges_into_the_ground_gets_no_false_contour():
    levels = np.interp(np.arange(448), [0, 200, 448], [0.7, 0.7, 0.4]).astype(np.float32)
    hazy = np.tile(levels[:, None, None], (1, 448, 3))
    is_ground = np.tile(np.arange(448)[:, None] > 200, (1, 448))
    estimate = make_glowing_estimate(cv2.blur(np.float32(is_ground), (1, 81)))
    uncorrected_step, corrected_step = (
        np.abs(np.diff(result[::4, 224, 1])).max() for result in render_both(hazy, estimate)
    )
    assert corrected_step < uncorrected_step + 1 / 255


def test_faint_ridge_keeps_its_contrast():
    hazy = np.full((448, 448, 3), (0.8, 0.8, 0.85), np.float32)
    hazy[200:] -= 0.06
    uncorrected, corrected = render_both(hazy, make_glowing_estimate(hazy[..., 0] < 0.77))
    np.testing.assert_allclose(corrected[212:], uncorrected[212:], atol=1 / 255)
    assert corrected[198, 0, 1] - corrected[201, 0, 1] > 0.06


def test_field_without_open_sky_is_returned_as_it_is(skyline):
    estimate = make_glowing_estimate(skyline.transmission > 0)
    thumbnail = make_thumbnail(skyline.hazy, 2 * GRID_SIDE)
    assert correct_field(estimate.field, estimate.transmission + 0.3, thumbnail) is estimate.field


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (45, 30), (112, 112)])
def test_identity_stays_exact_and_other_fields_stay_finite(shape):
    rng = np.random.default_rng(0)
    thumbnail = rng.random((224, 224, 3), np.float32).round()
    transmission = np.zeros(shape, np.float32)
    identity = Field(np.ones((*shape, 3), np.float32), np.zeros((*shape, 3), np.float32), 0.6)
    np.testing.assert_equal(
        tuple(correct_field(identity, transmission, thumbnail)), tuple(identity)
    )
    field = identity._replace(gain=0.5 + 4 * rng.random((*shape, 3), np.float32))
    corrected = correct_field(field, transmission, thumbnail)
    assert corrected.gain.dtype == corrected.offset.dtype == np.float32
    assert corrected.gain.min() > 0
    assert np.isfinite(corrected.offset).all()


def test_result_changes_continuously_as_the_sky_disappears(skyline):
    estimate = make_glowing_estimate(skyline.transmission > 0)
    thumbnail = make_thumbnail(skyline.hazy, 2 * GRID_SIDE)
    results = [
        apply_field(thumbnail, correct_field(estimate.field, transmission, thumbnail))
        for transmission in estimate.transmission
        + np.float32(np.arange(0.1, 0.21, 0.002))[:, None, None]
    ]
    total_change = np.abs(results[-1] - results[0]).max()
    assert total_change > 20 / 255
    assert np.abs(np.diff(results, axis=0)).max() < 0.35 * total_change


def test_pixel_formats_and_controls_have_no_glow(skyline):
    is_ground = skyline.transmission > 0
    model = dehazing.Model(ConstantEstimator(make_glowing_estimate(is_ground)))
    display_p3 = Photo(skyline.hazy).with_cicp(12, colour.SRGB_CURVE)
    results = {
        "uint16": model(skyline.hazy * np.uint16(257)),
        "float16": model(to_float(skyline.hazy).astype(np.float16)),
        "display_p3": dehaze_photo(model, display_p3).pixels,
        "strength": model(skyline.hazy, 1.5),
    }
    for name, result in results.items():
        assert measure_glow(to_uint8(result), skyline.hazy, is_ground, BAND_PIXELS) < 1.5, name


def test_panorama_has_no_seam(skyline):
    hazy = np.hstack([skyline.hazy, skyline.hazy[:, ::-1]])
    is_ground = np.hstack([skyline.transmission, skyline.transmission[:, ::-1]]) > 0
    estimate = make_glowing_estimate(is_ground * np.linspace(0.7, 1, 1800))
    _, corrected = render_both(hazy, estimate)
    assert compute_absolute_error(corrected[:, 0], corrected[:, -1]).max() <= 1


def test_files_sets_streams_and_windows_are_corrected_alike(skyline, dehaze, tmp_path):
    model_path = write_sky_model(tmp_path / "sky.onnx")
    model = dehazing.load(model_path)
    expected = model(skyline.hazy)
    prepared = prepare_image(skyline.hazy)
    uncorrected = render_image(prepared, model.estimator.estimate(prepared), Controls())
    assert np.mean(compute_absolute_error(expected, uncorrected) > 5) > 0.01

    write_photo(Photo(skyline.hazy), tmp_path / "hazy.tif")
    results = {"stream": dehazing.Stream(model)(skyline.hazy)}
    for flag in ("--together", "--notogether"):
        path = tmp_path / f"{flag}.tif"
        dehaze(tmp_path / "hazy.tif", "-o", path, flag, "--denoise=0", f"--model={model_path}")
        results[flag] = read_rgb(path)
    for name, result in results.items():
        assert compute_absolute_error(result, expected).max() <= 1, name

    rect = Rect(101, 93, 400, 200)
    estimate = estimate_field(model.estimator, prepared)
    window = render_image(prepared, estimate, Controls(), prepared.crop_window(rect))
    assert compute_absolute_error(window, rect.crop(expected)).max() <= 2

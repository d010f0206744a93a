"""The estimators' predictions, and tiling."""

import numpy as np
import onnx
import pytest
from scipy import ndimage

import dehazing
from dehazing.evaluation import metrics
from dehazing.imaging.pixels import to_uint8
from dehazing.models.loading import load_estimator
from dehazing.models.networks import WHOLE_IMAGE_TILING
from dehazing.pipeline.preparation import prepare_image


def test_format_3_estimate_has_a_transmission_and_a_haze_score(field_model, hazy):
    estimate = field_model.estimator.estimate(prepare_image(hazy))
    assert estimate.transmission.shape == estimate.field.gain.shape[:2]
    assert 0 < estimate.haze_score < 1


def test_other_estimates_have_no_haze_score(field_model_path, image_model_path, hazy, tmp_path):
    format_2_model = onnx.load(field_model_path)
    assert format_2_model.graph.output.pop().name == "haze_score"
    onnx.save(format_2_model, tmp_path / "model.onnx")
    for source in (tmp_path, image_model_path, "dcp"):
        assert load_estimator(source).estimate(prepare_image(hazy)).haze_score is None


@pytest.mark.parametrize("name", ["drnet", "dcp"])
def test_tiles_equal_a_single_pass(name, scene):
    image = scene.hazy[:300, :330] / np.float32(255)
    model = dehazing.load(name, native=True)
    expected = model(image)
    model.estimator.tiling = model.estimator.tiling._replace(side=120)
    np.testing.assert_allclose(model(image), expected, atol=2e-4)


def test_tiles_that_differ_are_blended():
    assert load_estimator("pix2pix").tiling == WHOLE_IMAGE_TILING
    tile_values = iter([0.4, 0.6, 0.5, 0.3, 0.6, 0.4])
    result = WHOLE_IMAGE_TILING.map_tiles(
        lambda tile: np.full_like(tile, next(tile_values)), np.zeros((700, 1300, 3), np.float32)
    )
    np.testing.assert_allclose(result[::699, ::1299, 0], [[0.4, 0.5], [0.3, 0.4]], atol=1e-6)
    for axis in (0, 1):
        assert np.abs(np.diff(result, axis=axis)).max() < 0.5 / 255


def test_dcp_matches_a_scipy_implementation(scene):
    image = scene.hazy[:260, :300] / 255 + np.random.default_rng(0).normal(0, 1e-3, (260, 300, 3))

    def compute_dark_channel(pixels):
        return ndimage.minimum_filter(pixels.min(axis=2), 15)

    def blur_plane(plane):
        return ndimage.uniform_filter(plane, 121, mode="mirror")

    haziest_indices = np.argsort(compute_dark_channel(image).ravel())[-78:]
    airlight = image.reshape(-1, 3)[haziest_indices].mean(axis=0)
    coarse = 1 - 0.95 * compute_dark_channel(image / airlight)
    luma = image @ [0.299, 0.587, 0.114]
    covariance = blur_plane(luma * coarse) - blur_plane(luma) * blur_plane(coarse)
    slope = covariance / (blur_plane(luma**2) - blur_plane(luma) ** 2 + 1e-4)
    intercept = blur_plane(coarse) - slope * blur_plane(luma)
    transmission = np.maximum(blur_plane(slope) * luma + blur_plane(intercept), 0.1)
    expected = to_uint8((image - airlight) / transmission[..., None] + airlight)
    assert metrics.compute_scores(dehazing.load("dcp")(image), expected).psnr > 45

"""The quality of the shipped weights. These bounds must be checked when the weights change."""

import pickle

import cv2
import numpy as np
import onnx
import pytest
import skimage

import dehazing
from dehazing.datasets.skylines import draw_skyline
from dehazing.evaluation import metrics
from dehazing.imaging.pixels import resize_image
from dehazing.imaging.scattering import apply_haze
from dehazing.models.loading import load_estimator
from dehazing.models.model_files import SHIPPED_WEIGHTS_DIRECTORY, list_model_names
from dehazing.photos import Photo, dehaze_photo


@pytest.fixture(scope="module", params=list_model_names())
def model(request):
    return dehazing.load(request.param)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1), (2, 3), (37, 53)])
def test_any_shape_gives_a_finite_result(model, shape):
    result = model(np.random.default_rng(0).random((*shape, 3)))
    assert result.shape == (*shape, 3)
    assert np.isfinite(result).all()


def test_shipped_model_can_be_pickled(model, hazy):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(hazy), model(hazy))


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_blank_image_stays_within_a_level(model, value):
    result = model(np.full((64, 64, 3), value))
    assert np.isfinite(result).all()
    assert abs(np.median(result) - value) <= 1 / 255


def test_haze_is_removed_from_a_held_out_scene(model, scene):
    hazy_scores = metrics.compute_scores(scene.hazy, scene.clear)
    result_scores = metrics.compute_scores(model(scene.hazy), scene.clear)
    assert result_scores.psnr > hazy_scores.psnr + 4
    assert result_scores.ssim > hazy_scores.ssim + 0.1
    if model.has_transmission:
        transmission = cv2.resize(model.transmission(scene.hazy), scene.hazy.shape[1::-1])
        assert np.abs(transmission - scene.transmission[..., 0]).mean() < 0.15


@pytest.mark.parametrize("name", ["hazefield", "pix2pix"])
@pytest.mark.parametrize("distance", [0, 1])
def test_shadows_do_not_clip_at_the_maximum_strength(scene, name, distance):
    result = dehazing.load(name)(scene.hazy, 2, distance=distance)
    assert np.mean(result.max(axis=2) <= 1) < 0.005


@pytest.mark.parametrize("name", ["drnet", "drnet-id"])
def test_drnet_works_at_its_training_size(name, tmp_path):
    assert load_estimator(name).working_pixels == 310 * 230
    older_model = onnx.load(SHIPPED_WEIGHTS_DIRECTORY / f"{name}.onnx")
    entry = older_model.metadata_props[0]
    entry.value = entry.value.replace(', "working_pixels": 71300', "")
    onnx.save(older_model, tmp_path / "model.onnx")
    assert load_estimator(tmp_path).working_pixels == 1024 * 768


def test_result_is_independent_of_the_resolution(default_model, scene):
    image = cv2.resize(scene.hazy, (1480, 1000), interpolation=cv2.INTER_CUBIC)
    downscaled_result = resize_image(default_model(image), 370, 250)
    result_of_downscaled = default_model(resize_image(image, 370, 250))
    assert metrics.compute_scores(downscaled_result, result_of_downscaled).psnr > 35


def test_clear_photo_is_nearly_unchanged(default_model, scene):
    assert metrics.compute_scores(default_model(scene.clear), scene.clear).psnr > 38


@pytest.mark.parametrize("name", ["page", "text", "logo", "checkerboard", "colorwheel"])
def test_documents_and_graphics_are_nearly_unchanged(default_model, name):
    image = np.atleast_3d(getattr(skimage.data, name)())[..., :3] * np.ones(3, np.uint8)
    assert np.abs(default_model(image).astype(int) - image).mean() < 3


@pytest.mark.parametrize("colour", [(128,) * 3, (200, 205, 215), (235, 225, 200), (90, 140, 220)])
def test_flat_colour_is_nearly_unchanged(default_model, colour):
    image = np.full((90, 120, 3), colour, np.uint8)
    assert np.abs(default_model(image).astype(int) - image).max() < 3


def test_transmission_in_fog_is_low_in_the_sky_and_high_on_the_ground(default_model, scene):
    rows = np.arange(len(scene.clear))[:, None, None]
    foggy = apply_haze(scene.clear / 255, np.clip((rows - 200) / 300, 0, 0.8), 0.8)
    transmission = default_model.transmission(foggy)
    assert transmission[: len(transmission) // 3].mean() < 0.25
    assert transmission[-len(transmission) // 8 :].mean() > 0.5


def test_transmission_confines_the_distance_control_to_distant_ground(default_model):
    hazy, _, transmission = draw_skyline(900, 600, seed=0)
    darkening = default_model(hazy).astype(float) - default_model(hazy, distance=1)
    is_near, is_far, is_sky = (np.isclose(transmission, value) for value in (0.8, 0.3, 0))
    assert np.median(darkening[is_far]) > 10
    assert np.median(np.abs(darkening[is_near])) <= 1
    assert np.median(np.abs(darkening[is_sky])) <= 1


@pytest.mark.parametrize("exposure", [0.01, 0.1, 0.24])
def test_dark_16_bit_photo_is_nearly_unchanged(default_model, scene, exposure):
    pixels = np.rint(scene.clear * (257 * exposure)).astype(np.uint16)
    result = dehaze_photo(default_model, Photo(pixels)).pixels
    assert np.abs(result / 257 - pixels / 257).mean() < 2

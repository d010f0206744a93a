"""The array API."""

import pickle
import tracemalloc

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.evaluation import metrics
from dehazing.imaging import colour
from dehazing.imaging.pixels import get_white_level, resize_image, to_float
from dehazing.imaging.scattering import delinearize, linearize
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.preparation import prepare_image
from tests.dehazing.pipeline.helpers import compute_absolute_error


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1), (2, 3), (37, 53)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float32, np.float64])
def test_result_has_the_inputs_shape_and_dtype(model, shape, dtype):
    white_level = get_white_level(np.dtype(dtype))
    image = (np.random.default_rng(0).random((*shape, 3)) * white_level).astype(dtype)
    result = model(image)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert result.min() >= 0
    assert result.max() <= white_level


def test_every_dtype_gives_the_same_result(model, hazy):
    expected = model(hazy)
    for image in (hazy.astype(np.uint16) * 257, hazy / 255):
        assert metrics.compute_scores(model(image), expected).psnr > 42


def test_strided_views_give_the_same_result_as_copies(model, hazy):
    for view in (hazy[::-1, :, ::-1], np.rot90(hazy), np.asfortranarray(hazy)):
        np.testing.assert_array_equal(model(view), model(view.copy()))


def test_strength_interpolates_light_from_the_input_to_the_result(model, hazy):
    np.testing.assert_array_equal(model(hazy, 0), hazy)
    clear = model(hazy)
    is_unclipped = (clear > 0.1 * hazy) & (clear < 255)  # Darker values are in the toe.
    curvature = estimate_field(model.estimator, prepare_image(hazy)).field.curvature
    mean_light = (linearize(clear / 255, curvature) + linearize(hazy / 255, curvature)) / 2
    expected = 255 * delinearize(mean_light, curvature)
    assert compute_absolute_error(model(hazy, 0.5), expected)[is_unclipped].max() <= 1


@pytest.mark.parametrize("uses_stream", [False, True])
def test_bgr_alpha_and_grey_give_contiguous_arrays_like_the_input(field_model, hazy, uses_stream):
    def dehaze_image(image, **options):
        if uses_stream:
            return dehazing.Stream(field_model, **options)(image)
        return field_model(image, **options)

    alpha = hazy[..., :1]
    grey = hazy[..., 1]
    clear = field_model(hazy)
    clear_grey = field_model(np.dstack([grey] * 3))[..., 1]
    bgra = np.dstack([hazy[..., ::-1], alpha])
    cases = [
        (dehaze_image(hazy[..., ::-1], bgr=True), clear[..., ::-1]),
        (dehaze_image(np.dstack([hazy, alpha])), np.dstack([clear, alpha])),
        (dehaze_image(bgra, bgr=True), np.dstack([clear[..., ::-1], alpha])),
        (dehaze_image(grey), clear_grey),
        (dehaze_image(grey[..., None]), clear_grey[..., None]),
    ]
    for actual, expected in cases:
        np.testing.assert_array_equal(actual, expected, strict=True)
        cv2.rectangle(actual, (1, 1), (5, 5), 0)  # OpenCV draws only on a contiguous array.


def test_models_and_streams_can_be_pickled(model, hazy):
    stream = dehazing.Stream(model)
    stream(hazy)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(hazy), model(hazy))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stream))(hazy + 1), stream(hazy + 1))


def test_thread_limit_applies_to_onnx_runtime_and_opencv(field_model, field_model_path, hazy):
    expected = field_model(hazy)
    original_thread_count = cv2.getNumThreads()
    try:
        model = dehazing.load(field_model_path, threads=1)
        assert model.estimator._file._session.get_session_options().intra_op_num_threads == 1
        assert cv2.getNumThreads() == 1
        assert compute_absolute_error(model(hazy), expected).max() <= 1
    finally:
        cv2.setNumThreads(original_thread_count)


def test_in_place_gives_the_same_result(model, hazy):
    image = hazy.copy()
    assert model(image, in_place=True) is image
    np.testing.assert_array_equal(image, model(hazy))


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_blank_image_stays_within_a_level(field_model, value):
    result = field_model(np.full((64, 64, 3), value))
    assert compute_absolute_error(result, value).max() <= 1 / 255


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros(4, np.uint8), "H×W×3"),
        (np.zeros((4, 4, 2), np.uint8), "H×W×3"),
        (np.zeros((0, 4, 3), np.uint8), "H×W×3"),
        (np.zeros((4, 4, 3), np.int64), "int64"),
        (np.full((4, 4, 3), 200.0), r"\[0, 1\]"),
        (np.full((4, 4, 3), np.nan), "nan"),
        ("photo.jpg", "NumPy array"),
    ],
)
def test_invalid_array_raises_an_error_with_the_cause(field_model, image, message):
    with pytest.raises(dehazing.DehazingError, match=message):
        field_model(image)


@pytest.mark.parametrize("transfer", ["linear", "pq", "hlg"])
def test_transmission_takes_a_transfer(model, hazy, transfer):
    encoded = colour.NAMED_SPACES[transfer].from_display(to_float(hazy)).astype(np.float32)
    result = model.transmission(encoded, transfer=transfer)
    assert compute_absolute_error(result, model.transmission(hazy)).mean() < 1 / 255


def test_transmission_accepts_the_transfer_that_its_error_asks_for(field_model, hazy):
    light = 4 * to_float(hazy)
    with pytest.raises(dehazing.DehazingError, match="transfer="):
        field_model.transmission(light)
    assert field_model.transmission(light, transfer="linear").shape == (112, 112)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_no_full_size_float_copy_is_allocated(field_model, dtype):
    image = np.full((3000, 4000, 3), 128, dtype)
    tracemalloc.start()
    field_model(image)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    working_bytes = 16e6
    band_bytes = 8e6 * cv2.getNumThreads()
    assert peak_bytes < image.nbytes + working_bytes + band_bytes


def test_fitted_field_keeps_the_detail_of_the_full_image(scene, image_model_path):
    model = dehazing.load(image_model_path)
    model.estimator.working_pixels = 370 * 250
    small_result = model(resize_image(scene.hazy, 370, 250))
    enlarged = cv2.resize(small_result, scene.hazy.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    result = model(scene.hazy)
    enlarged_ssim = metrics.compute_scores(enlarged, scene.clear).ssim
    assert metrics.compute_scores(result, scene.clear).ssim > enlarged_ssim + 0.02
    assert metrics.compute_scores(resize_image(result, 370, 250), small_result).psnr > 30

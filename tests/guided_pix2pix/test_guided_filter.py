"""The guided filter layers, against least squares, finite differences and ONNX Runtime."""

import cv2
import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from dehazing.training.device import precision_scope
from guided_pix2pix.guided_filter import FastGuidedFilter, GuidedFilter


def fit_reference_coefficients(guide, source, radius, epsilon):
    """Solve each window's ridge regression, and average the solutions around each pixel.

    `guide` and `source` are H×W. The result is H×W×2: the slope and the intercept.
    """

    def get_window(row, column):
        rows = slice(max(0, row - radius), row + radius + 1)
        columns = slice(max(0, column - radius), column + radius + 1)
        return rows, columns

    coefficients = np.empty((*guide.shape, 2))
    for index in np.ndindex(guide.shape):
        x = guide[get_window(*index)].ravel()
        y = source[get_window(*index)].ravel()
        regularization_row = [np.sqrt(epsilon * len(x)), 0]
        design_matrix = np.vstack([np.column_stack([x, np.ones(len(x))]), regularization_row])
        coefficients[index] = np.linalg.lstsq(design_matrix, np.append(y, 0))[0]
    means = [
        coefficients[get_window(*index)].mean(axis=(0, 1)) for index in np.ndindex(guide.shape)
    ]
    return np.reshape(means, coefficients.shape)


def make_inputs(height, width, guide_channel_count=1):
    """Return a random guide and a random RGB source, each a batch of two."""
    random = np.random.default_rng(0)
    guide = random.random((2, height, width, guide_channel_count), np.float32)
    source = random.random((2, height, width, 3), np.float32)
    return [guide, source]


def build_dynamic_size_model(layer):
    inputs = [
        keras.Input((None, None, 1), name="guide"),
        keras.Input((None, None, 3), name="source"),
    ]
    return keras.Model(inputs, layer(inputs))


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 12), st.sampled_from([1, 3]))
def test_filter_matches_least_squares_for_any_size(height, width, radius, guide_channel_count):
    guide, source = make_inputs(height, width, guide_channel_count)
    layer = GuidedFilter(radius, 1e-2)
    specs = [tf.TensorSpec((None, None, None, count)) for count in (guide_channel_count, 3)]
    filter_dynamic_size = tf.function(lambda *inputs: layer(inputs), specs, autograph=False)
    guide_plane = guide[1, ..., -1]
    coefficients = fit_reference_coefficients(guide_plane, source[1, ..., 2], radius, 1e-2)
    expected = coefficients[..., 0] * guide_plane + coefficients[..., 1]
    for result in (layer([guide, source]), filter_dynamic_size(guide, source)):
        np.testing.assert_allclose(result[1, ..., 2], expected, atol=1e-4)


def test_fast_filter_upsamples_coefficients_of_downsampled_inputs():
    guide, source = make_inputs(24, 32)
    small_guide = cv2.resize(guide[0, ..., 0], (8, 6), interpolation=cv2.INTER_AREA)
    small_source = cv2.resize(source[0, ..., 0], (8, 6), interpolation=cv2.INTER_AREA)
    coefficients = fit_reference_coefficients(small_guide, small_source, 2, 1e-3)
    slope, intercept = cv2.split(cv2.resize(coefficients, (32, 24)))
    result = FastGuidedFilter(2, 1e-3)([guide, source])
    np.testing.assert_allclose(result[0, ..., 0], slope * guide[0, ..., 0] + intercept, atol=1e-4)


@pytest.mark.parametrize("layer_type", [GuidedFilter, FastGuidedFilter])
def test_results_of_several_radii_and_epsilons_are_concatenated(layer_type):
    inputs = make_inputs(9, 14, guide_channel_count=3)
    radii = (1, 3)
    epsilons = (0.1, 0.001)
    results = [layer_type(radius, epsilon)(inputs) for radius in radii for epsilon in epsilons]
    actual = layer_type(radii, epsilons)(inputs)
    np.testing.assert_allclose(actual, np.concat(results, axis=3), atol=1e-5)


@pytest.mark.parametrize("layer", [GuidedFilter(2, 0.01), FastGuidedFilter(1, 0.01, scale=2)])
def test_gradients_match_finite_differences(layer):
    inputs = [tf.Variable(images) for images in make_inputs(7, 10)]
    random = np.random.default_rng(1)
    output_weights = random.normal(size=(2, 7, 10, 3))
    step_size = 1e-3

    def compute_total(variable, value):
        variable.assign(value)
        return np.sum(layer(inputs).numpy() * output_weights)

    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(inputs) * output_weights)
    variables = inputs + layer.trainable_weights
    for variable, gradient in zip(variables, tape.gradient(total, variables), strict=True):
        initial_value = variable.numpy()
        direction = random.normal(size=variable.shape)
        forward_total = compute_total(variable, initial_value + step_size * direction)
        backward_total = compute_total(variable, initial_value - step_size * direction)
        variable.assign(initial_value)
        expected = (forward_total - backward_total) / (2 * step_size)
        assert np.sum(gradient * direction) == pytest.approx(expected, rel=0.01, abs=0.005)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("layer_type", [GuidedFilter, FastGuidedFilter])
def test_constant_image_8000_pixels_wide_is_unchanged(layer_type, policy):
    images = np.full((2, 6, 8000, 3), 0.875, np.float32)
    with precision_scope(policy):
        result = layer_type(32, 1e-6, name="filter")([images[..., :1], images])
    np.testing.assert_allclose(tf.cast(result, tf.float32), images, atol=2e-4)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_rounds_only_the_result(policy):
    low_contrast_inputs = [0.9 + 0.02 * images for images in make_inputs(16, 16)]
    with precision_scope(policy):
        result = FastGuidedFilter(2, 1e-6)(low_contrast_inputs)
    assert result.dtype.name == policy.removeprefix("mixed_")
    expected = tf.cast(FastGuidedFilter(2, 1e-6)(low_contrast_inputs), result.dtype)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("layer", [GuidedFilter(9), FastGuidedFilter((1, 5), 0.01, scale=3)])
def test_reloaded_and_exported_models_match_original(layer, tmp_path):
    model = build_dynamic_size_model(layer)
    for weight in model.weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.2, weight.shape))
    model(make_inputs(8, 8))
    model.save(tmp_path / "model.keras")
    reloaded_model = keras.saving.load_model(tmp_path / "model.keras")
    model.export(str(tmp_path / "model.onnx"), format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for height, width in [(1, 1), (5, 2), (31, 44)]:
        guide, source = make_inputs(height, width)
        expected = model([guide, source])
        np.testing.assert_allclose(reloaded_model([guide, source]), expected, atol=1e-6)
        (onnx_result,) = session.run(None, {"guide": guide, "source": source})
        np.testing.assert_allclose(onnx_result, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "value"),
    [("radius", -1), ("radius", 1.5), ("epsilon", 0), ("scale", 0), ("guide_size", 2)],
)
def test_invalid_argument_is_named_with_its_value(name, value):
    with pytest.raises(ValueError, match=f"^{name} .* not {value}$"):
        FastGuidedFilter(**{"radius": 2, name: value})

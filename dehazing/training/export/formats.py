"""Writes a trained model in TensorFlow's formats, and checks the results against Keras."""

import dataclasses
import pkgutil
import typing
from collections.abc import Callable, Mapping
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from dehazing.datasets.benchmarks import load_motorcycle_example
from dehazing.errors import DehazingError
from dehazing.imaging.pixels import resize_image, to_float
from dehazing.models.model_files import WORKDIR_MODEL, ModelFile
from dehazing.training import checkpoints
from dehazing.training.export.architectures import find_entry_point, read_keras_config
from dehazing.training.export.onnx_file import read_weights
from dehazing.training.nn.tensors import Tensors, index_by_path

SAVED_MODEL_NAME = "saved_model"
LITERT_NAME = "model.tflite"
TOLERANCE = 2e-3  # Half of an 8-bit level.


def rebuild_network(file: ModelFile, builder_name: str | None = None) -> keras.Model:
    """Build the Keras network of a model file, with its weights.

    The architecture comes from `builder_name`, a `module:function` that takes no arguments; or
    else from an entry point; or else from the Keras config in the file.
    """
    if builder_name:
        network = _call_builder(builder_name)
    elif entry_point := find_entry_point(file.metadata):
        network = _build_from_flags(entry_point.load(), file)
    elif keras_config := read_keras_config(file.path):
        network = keras.models.model_from_json(keras_config)
    else:
        architecture = file.metadata["architecture"]
        raise DehazingError(f"{file.path}: no installed package builds {architecture}")
    checkpoints.assign_variables(index_by_path(network.weights), read_weights(file.path), file.path)
    return network


def _call_builder(builder_name: str) -> keras.Model:
    try:
        network = pkgutil.resolve_name(builder_name)()
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise DehazingError(f"cannot call the builder {builder_name}: {error}") from error
    if not isinstance(network, keras.Model):
        raise DehazingError(f"the builder {builder_name} must return a keras.Model")
    return network


def _build_from_flags(build_network: Callable[..., keras.Model], file: ModelFile) -> keras.Model:
    config_type = typing.get_type_hints(build_network)["config"]
    # Stored flags that no longer exist did not affect any architecture.
    field_names = {field.name for field in dataclasses.fields(config_type)}
    flags = {name: value for name, value in file.metadata["config"].items() if name in field_names}
    return build_network(config_type(**flags))


def export_formats(
    network: keras.Model, output_directory: Path, size: tuple[int, int]
) -> dict[str, float]:
    """Write SavedModel and LiteRT. Raise DehazingError if a format is not within `TOLERANCE`.

    Args:
        network: The network to export.
        output_directory: A directory that contains the network's model file, which is checked too.
        size: The width and height of LiteRT's input, unless the network has a fixed size.

    Returns:
        The largest absolute difference from Keras, by the name of each checked file.
    """
    _, fixed_height, fixed_width, _ = network.input_shape
    width = fixed_width or size[0]
    height = fixed_height or size[1]
    hazy_batch = to_float(resize_image(load_motorcycle_example().hazy, width, height))[None]
    expected = network(hazy_batch)

    _write_tensorflow_formats(network, output_directory, litert_shape=hazy_batch.shape)
    differences = {
        name: max(float(np.abs(outputs[key] - expected[key]).max()) for key in expected)
        for name, outputs in _run_exported_models(output_directory, hazy_batch).items()
    }
    # The negated comparison also rejects NaN.
    failures = [name for name, difference in differences.items() if not difference < TOLERANCE]
    if failures:
        raise DehazingError(
            f"{', '.join(failures)}: the output differs from Keras's by more than {TOLERANCE}"
        )
    return differences


def _write_tensorflow_formats(
    network: keras.Model, output_directory: Path, litert_shape: tuple[int, ...]
) -> None:
    """Write the SavedModel, which takes any batch size, and the fixed-shape LiteRT model."""

    def forward(hazy: tf.Tensor) -> Tensors:
        return dict(network(hazy, training=False))

    def trace_network(shape: tuple[int | None, ...]) -> tf.types.experimental.ConcreteFunction:
        spec = tf.TensorSpec(shape, name="hazy")
        return tf.function(forward, autograph=False).get_concrete_function(spec)

    module = tf.Module()
    module.weights = [weight.value for weight in network.weights]
    signature = trace_network((None, *network.input_shape[1:]))
    tf.saved_model.save(module, str(output_directory / SAVED_MODEL_NAME), signature)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [trace_network(litert_shape)], module
    )
    (output_directory / LITERT_NAME).write_bytes(converter.convert())


def _run_exported_models(
    directory: Path, hazy_batch: np.ndarray
) -> dict[str, Mapping[str, np.ndarray | tf.Tensor]]:
    """Return each format's outputs for a 1×H×W×3 float32 `hazy_batch`."""
    saved_model = tf.saved_model.load(str(directory / SAVED_MODEL_NAME))
    run_litert = Interpreter(str(directory / LITERT_NAME)).get_signature_runner()
    return {
        WORKDIR_MODEL: ModelFile(directory).run(hazy_batch[0]),
        SAVED_MODEL_NAME: saved_model.signatures["serving_default"](hazy=hazy_batch),
        LITERT_NAME: run_litert(hazy=hazy_batch),
    }

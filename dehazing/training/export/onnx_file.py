"""Writes a Keras network as the ONNX file that users run, and reads its weights back."""

import json
from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx.numpy_helper import from_array, to_array

from dehazing.io.paths import write_atomically
from dehazing.models.model_files import FORMAT_VERSION, METADATA_KEY
from dehazing.training.export.architectures import KERAS_CONFIG_KEY, find_entry_point
from dehazing.training.export.rewrites import (
    remove_weight_transposes,
    rename_inputs,
    simplify_graph,
)

OPSET = 18
WEIGHT_PREFIX = "keras:"


class Exporter:
    """Converts a float32 network's graph once, and then saves it with any weights.

    The weights keep their Keras names, so the same file can initialize a training run. Some are
    stored transposed, so that the file loads faster, with the permutation in their `doc_string`.
    """

    def __init__(self, network: keras.Model) -> None:
        self._network = network
        self._weight_names = [WEIGHT_PREFIX + weight.path for weight in network.weights]

        # The weights are traced as inputs, so that tf2onnx cannot fold them into other constants.
        def forward(hazy: tf.Tensor, *weights: tf.Tensor) -> dict[str, tf.Tensor]:
            with keras.StatelessScope(list(zip(network.weights, weights, strict=True))):
                return dict(network(hazy, training=False))

        image_spec = tf.TensorSpec((1, *network.input_shape[1:]), name="hazy")
        weight_specs = [
            tf.TensorSpec(weight.shape, name=f"weight_{index}")
            for index, weight in enumerate(network.weights)
        ]
        self._template, _ = tf2onnx.convert.from_function(
            tf.function(forward, autograph=False), [image_spec, *weight_specs], opset=OPSET
        )

        graph = self._template.graph
        del graph.input[1:]  # `save` adds the weights as initializers.
        traced_names = [spec.name for spec in weight_specs]
        rename_inputs(graph, dict(zip(traced_names, self._weight_names, strict=True)))
        simplify_graph(graph)
        self._permutations = remove_weight_transposes(graph, self._weight_names)

    def save(self, path: Path, network: keras.Model, metadata: Mapping[str, object]) -> None:
        """Write the graph with the weights of `network`, which may use mixed precision."""
        model = onnx.ModelProto()
        model.CopyFrom(self._template)
        for name, weight in zip(self._weight_names, network.weights, strict=True):
            permutation = self._permutations.get(name)
            values = weight.numpy().transpose(permutation) if permutation else weight.numpy()
            tensor = from_array(values, name)
            tensor.doc_string = json.dumps(permutation) if permutation else ""
            model.graph.initializer.append(tensor)
        description = {"format_version": FORMAT_VERSION, **metadata}
        properties = {METADATA_KEY: json.dumps(description)}
        if not find_entry_point(description) and _has_only_keras_layers(self._network):
            properties[KERAS_CONFIG_KEY] = self._network.to_json()
        onnx.helper.set_model_props(model, properties)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(model.SerializeToString())


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Return the weights in an exported file by their Keras paths, in their Keras shapes."""
    weights = {}
    for tensor in onnx.load(path, format="protobuf").graph.initializer:
        if tensor.name.startswith(WEIGHT_PREFIX):
            values = to_array(tensor)
            if tensor.doc_string:
                inverse_permutation = np.argsort(json.loads(tensor.doc_string))
                values = values.transpose(inverse_permutation)
            weights[tensor.name.removeprefix(WEIGHT_PREFIX)] = values
    return weights


def _has_only_keras_layers(layer: keras.Layer) -> bool:
    """Return True if Keras can rebuild `layer` from its config, without any of the user's code."""
    if not type(layer).__module__.startswith("keras.") or isinstance(layer, keras.layers.Lambda):
        return False
    return all(map(_has_only_keras_layers, getattr(layer, "layers", ())))

"""Finds what can rebuild the Keras network of a model file, without importing TensorFlow."""

from importlib import metadata
from pathlib import Path

import onnx

from dehazing.models.model_metadata import JsonObject

ENTRY_POINT_GROUP = "dehazing.architectures"
KERAS_CONFIG_KEY = "keras_config"  # A property of the ONNX file.


def find_entry_point(model_metadata: JsonObject) -> metadata.EntryPoint | None:
    """Return the builder that an installed package registers for the model, if there is one."""
    entry_points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    architecture = model_metadata.get("architecture")
    # An architecture that has changed is also registered under each earlier format version.
    names = (f"{architecture}-v{model_metadata['format_version']}", architecture)
    return next((entry_points[name] for name in names if name in entry_points.names), None)


def read_keras_config(path: Path) -> str | None:
    """Return the JSON that training stores for an unregistered network of built-in layers."""
    properties = onnx.load(path, format="protobuf").metadata_props
    return next((entry.value for entry in properties if entry.key == KERAS_CONFIG_KEY), None)

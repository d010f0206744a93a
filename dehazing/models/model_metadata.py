"""Validates the metadata that a training run stores in its model file."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dehazing.errors import DehazingError
from dehazing.models import format_1

INPUT_NAME = "hazy"
FIELD_OUTPUTS = ("gain", "offset", "transmission")
IMAGE_OUTPUTS = ("clear",)
MAX_THUMBNAIL_SIDE = 4096  # Pixels.
TYPE_NAMES = {int: "an integer", str: "a string", dict: "an object"}

type JsonObject = dict[str, Any]  # As `json.loads` returns it.
type Shape = Sequence[int | str | None]  # ONNX Runtime gives a dynamic axis a name, or None.


def parse_metadata(text: str, max_version: int) -> JsonObject:
    """Return the JSON object in `text`, if its `format_version` is at most `max_version`."""
    try:
        metadata = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DehazingError(f"the model's metadata is not valid JSON ({error})") from error
    if not isinstance(metadata, dict):
        raise DehazingError("the model's metadata is not a JSON object")
    version = _get_integer(metadata, "format_version", minimum=1)
    if version > max_version:
        raise DehazingError(f"model format {version} needs a newer version of dehazing")
    return metadata


def validate_metadata(
    metadata: JsonObject, input_shapes: Mapping[str, Shape], output_names: Collection[str]
) -> None:
    """Raise DehazingError unless `metadata` is complete and describes a graph with this I/O."""
    _get_entry(metadata, "architecture", str)
    _get_entry(metadata, "config", dict)
    interface = _get_entry(metadata, "interface", dict)
    if list(input_shapes) != [INPUT_NAME]:
        raise DehazingError(f"the model's inputs are {list(input_shapes)}, not ['{INPUT_NAME}']")
    interface_type = _get_entry(interface, "kind", str)
    required_outputs: Sequence[str]
    if interface_type == "field":
        _validate_thumbnail_side(interface, input_shapes[INPUT_NAME])
        is_format_1 = format_1.is_format_1_field(output_names)
        required_outputs = format_1.FIELD_OUTPUTS if is_format_1 else FIELD_OUTPUTS
    elif interface_type in ("image", "whole_image"):
        if interface_type == "image":
            _get_integer(interface, "reach", minimum=0)
        if "working_pixels" in interface:
            _get_integer(interface, "working_pixels", minimum=1)
        required_outputs = IMAGE_OUTPUTS
    else:
        raise DehazingError(
            f"the model's metadata has the unknown interface kind {interface_type!r}"
        )
    missing_outputs = [name for name in required_outputs if name not in output_names]
    if missing_outputs:
        raise DehazingError(
            f"the model's metadata has kind {interface_type!r}, "
            f"which needs outputs {missing_outputs}"
        )


def _validate_thumbnail_side(interface: JsonObject, input_shape: Shape) -> None:
    side = _get_integer(interface, "size", minimum=1)
    static_sides = {axis for axis in input_shape[1:3] if isinstance(axis, int)}
    if side > MAX_THUMBNAIL_SIDE or static_sides - {side}:
        raise DehazingError(f"the model's metadata has size {side}, which its input cannot take")


def _get_entry[Value](entries: JsonObject, key: str, expected_type: type[Value]) -> Value:
    if key not in entries:
        raise DehazingError(f"the model's metadata has no {key!r}")
    if type(entries[key]) is not expected_type:  # isinstance would accept True as an integer.
        raise DehazingError(
            f"{key!r} in the model's metadata must be {TYPE_NAMES[expected_type]}, "
            f"not {entries[key]!r:.40}"
        )
    return entries[key]


def _get_integer(entries: JsonObject, key: str, minimum: int) -> int:
    value = _get_entry(entries, key, int)
    if value < minimum:
        raise DehazingError(
            f"{key!r} in the model's metadata must be at least {minimum}, not {value}"
        )
    return value

"""Measures how many ReLU channels of an exported network are never active."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from dehazing.imaging.field import make_thumbnail

# The ops whose outputs are N×C×H×W in tf2onnx's graphs.
CHANNELS_FIRST_OPS = ("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization", "Add")


def measure_dead_unit_fraction(
    model_path: Path, images: Sequence[np.ndarray], size: int
) -> float | None:
    """Return the fraction of ReLU channels that are 0 on all of the H×W×3 `images`.

    The network runs on `size`×`size` thumbnails. Return None if there is no ReLU or no image.
    """
    model = onnx.load(model_path, format="protobuf")
    relu_names = _find_relu_outputs(model.graph)
    if not relu_names or not images:
        return None
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in relu_names)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    maxima_by_image = []
    for image in images:
        outputs = session.run(relu_names, {"hazy": make_thumbnail(image, size)[None]})
        channel_maxima = [output.reshape(output.shape[1], -1).max(axis=1) for output in outputs]
        maxima_by_image.append(np.concatenate(channel_maxima))
    return float(np.mean(np.max(maxima_by_image, axis=0) <= 0))


def _find_relu_outputs(graph: onnx.GraphProto) -> list[str]:
    producer_ops = {name: node.op_type for node in graph.node for name in node.output}
    return [
        node.output[0]
        for node in graph.node
        if node.op_type == "Relu" and producer_ops.get(node.input[0]) in CHANNELS_FIRST_OPS
    ]

"""Simplifies the graphs that tf2onnx writes, so that a model loads and runs faster."""

import collections
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import onnx

# A chain of ops from its output back to its input. Each has its expected constant operands, or
# None if any operands match.
type Pattern = Sequence[tuple[str, Sequence[float] | None]]

HARD_SIGMOID_SLOPE = 1 / 6
HARD_SIGMOID_PATTERN: Pattern = (
    ("Mul", [HARD_SIGMOID_SLOPE]),
    ("Clip", [0.0, 6.0]),
    ("Add", [3.0]),
)
RESHAPED_BIAS_PATTERN: Pattern = (("Squeeze", None), ("Reshape", None))
CONV_BIAS_INDEX = 2  # Among the inputs of a Conv node.


def simplify_graph(graph: onnx.GraphProto) -> None:
    """Fuse hard sigmoids, and remove the reshaping of convolution biases, in place."""
    producers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def match_pattern(tensor_name: str, pattern: Pattern) -> str | None:
        """Return the name of the tensor that `pattern` turns into `tensor_name`, if any."""
        for op_type, expected_operands in pattern:
            producer = producers.get(tensor_name)
            if producer is None or producer.op_type != op_type:
                return None
            if expected_operands is not None:
                operands = [constants.get(name, np.nan) for name in producer.input[1:]]
                if not all(map(np.allclose, operands, expected_operands, strict=True)):
                    return None
            tensor_name = producer.input[0]
        return tensor_name

    for node in graph.node:
        if input_name := match_pattern(node.output[0], HARD_SIGMOID_PATTERN):
            fused_node = onnx.helper.make_node(
                "HardSigmoid", [input_name], node.output, node.name, alpha=HARD_SIGMOID_SLOPE
            )
            node.CopyFrom(fused_node)
        elif node.op_type == "Conv" and len(node.input) > CONV_BIAS_INDEX:
            bias_name = match_pattern(node.input[CONV_BIAS_INDEX], RESHAPED_BIAS_PATTERN)
            if bias_name:
                node.input[CONV_BIAS_INDEX] = bias_name
    _remove_unused_nodes(graph)


def remove_weight_transposes(
    graph: onnx.GraphProto, weight_names: Collection[str]
) -> dict[str, list[int]]:
    """Remove each Transpose node that is the only consumer of a weight, in place.

    Returns:
        The permutation that each of those weights must now be stored with, by weight name.
    """
    consumer_counts = collections.Counter(name for node in graph.node for name in node.input)
    permutations = {}
    new_names = {}
    for node in list(graph.node):
        if node.op_type != "Transpose":
            continue
        input_name = node.input[0]
        if input_name in weight_names and consumer_counts[input_name] == 1:
            permutations[input_name] = list(node.attribute[0].ints)
            new_names[node.output[0]] = input_name
            graph.node.remove(node)
    rename_inputs(graph, new_names)
    return permutations


def rename_inputs(graph: onnx.GraphProto, new_names: Mapping[str, str]) -> None:
    """Replace each node input that is a key of `new_names` by its value, in place."""
    for node in graph.node:
        node.input[:] = [new_names.get(name, name) for name in node.input]


def _remove_unused_nodes(graph: onnx.GraphProto) -> None:
    """Remove the nodes and constants that no output of `graph` depends on."""
    used_names = {output.name for output in graph.output}
    for node in reversed(list(graph.node)):
        if used_names.intersection(node.output):
            used_names.update(node.input)
        else:
            graph.node.remove(node)
    for tensor in list(graph.initializer):
        if tensor.name not in used_names:
            graph.initializer.remove(tensor)

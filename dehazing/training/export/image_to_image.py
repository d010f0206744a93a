"""A field model with its pre- and postprocessing as one ONNX graph, for use without Python."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import onnx.version_converter
import onnxruntime

from dehazing.datasets.skylines import draw_skyline
from dehazing.imaging.field import DEFAULT_TOE, TAPS, TOE_SLOPE, Field
from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import ArrayOrTensor
from dehazing.models import format_1
from dehazing.models.model_files import ModelFile
from dehazing.models.networks import FieldNetwork
from dehazing.pipeline.model import Model
from dehazing.pipeline.sky_correction import correct_field
from dehazing.training.export.tracing import GraphTracer

MIN_OPSET = 18  # Of the operators in this module and in `tracing`.
SAMPLE_SIZE = Size(640, 480)  # Pixels.
NETWORK_PREFIX = "network_"  # It keeps a network's names apart from those of the other stages.

# `make_thumbnail`: resize to an integer multiple of the size, and then average each block.
PREPROCESSING_TEMPLATE = """
preprocess (uint8[height, width, 3] image) => (float[1, {size}, {size}, 3] network_hazy) <
    int64[1] zero = {{0}},
    int64[1] one = {{1}},
    int64[1] three = {{3}},
    int64[1] size = {{{size}}},
    int64[1] size_minus_one = {{{size_minus_one}}},
    int64[1] max_factor = {{{max_factor}}},
    int64[2] block_axes = {{3, 5}},
    float max_level = {{255}}
> {{
    sides = Shape <end = 2> (image)
    planes = Transpose <perm = [2, 0, 1]> (image)
    batch = Unsqueeze (planes, zero)
    levels = Cast <to = 1> (batch)
    x = Div (levels, max_level)
    padded_sides = Add (sides, size_minus_one)
    ceiled_factors = Div (padded_sides, size)
    factors = Min (ceiled_factors, max_factor)
    sampled_sides = Mul (factors, size)
    sampled_shape = Concat <axis = 0> (one, three, sampled_sides)
    sampled = Resize <mode = "linear"> (levels, , , sampled_shape)
    y_factor, x_factor = Split <num_outputs = 2> (factors)
    block_shape = Concat <axis = 0> (one, three, size, y_factor, size, x_factor)
    rounded_samples = Round (sampled)
    blocks = Reshape (rounded_samples, block_shape)
    means = ReduceMean <keepdims = 0> (blocks, block_axes)
    rounded_means = Round (means)
    thumbnail = Div (rounded_means, max_level)
    network_hazy = Transpose <perm = [0, 2, 3, 1]> (thumbnail)
}}"""
# The formulas of docs/api.md, "Model files". It uses `x` and `zero` from the preprocessing, and
# the outputs of `_trace_field`.
POSTPROCESSING = """
postprocess () => (uint8[height, width, 3] clear) <
    float zero_float = {0},
    float one_float = {1},
    float four_float = {4},
    float twice_max_level = {510}
> {
    shape = Shape (x)
    full_gain = Resize <mode = "linear"> (gain_planes, , , shape)
    full_offset = Resize <mode = "linear"> (offset_planes, , , shape)
    black_slope = Sub (one_float, curvature)
    added_slope = Mul (x, curvature)
    slope = Add (added_slope, black_slope)
    linear_input = Mul (x, slope)
    scaled = Mul (linear_input, full_gain)
    transformed = Add (scaled, full_offset)
    toe_output_term = Mul (transformed, toe_slope)
    toe_input_term = Mul (linear_input, toe_weight)
    lower_bound = Add (toe_output_term, toe_input_term)
    bounded = Max (transformed, lower_bound)
    linear_output = Clip (bounded, zero_float, one_float)
    black_slope_squared = Mul (black_slope, black_slope)
    four_curvature = Mul (curvature, four_float)
    curvature_term = Mul (linear_output, four_curvature)
    discriminant = Add (curvature_term, black_slope_squared)
    root = Sqrt (discriminant)
    divisor = Add (root, black_slope)
    half_output = Div (linear_output, divisor)
    output_levels = Mul (half_output, twice_max_level)
    rounded_levels = Round (output_levels)
    output_batch = Cast <to = 2> (rounded_levels)
    output_planes = Squeeze (output_batch, zero)
    clear = Transpose <perm = [1, 2, 0]> (output_planes)
}"""


def write_image_to_image_graph(file: ModelFile, path: Path) -> None:
    """Write a graph whose input `image` and output `clear` are H×W×3 uint8 RGB, of any size."""
    model = _load_network(file.path)
    size = file.metadata["interface"]["size"]
    preprocessing = onnx.parser.parse_graph(
        PREPROCESSING_TEMPLATE.format(size=size, size_minus_one=size - 1, max_factor=TAPS)
    )
    postprocessing = onnx.parser.parse_graph(POSTPROCESSING)
    stages = (preprocessing, model.graph, _trace_field(file), postprocessing)
    nodes = [node for stage in stages for node in stage.node]
    constants = [tensor for stage in stages for tensor in stage.initializer]
    graph = onnx.helper.make_graph(
        nodes, "dehaze", preprocessing.input, postprocessing.output, constants
    )
    combined_model = onnx.helper.make_model(
        graph,
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=model.ir_version,
    )
    onnx.save(combined_model, path)


def compare_with_pipeline(file: ModelFile, path: Path) -> np.ndarray:
    """Return the H×W×3 uint8 absolute difference of the graph at `path` from `Model`'s result."""
    hazy = draw_skyline(*SAMPLE_SIZE, seed=0).hazy
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (clear,) = session.run(["clear"], {"image": hazy})
    return cv2.absdiff(clear, Model(FieldNetwork(file))(hazy))


def _load_network(path: Path) -> onnx.ModelProto:
    """Return the model at no less than MIN_OPSET, with NETWORK_PREFIX before each name."""
    model = onnx.load(path, format="protobuf")
    if any(not opset.domain and opset.version < MIN_OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, MIN_OPSET)
    return onnx.compose.add_prefix(model, NETWORK_PREFIX, rename_functions=False)


def _trace_field(file: ModelFile) -> onnx.GraphProto:
    """Return the nodes that turn the network's outputs into the postprocessing's inputs."""
    size = file.metadata["interface"]["size"]
    hazy = np.zeros((size, size, 3), np.float32)
    arrays = {"hazy": hazy, **file.run(hazy)}  # Only their shapes are used.
    tracer = GraphTracer()

    def read_grid(name: str) -> ArrayOrTensor:
        return tracer.add_input(NETWORK_PREFIX + name, arrays[name].shape)

    field = Field(read_grid("gain"), read_grid("offset"))
    if not format_1.is_format_1_field(file.outputs):
        field = field._replace(curvature=read_grid("curvature"), toe=DEFAULT_TOE)
        field = correct_field(field, read_grid("transmission"), read_grid("hazy"))
    return tracer.build_graph(
        {
            "gain_planes": field.gain,
            "offset_planes": field.offset,
            "curvature": field.curvature,
            "toe_weight": field.toe,
            "toe_slope": TOE_SLOPE,
        }
    )

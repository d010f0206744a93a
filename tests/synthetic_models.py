"""Model files with closed-form graphs, so that tests do not depend on trained weights.

Both are smooth variants of the dark channel prior. Like a trained network, each adds a slight tint
and treats the left and right edges as unrelated.
"""

import json

import onnx

from dehazing.models.model_files import FORMAT_VERSION, METADATA_KEY

FIELD_INTERFACE = {"kind": "field", "size": 224}
# The airlight is a statistic of the whole thumbnail, so every pixel affects every cell.
FIELD_GRAPH = """
<ir_version: 9, opset_import: ["" : 18]>
field (float[1, 224, 224, 3] hazy) => (
    float[1, 112, 112, 3] gain, float[1, 112, 112, 3] offset, float[1, 112, 112, 1] transmission,
    float[1, 1, 1, 1] curvature, float[1, 1, 1, 1] haze_score
) <
    int64[2] spatial_axes = {2, 3}, int64[1] channel_axis = {1}, float one = {1},
    float epsilon = {0.001}, float omega = {0.75}, float[1, 3, 1, 1] tint = {1.04, 1, 0.96},
    float[1, 1, 1, 1] tone_curvature = {0.3}
> {
    planes = Transpose<perm = [0, 3, 1, 2]>(hazy)
    cells = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(planes)
    headroom = Sub(one, cells)
    compression = Mul(tone_curvature, headroom)
    factor = Sub(one, compression)
    light = Mul(cells, factor)
    mean = ReduceMean(light, spatial_axes)
    deviation = Sub(light, mean)
    distance = Abs(deviation)
    spread = ReduceMean(distance, spatial_axes)
    airlight = Sum(mean, spread, spread, epsilon)
    relative_light = Div(light, airlight)
    darkest = ReduceMin(relative_light, channel_axis)
    clipped = Min(darkest, one)
    negated = Neg(clipped)
    dilated = MaxPool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(negated)
    eroded = Neg(dilated)
    dark_channel = AveragePool<kernel_shape = [5, 5], pads = [2, 2, 2, 2]>(eroded)
    opacity = Mul(omega, dark_channel)
    cell_transmission = Sub(one, opacity)
    cell_gain = Div(tint, cell_transmission)
    airlight_weight = Sub(one, cell_gain)
    cell_offset = Mul(airlight, airlight_weight)
    gain = Transpose<perm = [0, 2, 3, 1]>(cell_gain)
    offset = Transpose<perm = [0, 2, 3, 1]>(cell_offset)
    transmission = Transpose<perm = [0, 2, 3, 1]>(cell_transmission)
    curvature = Identity(tone_curvature)
    haze_score = ReduceMean(dark_channel, spatial_axes)
}
"""

IMAGE_INTERFACE = {"kind": "image", "reach": 4, "working_pixels": 310 * 230}
IMAGE_GRAPH = """
<ir_version: 9, opset_import: ["" : 18]>
image (float[1, H, W, 3] hazy) => (float[1, H, W, 3] clear, float[1, H, W, 1] transmission) <
    int64[1] channel_axis = {3}, float one = {1}, float omega = {0.7},
    float[3] airlight = {0.84, 0.87, 0.9}
> {
    darkest = ReduceMin(hazy, channel_axis)
    plane = Transpose<perm = [0, 3, 1, 2]>(darkest)
    blurred = AveragePool<kernel_shape = [9, 9], pads = [4, 4, 4, 4]>(plane)
    dark_channel = Transpose<perm = [0, 2, 3, 1]>(blurred)
    opacity = Mul(omega, dark_channel)
    transmission = Sub(one, opacity)
    difference = Sub(hazy, airlight)
    amplified = Div(difference, transmission)
    clear = Add(amplified, airlight)
}
"""


def write_synthetic_model(path, graph, interface):
    """Write `graph`, in ONNX's text syntax, as a model file, and return `path`."""
    model = onnx.parser.parse_model(graph)
    metadata = {
        "format_version": FORMAT_VERSION,
        "architecture": "synthetic",
        "config": {},
        "interface": interface,
    }
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
    onnx.save(model, path)
    return path

"""Records NumPy arithmetic and `grid_filters` as ONNX nodes, so that one function defines both."""

from collections.abc import Mapping

import numpy as np
import onnx

from dehazing.imaging import grid_filters
from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import to_luma

OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.minimum: "Min",
    np.maximum: "Max",
}

type Operand = TracedGrid | np.ndarray | float


class GraphTracer:
    """Collects the nodes and the constants of one graph."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add_input(self, name: str, shape: tuple[int, ...]) -> TracedGrid:
        """Return the grid for the 1×h×w×C tensor `name`, where `shape` is (h, w, C)."""
        return TracedGrid(self, self.add_node("Transpose", name, perm=[0, 3, 1, 2]), shape)

    def add_node(self, operator: str, *input_names: str, **attributes: object) -> str:
        """Append a node, and return the name of its output."""
        name = f"traced_{len(self._nodes)}"
        node = onnx.helper.make_node(operator, input_names, [name])
        node.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
        self._nodes.append(node)
        return name

    def add_constant(self, values: np.ndarray) -> str:
        """Store `values` with their shape and dtype, and return their name."""
        name = f"constant_{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(values, name))
        return name

    def add_operand(self, operand: Operand) -> str:
        """Return the name of a traced grid, or store a scalar or an h×w×C array as a constant."""
        if isinstance(operand, TracedGrid):
            return operand.name
        values = np.asarray(operand, np.float32)
        return self.add_constant(values.transpose(2, 0, 1)[None] if values.ndim else values)

    def build_graph(self, outputs: Mapping[str, Operand]) -> onnx.GraphProto:
        """Return the nodes and constants, which also give each of `outputs` its name."""
        renames = [
            onnx.helper.make_node("Identity", [self.add_operand(operand)], [name])
            for name, operand in outputs.items()
        ]
        return onnx.helper.make_graph([*self._nodes, *renames], "traced", [], [], self._constants)


class TracedGrid(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for a float32 grid. Its `shape` is (h, w, C), and its tensor is 1×C×h×w."""

    def __init__(self, tracer: GraphTracer, name: str, shape: tuple[int, ...]) -> None:
        self.tracer = tracer
        self.name = name
        self.shape = shape

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Operand, **_: object
    ) -> TracedGrid:
        """Record an elementwise operation. An augmented assignment binds a new grid."""
        if ufunc is np.square:
            return self * self
        shape = np.broadcast_shapes(*(getattr(operand, "shape", ()) for operand in operands))
        name = self.tracer.add_node(OPERATORS[ufunc], *map(self.tracer.add_operand, operands))
        return TracedGrid(self.tracer, name, shape)

    def clip(self, minimum: float, maximum: float, **_: object) -> TracedGrid:
        """Record `np.clip`, which calls this method."""
        return self.apply_operator("Clip", *map(self.tracer.add_operand, (minimum, maximum)))

    def any(self) -> bool:
        """Return True, so that a shortcut for a grid of zeros is not taken."""
        return True

    def apply_operator(
        self, operator: str, *input_names: str, shape: tuple[int, ...] = (), **attributes: object
    ) -> TracedGrid:
        """Record a node whose first input is this grid. By default, the shape is unchanged."""
        name = self.tracer.add_node(operator, self.name, *input_names, **attributes)
        return TracedGrid(self.tracer, name, shape or self.shape)


@grid_filters.resize_grid.register
def _resize_grid(grid: TracedGrid, size: Size) -> TracedGrid:
    height, width, channel_count = grid.shape
    shape = (size.height, size.width, channel_count)
    if shape == grid.shape:
        return grid
    if not height % size.height and not width % size.width:
        block = [height // size.height, width // size.width]
        return grid.apply_operator("AveragePool", shape=shape, kernel_shape=block, strides=block)
    # Downscaling by a fractional factor only approximates OpenCV's area averaging.
    sizes = grid.tracer.add_constant(np.array([1, channel_count, *shape[:2]], np.int64))
    antialias = int(size.width < width)
    return grid.apply_operator(
        "Resize", "", "", sizes, shape=shape, mode="linear", antialias=antialias
    )


@grid_filters.convolve_grid.register
def _convolve_grid(grid: TracedGrid, kernel: np.ndarray) -> TracedGrid:
    radius = len(kernel) // 2
    channel_count = grid.shape[2]
    pads = grid.tracer.add_constant(np.array([0, 0, radius, radius] * 2, np.int64))
    result = grid.apply_operator("Pad", pads, mode="edge")
    for axis_kernel in (kernel[:, None], kernel[None]):
        weights = grid.tracer.add_constant(np.tile(axis_kernel, (channel_count, 1, 1, 1)))
        result = result.apply_operator("Conv", weights, group=channel_count)
    return result


@grid_filters.compute_local_maximum.register
def _compute_local_maximum(grid: TracedGrid, window: int) -> TracedGrid:
    return grid.apply_operator("MaxPool", kernel_shape=[window] * 2, pads=[window // 2] * 4)


@grid_filters.compute_local_minimum.register
def _compute_local_minimum(grid: TracedGrid, window: int) -> TracedGrid:
    return -_compute_local_maximum(-grid, window)


@grid_filters.compute_luma.register
def _compute_luma(grid: TracedGrid) -> TracedGrid:
    channel_weights = to_luma(np.eye(3, dtype=np.float32)[None])
    weights = grid.tracer.add_constant(channel_weights.reshape(1, 3, 1, 1))
    return grid.apply_operator("Conv", weights, shape=(*grid.shape[:2], 1))


@grid_filters.repeat_channels.register
def _repeat_channels(grid: TracedGrid) -> TracedGrid:
    repeats = grid.tracer.add_constant(np.array([1, 3, 1, 1], np.int64))
    return grid.apply_operator("Tile", repeats, shape=(*grid.shape[:2], 3))

"""The DNG opcodes that correct lens shading: GainMap and FixVignetteRadial. LibRaw applies none."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import lerp

FIX_VIGNETTE_RADIAL = 3
GAIN_MAP = 9
MAX_OPCODE_COUNT = (
    64  # In one list. An opcode costs a pass over the image, and cameras write about five.
)
OPCODE_COUNT = struct.Struct(">I")
OPCODE_HEADER = struct.Struct(">I8xI")  # The identifier, and the size of the parameters in bytes.
GAIN_MAP_HEADER = struct.Struct(">4i6I4dI")
VIGNETTE_PARAMETERS = struct.Struct(">7d")
GAIN_DTYPE = np.dtype(">f4")
MAX_COORDINATE = 2**31 - 1
WHOLE_IMAGE_AREA = (0, 0, MAX_COORDINATE, MAX_COORDINATE)


class Opcode(NamedTuple):
    """An entry of an OpcodeList tag, with its parameters still encoded."""

    identifier: int
    parameters: bytes


class MapAxis(NamedTuple):
    """One axis of a GainMap.

    The map applies to the `pixels`. Its points start at `origin` and are `spacing` apart, both as
    fractions of the image's side.
    """

    pixels: range
    origin: float
    spacing: float

    def select_pixels(self, start: int, stop: int) -> np.ndarray:
        """Return the pixel indices in [`start`, `stop`) that the map applies to, of shape (N,)."""
        indices = np.arange(max(start, self.pixels.start), min(stop, self.pixels.stop))
        return indices[(indices - self.pixels.start) % self.pixels.step == 0]

    def interpolate_points(
        self, points: np.ndarray, indices: np.ndarray, image_size: int
    ) -> np.ndarray:
        """Interpolate `points` linearly along their first axis.

        Args:
            points: P×M×planes float32 gains.
            indices: N pixel indices along this axis.
            image_size: The image's size along this axis, in pixels.

        Returns:
            N×M×planes float32 gains.
        """
        last_point = len(points) - 1
        pixel_centres = (indices + 0.5) / image_size
        positions = np.clip((pixel_centres - self.origin) / self.spacing, 0, last_point)
        lower = positions.astype(int)
        weights = (positions - lower).astype(np.float32)[:, None, None]
        return lerp(points[lower], points[np.minimum(lower + 1, last_point)], weights)


class GainMap(NamedTuple):
    """A rows×columns×planes float32 grid of gains for the image's `planes`."""

    vertical: MapAxis
    horizontal: MapAxis
    planes: range
    points: np.ndarray

    def multiply_gains(self, gains: np.ndarray, top: int, image_height: int) -> None:
        """Multiply `gains`, a rows×W×planes float32 strip from row `top`, in place."""
        row_count, width, plane_count = gains.shape
        rows = self.vertical.select_pixels(top, top + row_count)
        columns = self.horizontal.select_pixels(0, width)
        planes = np.arange(self.planes.start, min(self.planes.stop, plane_count))
        # If the map has fewer planes than it applies to, its last plane is repeated.
        points = self.points[..., np.minimum(planes, self.points.shape[2] - 1)]
        row_points = self.vertical.interpolate_points(points, rows, image_height)
        values = self.horizontal.interpolate_points(row_points.swapaxes(0, 1), columns, width)
        gains[np.ix_(rows - top, columns, planes)] *= values.swapaxes(0, 1)


class RadialVignette(NamedTuple):
    """A gain of 1 + k0·r² + … + k4·r¹⁰, where r is 1 at the corner farthest from the centre."""

    coefficients: tuple[float, ...]
    centre_x: float  # A fraction of the width.
    centre_y: float  # A fraction of the height.

    def multiply_gains(self, gains: np.ndarray, top: int, image_height: int) -> None:
        """Multiply `gains`, a rows×W×planes float32 strip from row `top`, in place."""
        row_count, width, _ = gains.shape
        x = np.arange(width) + 0.5 - self.centre_x * width
        y = np.arange(top, top + row_count)[:, None] + 0.5 - self.centre_y * image_height
        max_x = width * max(self.centre_x, 1 - self.centre_x)
        max_y = image_height * max(self.centre_y, 1 - self.centre_y)
        squared_radius = (x**2 + y**2) / np.square([max_x, max_y]).sum()
        gains *= np.polyval([*reversed(self.coefficients), 1], squared_radius)[..., None]


type ShadingCorrection = GainMap | RadialVignette


def parse_opcodes(content: bytes) -> list[Opcode]:
    """Split the value of an OpcodeList tag, which is empty if the tag is absent."""
    if not content:
        return []
    (opcode_count,) = _unpack_fields(OPCODE_COUNT, content)
    if opcode_count > MAX_OPCODE_COUNT:
        raise DehazingError(f"{opcode_count} DNG opcodes are over the limit of {MAX_OPCODE_COUNT}")
    opcodes = []
    offset = OPCODE_COUNT.size
    for _ in range(opcode_count):
        identifier, byte_count = _unpack_fields(OPCODE_HEADER, content, offset)
        offset += OPCODE_HEADER.size
        opcodes.append(Opcode(identifier, content[offset : offset + byte_count]))
        offset += byte_count
    return opcodes


def parse_shading_corrections(opcodes: list[Opcode]) -> Iterator[ShadingCorrection]:
    """Yield the corrections among `opcodes`, and skip all other opcodes."""
    for identifier, parameters in opcodes:
        if identifier == GAIN_MAP:
            yield _parse_gain_map(parameters)
        elif identifier == FIX_VIGNETTE_RADIAL:
            yield _parse_vignette(parameters)


def _parse_gain_map(parameters: bytes) -> GainMap:
    fields = _unpack_fields(GAIN_MAP_HEADER, parameters)
    top, left, bottom, right, first_plane, plane_count, row_pitch, column_pitch = fields[:8]
    row_count, column_count, row_spacing, column_spacing, row_origin, column_origin = fields[8:14]
    map_plane_count = fields[14]
    point_bytes = parameters[GAIN_MAP_HEADER.size :]
    expected_size = row_count * column_count * map_plane_count * GAIN_DTYPE.itemsize
    if not point_bytes or len(point_bytes) != expected_size:
        raise DehazingError(
            f"damaged DNG gain map: {len(point_bytes)} bytes for "
            f"{row_count}×{column_count}×{map_plane_count} points"
        )
    points = np.frombuffer(point_bytes, GAIN_DTYPE).astype(np.float32)
    if not (np.isfinite(points).all() and points.min() >= 0):
        raise DehazingError("damaged DNG gain map: a gain is negative or not finite")
    if top >= bottom or left >= right:  # An empty area denotes the whole image.
        top, left, bottom, right = WHOLE_IMAGE_AREA
    return GainMap(
        _build_axis(top, bottom, row_pitch, row_count, row_origin, row_spacing),
        _build_axis(left, right, column_pitch, column_count, column_origin, column_spacing),
        range(first_plane, first_plane + plane_count),
        points.reshape(row_count, column_count, map_plane_count),
    )


def _build_axis(
    start: int, stop: int, pitch: int, point_count: int, origin: float, spacing: float
) -> MapAxis:
    if point_count == 1:  # The spacing of a single point is undefined, and may be 0.
        origin = 0.0
        spacing = 1.0
    if not (pitch > 0 and spacing > 0 and np.isfinite([origin, spacing]).all()):
        raise DehazingError(
            f"damaged DNG gain map: pitch {pitch}, origin {origin}, spacing {spacing}"
        )
    return MapAxis(range(start, stop, pitch), origin, spacing)


def _parse_vignette(parameters: bytes) -> RadialVignette:
    *coefficients, centre_x, centre_y = _unpack_fields(VIGNETTE_PARAMETERS, parameters)
    if not (np.isfinite(coefficients).all() and 0 <= centre_x <= 1 and 0 <= centre_y <= 1):
        raise DehazingError(
            f"damaged DNG vignette correction: coefficients {coefficients}, "
            f"centre ({centre_x}, {centre_y})"
        )
    return RadialVignette(tuple(coefficients), centre_x, centre_y)


def _unpack_fields(layout: struct.Struct, content: bytes, offset: int = 0) -> tuple:
    if offset + layout.size > len(content):
        raise DehazingError("damaged DNG opcode list: it is truncated")
    return layout.unpack_from(content, offset)

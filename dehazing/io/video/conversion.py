"""Converts frames for a transform and back, preserving their matrix, range and orientation."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from dehazing.errors import DehazingError
from dehazing.imaging.colour import BT2020, HDR_TRANSFERS, SRGB, ColourSpace
from dehazing.imaging.geometry import Orientation, Size
from dehazing.imaging.yuv import LUMA_WEIGHTS, YuvImage

COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
# Codes from ITU-T H.273.
UNSPECIFIED = 2
RGB_MATRIX = 0
BT709_MATRIX = 1
FCC_MATRIX = 4
BT470_MATRIX = 5
BT601_MATRIX = 6
SMPTE240_MATRIX = 7
BT2020_MATRIX = 9
SUPPORTED_MATRICES = (
    UNSPECIFIED,
    BT709_MATRIX,
    FCC_MATRIX,
    BT470_MATRIX,
    BT601_MATRIX,
    SMPTE240_MATRIX,
    BT2020_MATRIX,
)
UNSUPPORTED_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp"}
CHROMA_SAMPLINGS = {(1, 1): 444, (1, 2): 444, (2, 1): 422}  # By horizontal and vertical factor.
# In pixels. Players treat larger untagged video as BT.709.
MAX_SD_WIDTH = 1024
MAX_SD_HEIGHT = 576
# The output's pixel format for each input format that a `YuvTransform` can take.
YUV_FORMATS = {"yuv420p": "yuv420p", "yuvj420p": "yuv420p", "yuv420p10le": "yuv420p10le"}
# FFmpeg's default conversion to 8-bit RGB darkens by a level, but these flags corrupt 16-bit RGB.
# Repeating chroma samples instead of interpolating them makes the 4:2:0 round trip lossless.
EXACT_8_BIT_FLAGS = Interpolation.POINT | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

# Maps an upright H×W×3 RGB or H×W×4 RGBA frame of uint8 or uint16 to an array like it.
type Transform = Callable[[np.ndarray], np.ndarray]


@runtime_checkable
class YuvTransform(Protocol):
    """A `Transform` that can also process some SDR 4:2:0 frames without converting them to RGB."""

    def supports_yuv(self, frame: YuvImage) -> bool:
        """Return True if `transform_yuv` may be called for `frame`."""

    def transform_yuv(self, frame: YuvImage, out: YuvImage) -> None:
        """Write the result for `frame` to the planes of `out`."""


class FrameConverter:
    """Converts the frames of one track. Only a decoded frame has reliable tags and rotation.

    Attributes:
        bits: The input's bit depth.
        has_alpha: Whether the input has an alpha channel.
        chroma_sampling: The input's subsampling: 444, 422 or 420.
        size: The "width" and "height" of the output: the first frame's, within `max_size`.
        tags: The output's values for COLOUR_TAGS.
        space: The colour space of the RGB frames.
        display_matrix: FFmpeg's nine integers for rotation and mirroring, or None.
    """

    def __init__(self, first_frame: av.VideoFrame, max_size: int | None = None) -> None:
        pixel_format = first_frame.format
        components = pixel_format.components
        self.bits = max(component.bits for component in components)
        has_alpha_component = any(component.is_alpha for component in components)
        self.has_alpha = has_alpha_component and not pixel_format.has_palette
        self.chroma_sampling = _get_chroma_sampling(pixel_format)
        self.size = _choose_output_size(first_frame, max_size)._asdict()
        self.tags = _choose_output_tags(first_frame)
        self.space = _get_colour_space(first_frame)
        self.display_matrix = _read_display_matrix(first_frame)
        self._matrix = _resolve_matrix(self.tags["colorspace"], first_frame, self.space)
        if self._is_resized(first_frame):  # Players infer a missing tag from the frame's size.
            self.tags["colorspace"] = self._matrix
        self._rgb_reformatter = VideoReformatter()
        self._yuv_reformatter = VideoReformatter()

    def transform_frame(
        self, frame: av.VideoFrame, transform: Transform, output_format: str
    ) -> av.VideoFrame:
        """Return `frame` after `transform`, in `output_format` and at the output's size."""
        if (
            isinstance(transform, YuvTransform)
            and self._can_skip_rgb(frame, output_format)
            and transform.supports_yuv(self._view_as_yuv(frame))
        ):
            result = av.VideoFrame(frame.width, frame.height, output_format)
            transform.transform_yuv(self._view_as_yuv(frame), self._view_as_yuv(result))
        else:
            result = self._transform_as_rgb(frame, transform, output_format)
        result.colorspace = self.tags["colorspace"]
        result.color_range = self.tags["color_range"]
        return result

    def _is_resized(self, frame: av.VideoFrame) -> bool:
        return self.size != {"width": frame.width, "height": frame.height}

    def _can_skip_rgb(self, frame: av.VideoFrame, output_format: str) -> bool:
        """Return True if `frame` is SDR 4:2:0 with the output's format, size, matrix and range."""
        return (
            YUV_FORMATS.get(frame.format.name) == output_format
            and self.space is SRGB
            and self._matrix in LUMA_WEIGHTS
            and frame.colorspace in (self._matrix, UNSPECIFIED)
            and frame.color_range == self.tags["color_range"]
            and not self._is_resized(frame)
        )

    def _view_as_yuv(self, frame: av.VideoFrame) -> YuvImage:
        luma, chroma_u, chroma_v = get_planes(frame)
        return YuvImage(
            luma,
            chroma_u,
            chroma_v,
            bit_depth=frame.format.components[0].bits,
            matrix=self._matrix,
            is_full_range=self.tags["color_range"] == ColorRange.JPEG,
            orientation=_get_orientation(self.display_matrix),
        )

    def _transform_as_rgb(
        self, frame: av.VideoFrame, transform: Transform, output_format: str
    ) -> av.VideoFrame:
        keeps_alpha = av.VideoFormat(output_format).components[-1].is_alpha
        if self.bits > 8:
            rgb_format = "rgba64le" if keeps_alpha else "rgb48le"
            flags = Interpolation.POINT
        else:
            rgb_format = "rgba" if keeps_alpha else "rgb24"
            flags = EXACT_8_BIT_FLAGS
        if frame.colorspace == UNSPECIFIED and not frame.format.is_rgb:
            frame.colorspace = self._matrix
        input_flags = flags
        if self._is_resized(frame):
            input_flags = (flags & ~Interpolation.POINT) | Interpolation.BICUBIC
        rgb_frame = self._rgb_reformatter.reformat(
            frame, **self.size, format=rgb_format, interpolation=input_flags
        )
        orientation = _get_orientation(self.display_matrix)
        pixels = orientation.to_stored(transform(orientation.to_upright(rgb_frame.to_ndarray())))
        result = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), rgb_format)
        result.colorspace = self._matrix
        colour_range = self.tags["color_range"]
        return self._yuv_reformatter.reformat(
            result, format=output_format, dst_color_range=colour_range, interpolation=flags
        )


def get_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Return an h×w view of each plane of a planar frame: uint8 at 8 bits, and otherwise uint16."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]


def _choose_output_size(frame: av.VideoFrame, max_size: int | None) -> Size:
    """Return the frame's size or, over `max_size`, a smaller one with even sides for 4:2:0."""
    size = Size(frame.width, frame.height)
    if max_size is None or max(size) <= max_size:
        return size
    if max_size < 2:
        raise DehazingError(f"max_size must be at least 2 for video, not {max_size}")
    chroma_scale = (max_size // 2) / max(size)
    return Size(*(2 * max(1, round(length * chroma_scale)) for length in size))


def _choose_output_tags(frame: av.VideoFrame) -> dict[str, int]:
    tags = {name: getattr(frame, name) for name in COLOUR_TAGS}
    if frame.format.is_rgb or frame.format.has_palette or frame.colorspace == RGB_MATRIX:
        tags |= {"colorspace": BT709_MATRIX, "color_range": ColorRange.MPEG}
    return tags


def _get_colour_space(frame: av.VideoFrame) -> ColourSpace:
    """Return the colour space of an HDR frame. All SDR video is treated as sRGB."""
    if frame.color_trc not in HDR_TRANSFERS:
        return SRGB
    primaries = BT2020 if frame.color_primaries == UNSPECIFIED else frame.color_primaries
    return ColourSpace.from_cicp(primaries, frame.color_trc)


def _resolve_matrix(matrix: int, frame: av.VideoFrame, space: ColourSpace) -> int:
    """Return `matrix` or, if that is unspecified, the one that players assume for `frame`."""
    if matrix not in SUPPORTED_MATRICES:
        name = UNSUPPORTED_MATRIX_NAMES.get(matrix, f"H.273 code {matrix}")
        raise DehazingError(f"its colour matrix, {name}, is not supported")
    if matrix != UNSPECIFIED:
        return matrix
    if space.hdr:
        return BT2020_MATRIX
    is_jpeg = frame.format.name.startswith("yuvj")
    is_standard_definition = frame.width <= MAX_SD_WIDTH and frame.height <= MAX_SD_HEIGHT
    return BT601_MATRIX if is_jpeg or is_standard_definition else BT709_MATRIX


def _read_display_matrix(frame: av.VideoFrame) -> list[int] | None:
    side_data = frame.side_data.get(SideData.DISPLAYMATRIX)
    return np.frombuffer(bytes(side_data), np.int32).tolist() if side_data else None


def _get_orientation(display_matrix: list[int] | None) -> Orientation:
    """Return the nearest orientation to the linear part of FFmpeg's row-major 3×3 matrix."""
    if display_matrix is None:
        return Orientation()
    x_to_x, x_to_y, _, y_to_x, y_to_y = display_matrix[:5]
    if abs(x_to_y) > abs(x_to_x):
        return Orientation(is_transposed=True, flips_rows=x_to_y < 0, flips_columns=y_to_x < 0)
    return Orientation(flips_rows=y_to_y < 0, flips_columns=x_to_x < 0)


def _get_chroma_sampling(pixel_format: av.VideoFormat) -> int:
    """Return 444, 422 or 420. RGB, grey and 4:1:1 count as 420, which every player supports."""
    if pixel_format.is_rgb or pixel_format.has_palette or len(pixel_format.components) < 3:
        return 420
    factors = (4 // pixel_format.chroma_width(4), 4 // pixel_format.chroma_height(4))
    return CHROMA_SAMPLINGS.get(factors, 420)

"""The first stage: finds an image's content, and converts it to what estimators read."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.colour import NAMED_SPACES, SRGB, ColourSpace
from dehazing.imaging.field import make_thumbnail
from dehazing.imaging.geometry import Rect, Size, get_bounds, get_size
from dehazing.imaging.pixels import lerp
from dehazing.imaging.srgb_conversion import measure_white_light
from dehazing.pipeline import monochrome, panorama
from dehazing.pipeline.borders import NO_BORDERS, Borders, find_borders
from dehazing.pipeline.encoding import PixelEncoding, is_near_srgb
from dehazing.pipeline.transparency import extract_visible_region
from dehazing.pipeline.windows import ImageWindow

SUPPORTED_DTYPES = (np.uint8, np.uint16, np.float16, np.float32, np.float64)
# On the 0-1 scale. It accepts the overshoot of resampling, and rejects a 0-255 scale.
FLOAT_RANGE_TOLERANCE = 0.25
NEW_WHITE_WEIGHT = 0.1  # Per frame, in the moving average of an HDR video's white light.
MAX_WHITE_LAG = 1.1  # A ratio of light. With more, the estimator's input clips in an HDR fade-in.


class FrameState(NamedTuple):
    """What the preparation of a video frame reuses from the previous frame."""

    borders: Borders = NO_BORDERS
    white_light: float | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class PreparedImage:
    """An image, and everything that the later stages derive from its pixels alone.

    Attributes:
        pixels: The H×W×3 source. It is not copied.
        content: The h×w×3 pixels of `content_rect` in the working encoding, with the transparent
            ones filled in. It is a view of `pixels` if neither step changes them.
        content_rect: The part of `pixels` inside the transparent margins and the borders.
        encoding: The conversion between `pixels` and `content`.
        visible_mask: An H×W×1 bool mask, or None if there is no transparency within the margins.
        borders: The borders, measured from the transparent margins.
        is_grey: Whether the result must have three exactly equal channels, as the source has.
    """

    pixels: np.ndarray
    content: np.ndarray
    content_rect: Rect
    encoding: PixelEncoding
    visible_mask: np.ndarray | None = None
    borders: Borders = NO_BORDERS
    is_grey: bool = False
    _thumbnails: dict[Size, np.ndarray] = dataclasses.field(default_factory=dict, init=False)
    _srgb_thumbnails: dict[int, np.ndarray] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def from_srgb(cls, image: np.ndarray) -> PreparedImage:
        """Wrap valid H×W×3 sRGB pixels, all of which are content."""
        return cls(image, image, get_bounds(image), PixelEncoding())

    @property
    def is_transparent(self) -> bool:
        """Whether no pixel is visible."""
        return self.visible_mask is not None and not self.visible_mask.any()

    @property
    def frame_state(self) -> FrameState:
        """The `previous_frame` with which to prepare the next frame."""
        return FrameState(self.borders, self.encoding.white_light)

    @functools.cached_property
    def colour_weight(self) -> float:
        """0 if the content is monochrome, rising continuously to 1 if it is in colour."""
        return monochrome.compute_colour_weight(self.content, self.encoding.working_space)

    @functools.cached_property
    def is_periodic(self) -> bool:
        """Whether the content is a 360° panorama."""
        return panorama.is_periodic(self.content)

    def get_cell_colours(self, size: Size) -> np.ndarray:
        """Return `content` on a grid of `size`, as cached h×w×3 float32 values in [0, 1]."""
        if size not in self._thumbnails:
            self._thumbnails[size] = make_thumbnail(self.content, size)
        return self._thumbnails[size]

    def make_srgb_thumbnail(self, side: int) -> np.ndarray:
        """Return `content` as cached `side`×`side`×3 float32 sRGB in [0, 1]."""
        if side not in self._srgb_thumbnails:
            cell_colours = self.get_cell_colours(Size(side, side))
            self._srgb_thumbnails[side] = self.encoding.convert_cells_to_srgb(cell_colours)
        return self._srgb_thumbnails[side]

    def crop_window(self, rect: Rect) -> ImageWindow:
        """Return a full-size view of `rect` of the source."""
        mask = None if self.visible_mask is None else rect.crop(self.visible_mask)
        return ImageWindow(rect, rect.crop(self.pixels), mask)


def prepare_image(
    pixels: np.ndarray,
    alpha: np.ndarray | None = None,
    colour_space: ColourSpace = SRGB,
    *,
    unused_bits: int = 0,
    allow_near_srgb: bool = False,
    previous_frame: FrameState | None = None,
) -> PreparedImage:
    """Validate an image, and extract the content from which its haze is estimated.

    Args:
        pixels: H×W×3 RGB of uint8, uint16, or floats in [0, 1]. HDR floats may exceed 1.
        alpha: H×W×1 straight alpha of any dtype. Pixels at 0 affect nothing, and stay unchanged.
        colour_space: The colour space of `pixels`.
        unused_bits: The number of high bits of uint16 sRGB `pixels` that lie above white.
        allow_near_srgb: The estimator's `accepts_near_srgb`.
        previous_frame: For a video frame, the state that keeps its preparation stable over time.

    Raises:
        DehazingError: If the dtype is unsupported, or visible floats are out of range.
    """
    if pixels.dtype not in SUPPORTED_DTYPES:
        raise DehazingError(f"expected uint8, uint16 or float pixels, not {pixels.dtype}")
    region = extract_visible_region(pixels, alpha)
    if pixels.dtype.kind == "f":
        _validate_float_range(region.pixels, colour_space.hdr)
    previous = previous_frame or FrameState()

    if colour_space.is_srgb():
        encoding = PixelEncoding(unused_bits=unused_bits)
    elif allow_near_srgb and is_near_srgb(colour_space, pixels.dtype):
        encoding = PixelEncoding(working_space=colour_space)
    else:
        white_light = measure_white_light(region.pixels, colour_space)
        white_light = _smooth_white_light(previous.white_light, white_light)
        encoding = PixelEncoding(source_space=colour_space, white_light=white_light)
    working_pixels = encoding.to_working(region.pixels)

    borders = find_borders(working_pixels, previous.borders)
    content = borders.crop(working_pixels)
    content_rect = Rect(
        region.rect.left + borders.left, region.rect.top + borders.top, *get_size(content)
    )
    # Video skips this full-size comparison. Without denoising, its channels stay within a level.
    is_grey = previous_frame is None and monochrome.has_equal_channels(borders.crop(region.pixels))
    return PreparedImage(pixels, content, content_rect, encoding, region.mask, borders, is_grey)


def resolve_colour_space(transfer: str | ColourSpace) -> ColourSpace:
    """Return the colour space for the public `transfer` argument, or raise DehazingError."""
    if not isinstance(transfer, str):
        return transfer
    if transfer not in NAMED_SPACES:
        raise DehazingError(f"transfer must be {', '.join(NAMED_SPACES)}, not {transfer}")
    return NAMED_SPACES[transfer]


def _validate_float_range(pixels: np.ndarray, is_hdr: bool) -> None:
    minimum, maximum = pixels.min(), pixels.max()
    if not np.isfinite([minimum, maximum]).all():
        raise DehazingError(f"float pixels must be finite, not [{minimum}, {maximum}]")
    if not is_hdr and (minimum < -FLOAT_RANGE_TOLERANCE or maximum > 1 + FLOAT_RANGE_TOLERANCE):
        raise DehazingError(
            f"float pixels must lie in [0, 1], not [{minimum}, {maximum}]; for HDR, pass transfer="
        )


def _smooth_white_light(previous: float | None, measured: float) -> float:
    if previous is None:
        return measured
    smoothed = lerp(previous, measured, NEW_WHITE_WEIGHT)
    return min(max(smoothed, measured / MAX_WHITE_LAG), measured * MAX_WHITE_LAG)

"""Converts source pixels to the working encoding, in which haze is removed, and back."""

from typing import NamedTuple

import numpy as np

from dehazing.imaging.colour import SRGB, ColourSpace
from dehazing.imaging.srgb_conversion import SrgbConverter
from dehazing.io.photos.bit_depth import expand_range, restore_range

MAX_CURVE_DIFFERENCE = 10 / 255  # On the 0-1 scale. It includes Adobe RGB's gamma of 2.2.


class PixelEncoding(NamedTuple):
    """How source pixels relate to working pixels, which span their dtype's range.

    By default both are the same sRGB values. There are three mutually exclusive exceptions.

    Attributes:
        unused_bits: If not 0, uint16 sRGB is scaled up so that it uses these high bits.
        working_space: If not SRGB, the pixels stay in this space, which `is_near_srgb`, and the
            field is converted instead.
        source_space: If not None, the pixels are converted from this space to uint16 sRGB.
        white_light: With `source_space`, the linear light that becomes sRGB's white.
    """

    unused_bits: int = 0
    working_space: ColourSpace = SRGB
    source_space: ColourSpace | None = None
    white_light: float | None = None

    @property
    def is_identity(self) -> bool:
        """Whether the working pixels are the source pixels."""
        return not self.unused_bits and self.source_space is None

    def to_working(self, source: np.ndarray) -> np.ndarray:
        """Return the H×W×3 working pixels: `source` itself if `is_identity`, or a new array."""
        if self.source_space is not None:
            return SrgbConverter(source, self.source_space, self.white_light).to_srgb()
        if not self.unused_bits:
            return source
        expanded = source.copy()
        expand_range(expanded, self.unused_bits)
        return expanded

    def from_working(self, changed: np.ndarray, source: np.ndarray, out: np.ndarray) -> None:
        """Convert changed working pixels back. Unchanged ones regain their exact source values.

        Args:
            changed: The H×W×3 result of `to_working(source)`, after a change.
            source: The H×W×3 source pixels.
            out: An array like `source`, for the result. It may be `source` or `changed`.
        """
        if self.source_space is not None:
            converter = SrgbConverter(source, self.source_space, self.white_light)
            converter.apply_srgb_delta(changed, out)
            return
        if out is not changed:
            out[:] = changed
        restore_range(out, self.unused_bits)

    def convert_cells_to_srgb(self, cell_colours: np.ndarray) -> np.ndarray:
        """Return h×w×3 float32 working values in [0, 1] as sRGB, in the same dtype and range."""
        if self.working_space is SRGB:
            return cell_colours
        return np.clip(self.working_space.to_display(cell_colours), 0, 1, dtype=np.float32)


def is_near_srgb(space: ColourSpace, dtype: np.dtype) -> bool:
    """Return True if a converted field is accurate enough for pixels of `dtype` in `space`.

    That holds for the JPEGs of phones and cameras, for which converting the pixels would double
    the time.
    """
    return dtype == np.uint8 and space.compute_curve_difference() < MAX_CURVE_DIFFERENCE

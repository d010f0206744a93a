"""A haze field: coarse gains and offsets, and the thumbnail from which they are estimated."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.geometry import Size, get_size
from dehazing.imaging.guided_filter import fit_local_linear_model
from dehazing.imaging.pixels import resize_image, to_float, to_luma
from dehazing.imaging.scattering import compute_linearization_slope, delinearize, linearize

TAPS = 4  # The maximum number of samples per thumbnail pixel, along each axis.
TOE_SLOPE = 0.2  # The slope of the output below the knee of the shadow roll-off.
TOE_MARGIN = 0.02  # The toe that each unit of strength above 1 adds, beyond TOE_SLOPE.
DEFAULT_TOE = 0.02  # The fraction of the hazy light that remains where a field gives black.
FIT_WINDOW = 5  # Pixels.
FIT_EPSILON = 1e-5  # A variance, on the 0-1 scale.
OPENCV_DEPTHS = {np.dtype(np.uint8): cv2.CV_8U, np.dtype(np.uint16): cv2.CV_16U}

type GridFunction = Callable[[np.ndarray], np.ndarray]


class Field(NamedTuple):
    """The map `linearize(clear) = linearize(hazy) × gain + offset`, on values in [0, 1].

    Attributes:
        gain: An h×w×3 float32 grid of cells that spans the image.
        offset: A grid like `gain`.
        curvature: The parameter of `linearize`.
        toe: The parameter of `roll_off_shadows`. At 0, shadows clip.
    """

    gain: np.ndarray
    offset: np.ndarray
    curvature: float = 0.0
    toe: float = 0.0

    @property
    def size(self) -> Size:
        """The size of the grids, in cells."""
        return get_size(self.gain)

    def scale_strength(self, strength: float) -> Field:
        """Return the field that interpolates from the hazy light, at 0, to the clear, at 1."""
        if strength == 1:
            return self
        return Field(
            gain=1 + (self.gain - 1) * strength,
            offset=self.offset * strength,
            # Without a curve, the identity has no rounding error.
            curvature=self.curvature if strength else 0.0,
            toe=compute_toe(strength, self.toe),
        )

    def convert_curvature(self, curvature: float, cell_colours: np.ndarray) -> Field:
        """Return the field with `curvature` that has the same result and slope at `cell_colours`.

        `cell_colours` is the hazy image on this field's grid: h×w×3 float32 in [0, 1].
        """
        clear_light = self.compute_clear_light(cell_colours)
        clear = delinearize(np.maximum(clear_light, 0), self.curvature)
        gain = self.gain * compute_linearization_slope(cell_colours, self.curvature)
        gain /= compute_linearization_slope(clear, self.curvature)
        new_hazy_slope = compute_linearization_slope(cell_colours, curvature)
        gain *= compute_linearization_slope(clear, curvature) / new_hazy_slope
        offset = linearize(clear, curvature) - gain * linearize(cell_colours, curvature)
        # A cell below black stays as far below it, or else its brighter pixels would be lifted.
        return Field(gain, offset + np.minimum(clear_light, 0), curvature, self.toe)

    def compose(self, other: Field) -> Field:
        """Return this field followed by `other`, which has the same grid and curvature."""
        gain = self.gain * other.gain
        offset = self.offset * other.gain + other.offset
        return Field(gain, offset, self.curvature, self.toe + other.toe)

    def map_grids(self, function: GridFunction) -> Field:
        """Return the field with `function` applied to `gain` and to `offset`."""
        return self._replace(gain=function(self.gain), offset=function(self.offset))

    def resize(self, size: Size) -> Field:
        """Return the field on a grid of `size`."""
        return self.map_grids(lambda grid: resize_image(grid, *size))

    def compute_clear_light(self, cell_colours: np.ndarray) -> np.ndarray:
        """Return the unclipped, linearized result for h×w×3 float32 `cell_colours` in [0, 1]."""
        return linearize(cell_colours, self.curvature) * self.gain + self.offset

    def compute_noise_gain(self, cell_colours: np.ndarray) -> np.ndarray:
        """Return the h×w factor on fine detail, for h×w×3 float32 `cell_colours` in [0, 1]."""
        clear_light = np.maximum(to_luma(self.compute_clear_light(cell_colours)), 0)
        clear_luma = delinearize(clear_light, self.curvature)
        hazy_slope = compute_linearization_slope(to_luma(cell_colours), self.curvature)
        clear_slope = compute_linearization_slope(clear_luma, self.curvature)
        return to_luma(self.gain) * hazy_slope / clear_slope


IDENTITY = Field(np.ones((1, 1, 3), np.float32), np.zeros((1, 1, 3), np.float32))


def compute_toe(strength: float, toe: float = 0.0) -> float:
    """Return `toe` at `strength`. Above 1 it grows, so that what was black at 1 gets no darker."""
    return toe * min(strength, 1) + (TOE_SLOPE + TOE_MARGIN) * max(strength - 1, 0)


def roll_off_shadows(
    clear: np.ndarray, hazy: np.ndarray, toe: float, black_level: float = 0.0
) -> np.ndarray:
    """Return `max(clear, TOE_SLOPE × clear + toe × hazy)`, measured from `black_level`.

    `clear` and `hazy` are float32 arrays of one shape. The result overwrites `hazy`, so that
    fewer arrays occupy the CPU cache.
    """
    bias = (1 - TOE_SLOPE - toe) * black_level
    floor = cv2.addWeighted(clear, TOE_SLOPE, hazy, toe, bias, hazy)
    return cv2.max(clear, floor, floor)


def make_thumbnail(image: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Resize an H×W×3 `image` to float32 in [0, 1], at a cost that is independent of H and W.

    `size` is the side of a square, or a width and a height.
    """
    width, height = (size, size) if isinstance(size, int) else size
    # Area averaging is fast only by an integer factor, so first sample at a multiple of `size`.
    sampled_width = width * min(TAPS, math.ceil(image.shape[1] / width))
    sampled_height = height * min(TAPS, math.ceil(image.shape[0] / height))
    if image.dtype not in OPENCV_DEPTHS:
        image = image.astype(np.float32, copy=False)
    samples = cv2.resize(image, (sampled_width, sampled_height))
    return to_float(resize_image(samples, width, height))


def compute_interpolation_weights(coarse: int, fine: int, rows: slice = slice(None)) -> np.ndarray:
    """Return `rows` of the `fine`×`coarse` float32 matrix of linear interpolation.

    It interpolates between pixel centres, from a length of `coarse` to one of `fine`.
    """
    positions = np.clip((np.arange(fine)[rows] + 0.5) * coarse / fine - 0.5, 0, coarse - 1)
    return np.maximum(0, 1 - np.abs(positions[:, None] - np.arange(coarse))).astype(np.float32)


def fit_field(hazy: np.ndarray, clear: np.ndarray) -> Field:
    """Fit the local linear map from `hazy` to `clear`, both h×w×3 float32 in [0, 1]."""
    # Flat windows default to a gain of 1, not 0, which preserves detail finer than the fit.
    return Field(*fit_local_linear_model(hazy, clear, FIT_WINDOW, FIT_EPSILON, flat_slope=1))

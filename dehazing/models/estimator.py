"""What an estimator reads and what it returns. Estimators predict; they never render."""

import abc
import math
from typing import NamedTuple, Protocol

import numpy as np

from dehazing.imaging.field import IDENTITY, Field, GridFunction
from dehazing.imaging.geometry import Size
from dehazing.imaging.pixels import resize_image
from dehazing.models.tiles import TileFunction, Tiling


class EstimatorInput(Protocol):
    """The part of `PreparedImage` that estimators read."""

    @property
    def content(self) -> np.ndarray:
        """H×W×3 uint8, uint16 or float pixels; sRGB unless the estimator `accepts_near_srgb`."""

    def make_srgb_thumbnail(self, side: int) -> np.ndarray:
        """Return `content` as `side`×`side`×3 float32 sRGB in [0, 1]."""


class Restorer(NamedTuple):
    """An image-to-image prediction. It is evaluated by tiles, so that memory stays bounded.

    Attributes:
        restore_tile: Maps any h×w×3 float32 part of the image to its unclipped result.
        tiling: The tiles on which to call `restore_tile`.
    """

    restore_tile: TileFunction
    tiling: Tiling


class HazeEstimate(NamedTuple):
    """The haze of one image, as an immutable value that can be cached, filtered and pickled.

    Attributes:
        field: The gains and offsets that remove the haze. It is the identity with a `restorer`.
        transmission: An h×w float32 map in [0, 1] on the field's grid, if one was predicted.
        noise: The standard deviation of the image's noise in 8-bit levels, or 0 if not measured.
        haze_score: The probability that the image is hazy, if the model predicts it.
        restorer: The prediction of an `ImageEstimator`.
        is_periodic: Whether the image is a 360° panorama, whose result must have no seam.
        haze_colour: The three float32 sRGB values in [0, 1] that `neutral` removes, if they were
            detected from several images. Otherwise rendering detects them.
        blotch_step: The step of chroma between JPEG's blocks in 8-bit levels, or 0 if not measured.
        cast: The h×w×2 float32 grid that `neutral` subtracts, if `resolve_controls` found one.
        is_resolved: Whether it is a result of `resolve_controls`.
    """

    field: Field = IDENTITY
    transmission: np.ndarray | None = None
    noise: float = 0.0
    haze_score: float | None = None
    restorer: Restorer | None = None
    is_periodic: bool = False
    haze_colour: np.ndarray | None = None
    blotch_step: float = 0.0
    cast: np.ndarray | None = None
    is_resolved: bool = False

    def map_grids(self, function: GridFunction) -> HazeEstimate:
        """Return the estimate with `function` applied to each of its grids."""
        transmission = None if self.transmission is None else function(self.transmission)
        cast = None if self.cast is None else function(self.cast)
        field = self.field.map_grids(function)
        return self._replace(field=field, transmission=transmission, cast=cast)

    def resize(self, size: Size) -> HazeEstimate:
        """Return the estimate on a grid of `size`."""
        return self.map_grids(lambda grid: resize_image(grid, *size))


class Estimator(abc.ABC):
    """Predicts the haze of an image. Implementations are picklable and thread-safe.

    Attributes:
        working_pixels: The pixel count of the input at which it predicts.
        max_frame_pixels: A further limit on that count, for video frames.
        has_transmission: Whether `estimate_transmission` may be called.
        accepts_near_srgb: Whether it reads only `make_srgb_thumbnail`, and never `content`.
    """

    working_pixels: int
    max_frame_pixels: float = math.inf
    has_transmission = True
    accepts_near_srgb = False

    @abc.abstractmethod
    def estimate(self, image: EstimatorInput) -> HazeEstimate:
        """Return the unconstrained prediction for `image`."""

    @abc.abstractmethod
    def estimate_transmission(self, image: EstimatorInput) -> np.ndarray:
        """Return an unclipped h×w float32 transmission map that spans `image`."""


class ImageEstimator(Estimator):
    """An estimator that predicts every output pixel, and so returns a `Restorer`.

    Attributes:
        native: Whether images above `working_pixels` are restored at full size, not downscaled.
        tiling: The tiles of its restorers.
    """

    native: bool
    tiling: Tiling

"""Measures a global change of brightness between frames, and applies it to scenes and fields."""

from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.field import Field
from dehazing.imaging.pixels import resize_image
from dehazing.imaging.scattering import compute_linearization_slope, linearize

FIT_GRID_SIDE = 20  # Cells. At this size the blur of a warp no longer changes the contrast.
EPSILON = 1 / 255  # One 8-bit level. It keeps ratios finite in black and white frames.
LOGIT_MARGIN = 0.04  # On the 0-1 scale. Noise near black or white is not a large change.
BIAS_DRIFT = 10  # Logits per unit of black level. To a model, a fade to white is a change of haze.


class ExposureChange(NamedTuple):
    """The map `(colour - pivot) × contrast + pivot + shift`, on pixel values in [0, 1].

    It covers automatic exposure and white balance, and fades to black or white.
    Each member is a float32 array with one value for each RGB channel.
    """

    pivot: np.ndarray
    shift: np.ndarray
    contrast: np.ndarray

    @property
    def bias(self) -> np.ndarray:
        """The value to which black is mapped, of shape (3,)."""
        return self.pivot + self.shift - self.contrast * self.pivot

    def compute_drift(self) -> float:
        """Return the signed size of the change as it affects a model, in logits of brightness."""
        levels = np.clip([self.pivot.mean(), (self.pivot + self.shift).mean()], 0, 1)
        before, after = np.log((levels + LOGIT_MARGIN) / (1 - levels + LOGIT_MARGIN))
        return float(after - before + BIAS_DRIFT * self.bias.mean())

    def apply_to_scene(self, scene: np.ndarray) -> np.ndarray:
        """Return the h×w×3 float32 `scene` at the new exposure."""
        return _map_channels(scene, self.contrast, self.bias)

    def apply_to_field(self, field: Field) -> Field:
        """Return the field that removes the same haze at the new exposure.

        If hazy and clear light both become `scale × light + bias`, the gain stays and the offset
        becomes `scale × offset + bias × (1 - gain)`. The tone curve is linearized at `pivot`.
        """
        curvature = field.curvature
        before = self.pivot
        after = self.pivot + self.shift
        scale = (
            self.contrast
            * compute_linearization_slope(after, curvature)
            / compute_linearization_slope(before, curvature)
        )
        bias = linearize(after, curvature) - scale * linearize(before, curvature)
        offset = _map_channels(field.offset, scale, np.zeros_like(bias))
        offset += _map_channels(field.gain, -bias, bias)
        return field._replace(offset=offset)


def estimate_exposure_change(before: np.ndarray, after: np.ndarray) -> ExposureChange:
    """Fit the change between two aligned h×w×3 float32 scenes, ignoring moving objects."""
    grids = [resize_image(scene, FIT_GRID_SIDE, FIT_GRID_SIDE) for scene in (before, after)]
    old, new = np.clip(grids, 0, 1)
    pivot = compute_channel_medians(old)
    shift = compute_channel_medians(new - old)
    old_spread = compute_channel_medians(np.abs(old - pivot))
    new_spread = compute_channel_medians(np.abs(new - pivot - shift))
    # The contrast lies between those of a fade to black and of a fade to white with this shift.
    # Without a shift it is therefore 1, and misalignment cannot make the result flicker.
    black_fade = 1 + shift / (pivot + EPSILON)
    white_fade = 1 - shift / (1 - pivot + EPSILON)
    contrast = np.clip(
        (new_spread + EPSILON) / (old_spread + EPSILON),
        np.minimum(black_fade, white_fade),
        np.maximum(black_fade, white_fade),
    )
    return ExposureChange(pivot, shift, contrast)


def compute_channel_medians(grid: np.ndarray) -> np.ndarray:
    """Return the three medians of an h×w×3 grid. On small grids `np.median` is much slower."""
    values = np.sort(grid.reshape(-1, 3).T)
    return values[:, values.shape[1] // 2]


def _map_channels(grid: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Return `grid × scale + bias`, several times as fast as NumPy broadcasts three channels."""
    return cv2.transform(grid, np.column_stack([np.diag(scale), bias]))

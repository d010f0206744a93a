"""Aligns an earlier scene with the current one, in position and in exposure."""

from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.field import Field
from dehazing.imaging.pixels import resize_image, to_luma
from dehazing.pipeline.exposure import ExposureChange, estimate_exposure_change

MAX_NOISE = 0.04  # In a cell's colour, on the 0-1 scale.
FLOW_CONTRAST = 4  # Optical flow works at 8 bits, and a hazy scene spans few levels.
MIN_COVERAGE = 0.9  # Of a cell, that must have been inside the earlier frame.
TEXTURE_WINDOW = (9, 9)  # Cells, of the local mean that is subtracted before optical flow.
MID_GREY = 128  # In 8-bit levels.


class Alignment(NamedTuple):
    """How an earlier scene became the current one.

    Attributes:
        flow: h×w×2 displacements to each cell's earlier position, as fractions of a side, or None
            if nothing moved.
        exposure: The global change of brightness.
        residual: The h×w change of colour that neither explains, on the 0-1 scale.
        is_new: The h×w mask of cells that have come into view. Their residual is 0.
    """

    flow: np.ndarray | None
    exposure: ExposureChange
    residual: np.ndarray
    is_new: np.ndarray

    @property
    def is_matched(self) -> np.ndarray:
        """The h×w mask of cells whose content is in the earlier scene."""
        return ~self.is_new & (self.residual <= MAX_NOISE)

    def warp_field(self, field: Field) -> Field:
        """Move a field of the earlier scene to the current positions."""
        flow = self.flow
        return field if flow is None else field.map_grids(lambda grid: _warp_grid(grid, flow))


def align_scenes(before: np.ndarray, after: np.ndarray) -> Alignment:
    """Align two h×h×3 float32 thumbnails in [0, 1]."""
    flow = None
    is_new = np.zeros(after.shape[:2], bool)
    if cv2.norm(after, before, cv2.NORM_INF) >= MAX_NOISE:
        flow = _compute_flow(before, after)
        coverage = _warp_grid(np.ones(is_new.shape, np.float32), flow, cv2.BORDER_CONSTANT)
        is_new = coverage <= MIN_COVERAGE
        before = _warp_grid(before, flow)
    exposure = estimate_exposure_change(before, after)
    difference = cv2.blur(exposure.apply_to_scene(before) - after, (3, 3))  # Warping blurs edges.
    residual = compute_channel_max(np.abs(difference))
    residual[is_new] = 0
    return Alignment(flow, exposure, residual, is_new)


def compute_channel_max(grid: np.ndarray) -> np.ndarray:
    """Return the h×w maximum over the channels of an h×w×3 grid."""
    return np.maximum.reduce(cv2.split(grid))


def _compute_flow(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(0)
    flow = estimator.calc(_extract_texture(after), _extract_texture(before), None)  # type: ignore[call-overload]
    return flow / len(after)


def _extract_texture(scene: np.ndarray) -> np.ndarray:
    """Return the high-pass luma as uint8, which is independent of the exposure's level."""
    luma = to_luma(scene)
    local_mean = cv2.blur(luma, TEXTURE_WINDOW)
    scale = 255 * FLOW_CONTRAST
    return cv2.addWeighted(luma, scale, local_mean, -scale, MID_GREY, dtype=cv2.CV_8U)


def _warp_grid(
    grid: np.ndarray, flow: np.ndarray, border_mode: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    height, width = grid.shape[:2]
    shifts = cv2.multiply(resize_image(flow, width, height), (width, height, 0, 0))
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(grid, shifts, None, flags, borderMode=border_mode)

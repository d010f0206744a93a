"""Reuses one estimate for several frames, and limits how fast its strength changes."""

from collections.abc import Callable

import cv2
import numpy as np

from dehazing.imaging.field import Field
from dehazing.imaging.pixels import lerp
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.motion import Alignment, align_scenes

KEYFRAME_INTERVAL = 6  # Frames.
STALE_AGE = 10  # Frames that a staleness of 1 adds to a keyframe's age.
MAX_RESIDUAL = 0.08  # In a cell's colour, on the 0-1 scale. More means that the flow has failed.
MAX_NEW_FRACTION = 0.05  # Of the frame, that has come into view.
MAX_STRENGTH_STEP = 0.025  # Per frame, as a fraction of the peak strength.
MAX_STRENGTH_PER_LEVEL = 2  # The change of strength that a change of exposure can explain.
STRENGTH_STRIDE = 2  # Scene cells between the samples of the strength.

type KeyframeEstimator = Callable[[], HazeEstimate]  # Estimates the current frame.


class KeyframeTracker:
    """Gives each frame a field: the last keyframe's while that is valid, and then a new one.

    A `scene` is a frame's square float32 RGB thumbnail, in [0, 1].

    Attributes:
        field: The latest field, at the keyframe's positions and the latest frame's exposure.
        haze_score: The keyframe's haze score.
    """

    _keyframe_scene: np.ndarray
    _keyframe_field: Field
    _age: float  # Frames.

    def __init__(self, scene: np.ndarray, estimate: HazeEstimate) -> None:
        self._set_keyframe(scene, estimate)
        self.field = estimate.field
        self._peak_strength = 0.0  # Since `field` last equalled the keyframe's field.

    def align_scene(self, scene: np.ndarray) -> Alignment:
        """Align the keyframe, at the previous frame's exposure, with the h×h×3 `scene`."""
        return align_scenes(self._keyframe_scene, scene)

    def advance_frame(
        self,
        scene: np.ndarray,
        alignment: Alignment,
        staleness: float,
        estimate_keyframe: KeyframeEstimator,
    ) -> Field:
        """Return the next frame's field.

        Args:
            scene: The frame's h×h×3 thumbnail.
            alignment: The result of `align_scene(scene)`.
            staleness: The fraction of earlier estimates, in [0, 1], to discard because they were
                made at another exposure. It also advances the next keyframe.
            estimate_keyframe: Called only if the frame becomes a keyframe.
        """
        exposure = alignment.exposure
        previous_field = exposure.apply_to_field(self.field)
        self._age += 1 + staleness * STALE_AGE
        if self._age < KEYFRAME_INTERVAL and _is_reliable(alignment):
            self._keyframe_scene = exposure.apply_to_scene(self._keyframe_scene)
            self._keyframe_field = exposure.apply_to_field(self._keyframe_field)
            self.field = self._smooth_strength(previous_field, alignment, staleness)
            return alignment.warp_field(self.field)
        self._set_keyframe(scene, estimate_keyframe())
        previous_field = alignment.warp_field(previous_field)
        self.field = self._smooth_strength(previous_field, alignment, staleness)
        return self.field

    def _set_keyframe(self, scene: np.ndarray, estimate: HazeEstimate) -> None:
        self._keyframe_scene = scene
        self._keyframe_field = estimate.field
        self._age = 0.0
        self.haze_score = estimate.haze_score

    def _smooth_strength(self, previous: Field, alignment: Alignment, staleness: float) -> Field:
        """Return the keyframe's field, at a strength within one step of that of `previous`.

        With a haze score near 0.5, a model alternates between the identity and a full correction.
        So on the content that both fields describe, the strength changes quickly only with the
        exposure. A stronger field is scaled down. A weaker one may be the identity, which cannot be
        scaled up, so `previous` supplies the remainder.
        """
        target = self._keyframe_field
        mask = alignment.is_matched
        old_strength = _measure_strength(previous, self._keyframe_scene, mask)
        new_strength = _measure_strength(target, self._keyframe_scene, mask)
        difference = abs(new_strength - old_strength)
        self._peak_strength = max(self._peak_strength, old_strength, new_strength)

        exposure = alignment.exposure
        level_change = float(np.mean(np.abs(exposure.shift) + np.abs(exposure.bias)))
        exposure_step = min(staleness * difference, MAX_STRENGTH_PER_LEVEL * level_change)
        max_step = MAX_STRENGTH_STEP * self._peak_strength + exposure_step
        if difference <= max_step or previous.size != target.size:
            self._peak_strength = new_strength
            return target

        strength = lerp(old_strength, new_strength, max_step / difference)
        if new_strength > old_strength:
            return _add_fields(target, strength / new_strength, previous, 0.0)
        remainder = strength - new_strength
        field = _add_fields(target, 1.0, previous, remainder / old_strength)
        curvature = lerp(target.curvature, previous.curvature, remainder / strength)
        return field._replace(curvature=curvature)


def _is_reliable(alignment: Alignment) -> bool:
    return alignment.is_new.mean() <= MAX_NEW_FRACTION and alignment.residual.max() <= MAX_RESIDUAL


def _measure_strength(field: Field, scene: np.ndarray, mask: np.ndarray) -> float:
    """Return the mean absolute change of light that `field` makes to `scene` within `mask`."""
    mask = mask[::STRENGTH_STRIDE, ::STRENGTH_STRIDE].astype(np.uint8)
    coarse_field = field.map_grids(lambda grid: cv2.resize(grid, mask.shape))
    difference_field = coarse_field._replace(gain=coarse_field.gain - 1)
    change = difference_field.compute_clear_light(cv2.resize(scene, mask.shape))
    return sum(cv2.mean(np.abs(change), mask)) / 3


def _add_fields(first: Field, first_weight: float, second: Field, second_weight: float) -> Field:
    """Return the weighted sum of two fields' differences from the identity."""
    identity_weight = 1 - first_weight - second_weight
    return first._replace(
        gain=cv2.addWeighted(first.gain, first_weight, second.gain, second_weight, identity_weight),
        offset=cv2.addWeighted(first.offset, first_weight, second.offset, second_weight, 0),
    )

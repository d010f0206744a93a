"""Smooths the estimates of a video over time, following motion and changes of exposure."""

import cv2
import numpy as np

from dehazing.imaging.field import Field, make_thumbnail
from dehazing.imaging.pixels import apply_ramp, lerp, resize_image
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.exposure import ExposureChange, compute_channel_medians
from dehazing.pipeline.keyframes import KeyframeEstimator, KeyframeTracker
from dehazing.pipeline.motion import Alignment, compute_channel_max

SCENE_GRID_SIDE = 80  # Cells.
NEW_FRAME_WEIGHT = 0.1  # Where nothing moves, the field lags by about a third of a second.
STILL_CHANGE = 0.012  # In a cell's colour, on the 0-1 scale.
MOVING_CHANGE = 0.04  # In a cell's colour, on the 0-1 scale.
MOTION_DILATION = np.ones((5, 5), np.uint8)  # An object affects the field this far around it.
MOTION_DECAY = 0.9  # Per frame. An object affects the field for some frames after it has passed.
CUT_CHANGED_FRACTION = 0.6  # Of the cells, before alignment.
CUT_MATCHED_FRACTION = 0.7  # Of the cells, after alignment. In a pan or a flash, more match.
MIN_STALE_DRIFT = 0.08  # Logits of brightness. Lamp flicker and exposure hunting stay below it.
MAX_STALE_DRIFT = 0.4  # Logits of brightness. Estimates made this far away are discarded.
MEDIAN_STRIDE = 4  # Cells between the samples of a grid's median.


class TemporalFilter:
    """Gives each frame of a video an estimate, and restarts at each cut."""

    def __init__(self) -> None:
        self._shot: _ShotFilter | None = None

    def filter_frame(self, image: np.ndarray, estimate_keyframe: KeyframeEstimator) -> HazeEstimate:
        """Return the next frame's filtered field, with the latest keyframe's haze score.

        Args:
            image: The frame's H×W×3 sRGB content.
            estimate_keyframe: Returns its unfiltered estimate. It is called only for a keyframe.
        """
        scene = make_thumbnail(image, SCENE_GRID_SIDE)
        if self._shot is not None:
            alignment = self._shot.keyframes.align_scene(scene)
            if not self._shot.is_cut(scene, alignment):
                self._shot.advance_frame(scene, alignment, estimate_keyframe)
                return self._shot.get_estimate()
        self._shot = _ShotFilter(scene, estimate_keyframe())
        return self._shot.get_estimate()


class _ShotFilter:
    """The state between two cuts. A `scene` is a frame's h×h×3 float32 thumbnail, in [0, 1]."""

    def __init__(self, scene: np.ndarray, estimate: HazeEstimate) -> None:
        self.keyframes = KeyframeTracker(scene, estimate)
        self._field = estimate.field
        self._scene = scene  # What `_field` describes: it is smoothed with the same weights.
        self._motion = np.zeros(scene.shape[:2], np.float32)
        self._drift = 0.0  # The exposure, in logits, relative to that of the estimates in `_field`.

    def get_estimate(self) -> HazeEstimate:
        """Return the latest frame's estimate."""
        return HazeEstimate(self._field, haze_score=self.keyframes.haze_score)

    def is_cut(self, scene: np.ndarray, alignment: Alignment) -> bool:
        """Return True if most of the h×h×3 `scene` has changed, other than by `alignment`."""
        if alignment.is_matched.mean() >= CUT_MATCHED_FRACTION:
            return False
        return bool(np.mean(self._measure_change(scene) > MOVING_CHANGE) > CUT_CHANGED_FRACTION)

    def advance_frame(
        self, scene: np.ndarray, alignment: Alignment, estimate_keyframe: KeyframeEstimator
    ) -> None:
        """Blend the field of the frame with this h×h×3 `scene` into the state."""
        staleness = self._apply_exposure_change(alignment.exposure)
        field = self.keyframes.advance_frame(scene, alignment, staleness, estimate_keyframe)
        weight = lerp(NEW_FRAME_WEIGHT, 1.0, staleness)
        self._drift *= 1 - weight
        cell_weights = np.maximum(self._update_motion(scene), weight)
        self._scene = lerp(self._scene, scene, cv2.merge([cell_weights] * 3))
        if field.size == self._field.size:  # The grid of a fitted field changes with the borders.
            field = _blend_fields(self._field, field, weight, cell_weights)
        self._field = field

    def _apply_exposure_change(self, exposure: ExposureChange) -> float:
        """Convert the state to the new exposure, and return its staleness in [0, 1].

        A model's result does not scale exactly with the exposure, so after a large change its new
        estimates get more weight.
        """
        self._field = exposure.apply_to_field(self._field)
        self._scene = exposure.apply_to_scene(self._scene)
        self._drift += exposure.compute_drift()
        return float(apply_ramp(abs(self._drift), MIN_STALE_DRIFT, MAX_STALE_DRIFT))

    def _update_motion(self, scene: np.ndarray) -> np.ndarray:
        """Return each cell's recent motion: 1 where the old field describes other content."""
        change = cv2.dilate(self._measure_change(scene), MOTION_DILATION)
        current_motion = apply_ramp(cv2.blur(change, (3, 3)), STILL_CHANGE, MOVING_CHANGE)
        self._motion = np.maximum(current_motion, self._motion * MOTION_DECAY)
        return self._motion

    def _measure_change(self, scene: np.ndarray) -> np.ndarray:
        return compute_channel_max(cv2.absdiff(scene, self._scene))


def _blend_fields(old: Field, new: Field, weight: float, cell_weights: np.ndarray) -> Field:
    cell_weights = cv2.merge([resize_image(cell_weights, *new.size)] * 3)
    return new._replace(
        gain=_blend_grids(old.gain, new.gain, weight, cell_weights),
        offset=_blend_grids(old.offset, new.offset, weight, cell_weights),
        curvature=lerp(old.curvature, new.curvature, weight),
    )


def _blend_grids(
    old: np.ndarray, new: np.ndarray, weight: float, cell_weights: np.ndarray
) -> np.ndarray:
    # The median of `new - old` is global estimation noise. It gets `weight` everywhere, so that a
    # moving camera does not flicker and a moving object does not differ from its background.
    step = new - old
    global_step = compute_channel_medians(step[::MEDIAN_STRIDE, ::MEDIAN_STRIDE])
    global_step = np.tile(global_step, (step.shape[1], 1))  # A row broadcasts faster than a pixel.
    return old + weight * global_step + cell_weights * (step - global_step)

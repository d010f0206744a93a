"""The public `Stream`: prepare, estimate, filter over time and render, for each frame."""

import functools
from typing import cast

import numpy as np

from dehazing.imaging.colour import ColourSpace
from dehazing.imaging.geometry import get_size
from dehazing.imaging.pixels import apply_ramp, lerp
from dehazing.imaging.yuv import YuvImage, average_blocks
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.borders import NO_BORDERS
from dehazing.pipeline.channels import ArrayOrImage, create_adapter, is_batch
from dehazing.pipeline.colour_cast import detect_haze_colour
from dehazing.pipeline.controls import Controls, apply_controls, create_controls
from dehazing.pipeline.estimation import estimate_field, get_field_input_pixels
from dehazing.pipeline.masks import normalize_mask
from dehazing.pipeline.model import Model
from dehazing.pipeline.preparation import (
    FrameState,
    PreparedImage,
    prepare_image,
    resolve_colour_space,
)
from dehazing.pipeline.rendering import can_render_yuv, render_image, render_yuv_image
from dehazing.pipeline.temporal_filter import TemporalFilter

MIN_YUV_SIDE = 720  # Pixels. Smaller frames have too much detail within a block, and are fast.
NEW_COLOUR_WEIGHT = 0.1  # Per frame, in the moving average of the haze's colour.
# Changes of that colour on the 0-1 scale. Between them, the average follows ever faster.
MAX_COLOUR_NOISE = 0.04
MIN_CUT_COLOUR_CHANGE = 0.12


class Stream:
    """Dehazes consecutive frames without flicker. The arguments are those of calling a `Model`."""

    def __init__(
        self,
        model: Model,
        strength: float = 1.0,
        *,
        distance: float = 0.0,
        brighten: float = 0.0,
        neutral: float | None = None,
        keep_hue: float = 0.0,
        exposure: float = 0.0,
        haze_colour: str = "",
        mask: ArrayOrImage | None = None,
        bgr: bool = False,
        transfer: str | ColourSpace = "srgb",
    ) -> None:
        self.controls = create_controls(
            strength=strength,
            distance=distance,
            brighten=brighten,
            neutral=neutral,
            keep_hue=keep_hue,
            exposure=exposure,
            haze_colour=haze_colour,
        )
        self.mask = None if mask is None else normalize_mask(mask, bgr)
        self._estimator = model.estimator
        self._bgr = bgr
        self._colour_space = resolve_colour_space(transfer)
        self.reset()

    @classmethod
    def from_controls(
        cls,
        model: Model,
        controls: Controls,
        colour_space: ColourSpace,
        mask: np.ndarray | None = None,
    ) -> Stream:
        """Create a stream for RGB frames. `controls.denoise` has no effect on video."""
        stream = cls(model, mask=mask, transfer=colour_space)
        stream.controls = controls
        return stream

    def reset(self) -> None:
        """Discard the state of earlier frames. A cut or a change of size does so automatically."""
        self._frame_shape: tuple[int, ...] = ()
        self._previous_frame = FrameState()
        self._keyframe_colour: np.ndarray | None = None
        self._haze_colour: np.ndarray | None = None
        self._filter = TemporalFilter()

    def __call__[ImageType: ArrayOrImage](self, frame: ImageType) -> ImageType:
        """Dehaze the next `frame`, or the next N of an N×H×W×C batch. Return a new one like it."""
        if is_batch(frame):
            results = np.empty(frame.shape, frame.dtype)
            for result, item in zip(results, frame, strict=True):
                result[:] = self(item)
            return cast(ImageType, results)
        adapter = create_adapter(frame, self._bgr)
        prepared, estimate = self.estimate_frame(adapter.rgb, adapter.alpha)
        controls = self.controls.remove_field_controls()
        clear = render_image(
            prepared, estimate, controls, out=adapter.out, mask=self.mask, overwrite_content=True
        )
        return cast(ImageType, adapter.create_output(clear))

    def supports_yuv(self, frame: YuvImage) -> bool:
        """Return True if `transform_yuv` would be within a level of the RGB result, on average."""
        # An estimator that reads more pixels than there are blocks would see another scale.
        input_pixels = get_field_input_pixels(self._estimator, is_frame=True)
        has_enough_blocks = frame.chroma_u.size >= input_pixels
        is_large = min(get_size(frame.luma)) >= MIN_YUV_SIDE
        return (
            has_enough_blocks and is_large and self.mask is None and can_render_yuv(self.controls)
        )

    def transform_yuv(self, frame: YuvImage, out: YuvImage) -> None:
        """Dehaze the next SDR `frame` into `out`, at a quarter of the cost of RGB."""
        blocks = average_blocks(frame)
        prepared, estimate = self.estimate_frame(frame.orientation.to_upright(blocks.rgb))
        render_yuv_image(blocks, prepared, estimate, self.controls.remove_field_controls(), out)

    def estimate_frame(
        self, pixels: np.ndarray, alpha: np.ndarray | None = None, unused_bits: int = 0
    ) -> tuple[PreparedImage, HazeEstimate]:
        """Advance by one H×W×3 frame. The arguments are those of `prepare_image`.

        Returns:
            The prepared frame and its filtered estimate. The field includes the controls, so it
            must be rendered with `controls.remove_field_controls()`.
        """
        if pixels.shape != self._frame_shape:
            self._frame_shape = pixels.shape
            self._previous_frame = self._previous_frame._replace(borders=NO_BORDERS)
            self._filter = TemporalFilter()
        prepared = prepare_image(
            pixels,
            alpha,
            self._colour_space,
            unused_bits=unused_bits,
            previous_frame=self._previous_frame,
        )
        if prepared.is_transparent:
            return prepared, HazeEstimate()
        self._previous_frame = prepared.frame_state
        estimate_keyframe = functools.partial(self._estimate_keyframe, prepared)
        estimate = self._filter.filter_frame(prepared.content, estimate_keyframe)
        self._haze_colour = _smooth_colour(self._haze_colour, self._keyframe_colour)
        return prepared, estimate._replace(haze_colour=self._haze_colour)

    def _estimate_keyframe(self, prepared: PreparedImage) -> HazeEstimate:
        """Return the estimate with the controls applied, so that their effect is filtered too."""
        estimate = estimate_field(self._estimator, prepared, is_frame=True)
        if self.controls.neutral:
            self._keyframe_colour = detect_haze_colour(estimate, prepared)
        return estimate._replace(field=apply_controls(estimate, prepared, self.controls))


def _smooth_colour(previous: np.ndarray | None, detected: np.ndarray | None) -> np.ndarray | None:
    """Return the next value of the moving average of the haze's colour."""
    if previous is None or detected is None:
        return detected
    cut_weight = apply_ramp(
        np.abs(detected - previous).max(), MAX_COLOUR_NOISE, MIN_CUT_COLOUR_CHANGE
    )
    return lerp(previous, detected, lerp(NEW_COLOUR_WEIGHT, 1, cut_weight))

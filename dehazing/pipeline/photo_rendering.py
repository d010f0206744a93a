"""Runs the pipeline on a `Photo`, with its alpha, colour space, bit range and gain map."""

import dataclasses
from typing import NamedTuple

import numpy as np

from dehazing.imaging.pixels import downscale_image
from dehazing.io.photos.bit_depth import estimate_unused_bits
from dehazing.io.photos.gain_map import adapt_gain_map, compute_brightness
from dehazing.io.photos.photo import Photo
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.channels import ArrayOrImage, RgbAdapter
from dehazing.pipeline.controls import PHOTO_DEFAULTS, Controls, create_controls
from dehazing.pipeline.encoding import PixelEncoding
from dehazing.pipeline.estimation import (
    complete_photo_estimate,
    constrain_estimate,
    estimate_photo_haze,
)
from dehazing.pipeline.haze_score import compute_haze_score
from dehazing.pipeline.masks import normalize_mask
from dehazing.pipeline.model import Model
from dehazing.pipeline.preparation import PreparedImage, prepare_image
from dehazing.pipeline.rendering import is_unchanged, render_image
from dehazing.pipeline.resolved_controls import resolve_controls
from dehazing.pipeline.stream import Stream


class PhotoResult(NamedTuple):
    """A dehazed photo.

    Attributes:
        photo: The result.
        haze_score: The input's score in [0, 1], which does not depend on the controls.
        is_unchanged: Whether the pixels and the gain map are exactly those of the input.
    """

    photo: Photo
    haze_score: float
    is_unchanged: bool


def dehaze_photo(
    model: Model,
    photo: Photo,
    strength: float = 1.0,
    *,
    mask: ArrayOrImage | None = None,
    in_place: bool = False,
    **controls: float | str | None,
) -> Photo:
    """Return the dehazed photo. With `in_place`, it overwrites and shares the pixels of `photo`.

    `mask` and the `controls` are those of calling `model`, but `denoise` is 1 by default.
    """
    photo_controls = create_controls(PHOTO_DEFAULTS, strength=strength, **controls)
    weights = None if mask is None else normalize_mask(mask)
    return render_photo(model, photo, photo_controls, mask=weights, in_place=in_place).photo


def render_photo(
    model: Model,
    photo: Photo,
    controls: Controls,
    *,
    mask: np.ndarray | None = None,
    in_place: bool = False,
    matched_estimate: HazeEstimate | None = None,
) -> PhotoResult:
    """Return the dehazed photo, with its haze score.

    Args:
        model: The model.
        photo: The hazy photo.
        controls: The user's adjustments.
        mask: Weights of any size that span the upright photo; see `normalize_mask`.
        in_place: Whether to overwrite the pixels of `photo`.
        matched_estimate: The photo's result from `match_estimates`, to use instead of the model's.
    """
    adapter = RgbAdapter(photo.pixels, in_place=in_place)
    prepared = prepare_photo(model, photo, adapter)
    with_noise = bool(controls.denoise)
    if matched_estimate is None:
        estimate = estimate_photo_haze(model.estimator, prepared, with_noise)
    else:
        estimate = complete_matched_estimate(matched_estimate, prepared, with_noise)
        controls = controls.remove_field_controls()
    haze_score = compute_haze_score(estimate, prepared)
    estimate, controls = resolve_controls(prepared, estimate, controls)
    if is_unchanged(prepared, estimate, controls, mask):
        pixels = photo.pixels if in_place else photo.pixels.copy()
        return PhotoResult(dataclasses.replace(photo, pixels=pixels), haze_score, is_unchanged=True)
    clear = _render_pixels_and_gain_map(photo, adapter, prepared, estimate, controls, mask)
    return PhotoResult(clear, haze_score, is_unchanged=False)


def prepare_photo(model: Model, photo: Photo, adapter: RgbAdapter) -> PreparedImage:
    """Prepare `photo` for `model`, given the `adapter` of its pixels."""
    return prepare_image(
        adapter.rgb,
        _get_alpha(photo, adapter),
        photo.get_colour_space(),
        unused_bits=estimate_unused_bits(photo),
        allow_near_srgb=model.estimator.accepts_near_srgb,
    )


def complete_matched_estimate(
    matched_estimate: HazeEstimate, prepared: PreparedImage, with_noise: bool
) -> HazeEstimate:
    """Return a result of `match_estimates` as `estimate_photo_haze` would for `prepared`."""
    # Matching mixes in the fields of other photos, which ignore this one's constraints.
    estimate = constrain_estimate(matched_estimate, prepared)
    return complete_photo_estimate(estimate, prepared, with_noise)


def render_photo_frame(stream: Stream, photo: Photo, unused_bits: int) -> Photo:
    """Return the dehazed `photo`, as the next frame of `stream`, which has its colour space."""
    adapter = RgbAdapter(photo.pixels)
    prepared, estimate = stream.estimate_frame(adapter.rgb, _get_alpha(photo, adapter), unused_bits)
    controls = stream.controls.remove_field_controls()
    return _render_pixels_and_gain_map(photo, adapter, prepared, estimate, controls, stream.mask)


def prepare_downscaled_srgb(
    pixels: np.ndarray, alpha: np.ndarray | None, max_pixels: int
) -> PreparedImage:
    """Prepare H×W×3 sRGB `pixels` and their H×W×1 `alpha`, at no more than `max_pixels`."""
    if alpha is not None:
        alpha = np.atleast_3d(downscale_image(alpha, max_pixels))
    return prepare_image(downscale_image(pixels, max_pixels), alpha)


def to_full_range_srgb(photo: Photo) -> np.ndarray:
    """Return the photo as H×W×3 uint8 or uint16 sRGB whose white is the dtype's maximum."""
    return PixelEncoding(unused_bits=estimate_unused_bits(photo)).to_working(photo.displayed())


def _get_alpha(photo: Photo, adapter: RgbAdapter) -> np.ndarray | None:
    return adapter.alpha if photo.alpha is None else photo.alpha


def _render_pixels_and_gain_map(
    photo: Photo,
    adapter: RgbAdapter,
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    mask: np.ndarray | None,
) -> Photo:
    gain_map = photo.gain_map
    # Measured first, because rendering may overwrite the source.
    hazy_brightness = compute_brightness(adapter.rgb, gain_map) if gain_map else None
    clear = render_image(
        prepared, estimate, controls, out=adapter.out, mask=mask, overwrite_content=True
    )
    if gain_map and hazy_brightness is not None:
        gain_map = adapt_gain_map(gain_map, hazy_brightness, compute_brightness(clear, gain_map))
    return dataclasses.replace(photo, pixels=adapter.restore_layout(clear), gain_map=gain_map)

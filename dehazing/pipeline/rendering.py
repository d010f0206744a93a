"""The last stage: applies an estimate and the controls to pixels. Only it calls the kernels."""

import cv2
import numpy as np

from dehazing.imaging.field import IDENTITY
from dehazing.imaging.geometry import Rect, Size, get_bounds, get_size
from dehazing.imaging.pixels import to_luma
from dehazing.imaging.yuv import YuvBlocks, YuvImage
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.distance import compute_distance_field
from dehazing.pipeline.kernels.adjustments import (
    blend_by_weights,
    remove_cast,
    restore_hue,
    scale_exposure,
)
from dehazing.pipeline.kernels.denoising import CELL_SIDE, REACH, count_cells, remove_noise
from dehazing.pipeline.kernels.rgb import apply_field, equalize_channels, lift_shadows
from dehazing.pipeline.kernels.yuv import reconstruct_planes
from dehazing.pipeline.masks import normalize_mask, resample_mask
from dehazing.pipeline.preparation import PreparedImage
from dehazing.pipeline.resolved_controls import (
    compute_result_cast,
    convert_to_working_space,
    resolve_controls,
)
from dehazing.pipeline.restoration import fit_estimate, restore_image
from dehazing.pipeline.windows import ImageWindow, Placement, resample_grid

RENDERING_REACH = REACH  # Pixels. No pixel farther away affects a rendered pixel.
WINDOW_CELL_SIDE = 4  # Pixels, for a grid that is cropped to a resampled window.
# In 8-bit levels. In a downscaled window, less noise is invisible and not worth the filter's time.
MIN_DOWNSCALED_NOISE = 0.7


def render_image(
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    window: ImageWindow | None = None,
    out: np.ndarray | None = None,
    *,
    mask: np.ndarray | None = None,
    overwrite_content: bool = False,
) -> np.ndarray:
    """Remove the haze from an image, or from a window of it.

    Args:
        prepared: The image.
        estimate: Its haze. With a `window`, it must have no restorer; see `replace_restorer`.
        controls: The user's adjustments.
        window: The part to render, or None for all of `prepared.pixels`.
        out: A C-contiguous array like the result. It may be the source pixels themselves.
        mask: Weights of any size that span the whole image; see `normalize_mask`.
        overwrite_content: Whether `prepared.content`, if it is a copy, may serve as a buffer. That
            saves a full-size allocation, but `prepared` cannot then be used again.

    Returns:
        H×W×3 pixels with the shape, dtype and colour space of the source or of the window.
        Borders, transparent pixels and those where `mask` is black are unchanged, and so is every
        pixel if `is_unchanged`.
    """
    if window is not None and estimate.restorer is not None:
        raise ValueError("an estimate with a restorer cannot be rendered by windows")
    mask = None if mask is None else normalize_mask(mask)
    estimate, controls = resolve_controls(prepared, estimate, controls)
    if window is None or window.scale != 1 or not _should_denoise(estimate, controls):
        return _render_window(prepared, estimate, controls, window, out, mask, overwrite_content)
    padded_rect = _add_denoising_margin(window.rect, prepared)
    padded = _render_window(
        prepared, estimate, controls, prepared.crop_window(padded_rect), None, mask
    )
    if out is None:
        out = np.empty(window.pixels.shape, window.pixels.dtype)
    out[:] = window.rect.clip_to(padded_rect).crop(padded)
    return out


def is_unchanged(
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    mask: np.ndarray | None = None,
) -> bool:
    """Return True if `render_image` would skip its work, and return exactly the source's pixels.

    It does so if no change would be visible. A restorer's change is unknown before it runs, so
    with one only a strength of 0 or a black mask counts.
    """
    mask = None if mask is None else normalize_mask(mask)
    return prepared.is_transparent or _is_identity(
        *resolve_controls(prepared, estimate, controls), mask
    )


def can_render_yuv(controls: Controls) -> bool:
    """Return False if `controls` change the slope of the tone curve, which the YUV kernel omits."""
    return not (controls.has_tone_change or controls.keep_hue) and controls.strength <= 1


def render_yuv_image(
    blocks: YuvBlocks,
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    out: YuvImage,
) -> None:
    """Render a 4:2:0 image at the size of its chroma planes, and restore its luma detail.

    Args:
        blocks: The image's 2×2 blocks.
        prepared: The upright `blocks.rgb`.
        estimate: Its haze, with the controls already applied to the field.
        controls: The remaining controls, for which `can_render_yuv`.
        out: The planes for the result, like those of `blocks.image`.
    """
    if is_unchanged(prepared, estimate, controls):
        out.luma[:] = blocks.image.luma
        out.chroma_u[:] = blocks.image.chroma_u
        out.chroma_v[:] = blocks.image.chroma_v
        return
    clear = render_image(prepared, estimate, controls)
    luma_gain = np.ones(clear.shape[:2], np.float32)
    content_rect = prepared.content_rect
    cv2.resize(to_luma(estimate.field.gain), content_rect.size, content_rect.crop(luma_gain))
    to_stored = blocks.image.orientation.to_stored
    curvature = estimate.field.curvature
    reconstruct_planes(blocks, to_stored(clear), to_stored(luma_gain), curvature, out)


def _render_window(
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    window: ImageWindow | None,
    out: np.ndarray | None,
    mask: np.ndarray | None,
    overwrite_content: bool = False,
) -> np.ndarray:
    """Do the work of `render_image`, with resolved controls and a normalized mask."""
    is_whole_image = window is None
    if window is None:
        window = prepared.crop_window(get_bounds(prepared.pixels))
    target_rect = window.map_rect(prepared.content_rect)
    if _is_identity(estimate, controls, mask):
        target_rect = Rect(0, 0, 0, 0)
    out = _initialize_output(window, target_rect, out)
    if not target_rect.size.pixel_count:
        return out
    source, target = target_rect.crop(window.pixels), target_rect.crop(out)
    is_visible = None if window.visible_mask is None else target_rect.crop(window.visible_mask)
    weights = None
    if mask is not None:
        weights = target_rect.crop(resample_mask(mask, get_size(prepared.pixels), window))

    encoding = prepared.encoding
    hazy = prepared.content if is_whole_image else encoding.to_working(source)
    if is_visible is None and encoding.is_identity:
        clear = target
    elif is_whole_image and overwrite_content:
        clear = hazy
    else:
        clear = np.empty(hazy.shape, hazy.dtype)
    if (controls.keep_hue or weights is not None) and np.may_share_memory(hazy, clear):
        hazy = hazy.copy()  # Both read it after the field is applied.

    if estimate.restorer is None:
        _render_field(prepared, estimate, controls, window, hazy, clear)
    else:
        _render_restorer(prepared, estimate, controls, hazy, clear)
    if weights is not None:
        blend_by_weights(clear, hazy, weights)

    result = target if is_visible is None else np.empty(source.shape, source.dtype)
    encoding.from_working(clear, source, result)
    if controls.exposure:  # In the source's space, whose range and gamut may exceed sRGB's.
        space = encoding.source_space or encoding.working_space
        scale_exposure(result, controls.exposure, space, encoding.unused_bits, weights)
    if prepared.is_grey:  # Colour conversion and denoising round each channel differently.
        equalize_channels(result)
    if is_visible is not None:
        np.copyto(target, result, where=is_visible)
    return out


def _is_identity(estimate: HazeEstimate, controls: Controls, mask: np.ndarray | None) -> bool:
    """Return True if the results of `resolve_controls` and `normalize_mask` change no pixel."""
    if mask is not None and not cv2.hasNonZero(mask):
        return True
    if controls.has_tone_change or estimate.cast is not None:
        return False
    return estimate.restorer is None and estimate.field is IDENTITY


def _initialize_output(
    window: ImageWindow, target_rect: Rect, out: np.ndarray | None
) -> np.ndarray:
    """Return `out` or a new array, with the source's values in the pixels that stay unchanged."""
    if out is None:
        out = np.empty(window.pixels.shape, window.pixels.dtype)
    is_fully_rendered = window.visible_mask is None and target_rect == get_bounds(window.pixels)
    if not is_fully_rendered:
        out[:] = window.pixels  # NumPy skips this if they are the same memory.
    return out


def _render_field(
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    window: ImageWindow,
    hazy: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the result for `hazy`, the working pixels of the content in `window`, to `out`."""
    content_size = prepared.content_rect.size
    rect = window.rect.clip_to(prepared.content_rect)
    field = convert_to_working_space(estimate.field, prepared, estimate.is_periodic)
    estimate = _scale_noise(estimate, window.scale)
    noise_gain = None
    if _should_denoise(estimate, controls):  # Read the content now, because `out` may overwrite it.
        noise_gain = field.compute_noise_gain(prepared.get_cell_colours(field.size))
        noise_gain = _sample_denoising_cells(noise_gain, content_size, rect, get_size(hazy))

    estimate = estimate._replace(field=field, transmission=None)
    placement = Placement.from_whole_image(hazy)
    if get_size(hazy) == rect.size:
        placement = Placement(content_size, rect)
    elif rect.size != content_size:
        size = Size(*(1 + side // WINDOW_CELL_SIDE for side in get_size(hazy)))
        estimate = estimate.map_grids(lambda grid: resample_grid(grid, content_size, rect, size))
    apply_field(hazy, estimate.field, out, placement)
    _postprocess_image(out, hazy, controls, estimate, noise_gain, placement)


def _render_restorer(
    prepared: PreparedImage,
    estimate: HazeEstimate,
    controls: Controls,
    hazy: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the result for `hazy`, the working pixels of all the content, to `out`."""
    clear = restore_image(hazy, estimate, controls.strength)
    denoises = _should_denoise(estimate, controls)
    noise_gain = cast = None
    if controls.distance or controls.neutral or denoises:  # They need the restoration as a field.
        fitted = fit_estimate(hazy, clear, estimate.is_periodic)
        field = fitted.field
        cell_colours = prepared.get_cell_colours(field.size)
        if controls.distance:
            distance_field = compute_distance_field(fitted, cell_colours, controls.distance)
            apply_field(clear, distance_field, clear)
            field = field.compose(distance_field)
        if denoises:
            noise_gain = field.compute_noise_gain(cell_colours)
        cast = compute_result_cast(prepared, fitted, field, controls)
    placement = Placement.from_whole_image(hazy)
    _postprocess_image(clear, hazy, controls, estimate._replace(cast=cast), noise_gain, placement)
    out[:] = clear


def _postprocess_image(
    clear: np.ndarray,
    hazy: np.ndarray,
    controls: Controls,
    estimate: HazeEstimate,
    noise_gain: np.ndarray | None,
    placement: Placement,
) -> None:
    """Apply `keep_hue`, `denoise` with a `noise_gain`, `neutral` with a cast, and `brighten`."""
    if controls.keep_hue:
        restore_hue(clear, hazy, controls.keep_hue)
    if noise_gain is not None:
        remove_noise(clear, estimate.noise, noise_gain, controls.denoise, estimate.blotch_step)
    if estimate.cast is not None:
        remove_cast(clear, estimate.cast, controls.neutral, placement)
    if controls.brighten:
        lift_shadows(clear, controls.brighten)


def _sample_denoising_cells(
    grid: np.ndarray, content_size: Size, rect: Rect, size: Size
) -> np.ndarray:
    """Return `grid`, which spans the content, at the denoiser's cells in `rect` shown at `size`."""
    cell_counts = Size(*(max(count, 1) for count in count_cells(size)))
    covered_size = np.multiply(cell_counts, CELL_SIDE) * rect.size // size
    covered_rect = Rect(rect.left, rect.top, *covered_size.tolist())
    return resample_grid(grid, content_size, covered_rect, cell_counts)


def _should_denoise(estimate: HazeEstimate, controls: Controls) -> bool:
    return bool(controls.denoise and (estimate.noise or estimate.blotch_step))


def _add_denoising_margin(rect: Rect, prepared: PreparedImage) -> Rect:
    """Return `rect` with all the pixels that denoising reads, on the content's own cells."""
    content = prepared.content_rect
    left = rect.left - REACH - (rect.left - content.left) % CELL_SIDE
    top = rect.top - REACH - (rect.top - content.top) % CELL_SIDE
    padded = Rect(left, top, rect.right + REACH - left, rect.bottom + REACH - top)
    return padded.clip_to(get_bounds(prepared.pixels))


def _scale_noise(estimate: HazeEstimate, scale: float) -> HazeEstimate:
    """Return the estimate with the noise levels that remain after resampling by `scale`."""
    if scale == 1:
        return estimate
    noise, blotch_step = (
        level * scale if level * scale > MIN_DOWNSCALED_NOISE else 0.0
        for level in (estimate.noise, estimate.blotch_step)
    )
    return estimate._replace(noise=noise, blotch_step=blotch_step)

"""Renders any window of a photo at any scale, as it would be saved, from one cached estimate."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.colour import SRGB
from dehazing.imaging.geometry import Rect, get_bounds
from dehazing.imaging.pixels import (
    downscale_image,
    from_float,
    lerp,
    resize_image,
    to_float,
    to_uint8,
)
from dehazing.io.photos.photo import Photo
from dehazing.models.estimator import HazeEstimate
from dehazing.pipeline.channels import RgbAdapter
from dehazing.pipeline.colour_cast import detect_haze_colour
from dehazing.pipeline.controls import PHOTO_DEFAULTS, SLIDER_CONTROLS, Controls, create_controls
from dehazing.pipeline.encoding import PixelEncoding
from dehazing.pipeline.estimation import (
    estimate_photo_haze,
    estimate_transmission_map,
    replace_restorer,
)
from dehazing.pipeline.haze_score import compute_haze_score
from dehazing.pipeline.masks import resample_mask
from dehazing.pipeline.model import Model
from dehazing.pipeline.photo_rendering import (
    complete_matched_estimate,
    prepare_downscaled_srgb,
    prepare_photo,
    to_full_range_srgb,
)
from dehazing.pipeline.preparation import PreparedImage
from dehazing.pipeline.rendering import is_unchanged, render_image
from dehazing.pipeline.resolved_controls import resolve_controls
from dehazing.pipeline.windows import ImageWindow
from dehazing.web.mask_rasterizer import MaskRasterizer, Operations
from dehazing.web.restorer_cache import cache_restored_tiles
from dehazing.web.views import View, ViewCache, fit_size

MAX_TRANSMISSION_PIXELS = 4_000_000
MAX_MASK_PIXELS = 3_000_000
MAX_DRAFT_MASK_PIXELS = 250_000
THUMBNAIL_PIXELS = 200 * 150
BACKGROUND_GREY = 0.12  # On the 0-1 scale. It is the web UI's background colour.
EYEDROPPER_RADIUS = 0.004  # A fraction of the photo's longer side. The mean has no grain.
# Up to this size, the whole photo is rendered, so that any view equals that of the saved file.
MAX_EXACT_PIXELS = 4_000_000
EXACT_STRIP_HEIGHT = 384  # Rows. `render_exact_result` can be cancelled between strips.
PROBE_PIXELS = 20_000  # Of the draft on which `is_affected_by` tries a control.
MAX_INVISIBLE_CHANGE = 1  # In 8-bit levels.


class Rendering(NamedTuple):
    """The arguments of `render_image` for one photo's settings.

    Attributes:
        estimate: It has no restorer, so that it can be rendered by windows.
        exact_arguments: The estimate and the controls for rendering the whole photo, or None if
            that is too slow.
    """

    estimate: HazeEstimate
    controls: Controls
    mask: np.ndarray | None = None
    exact_arguments: tuple[HazeEstimate, Controls] | None = None

    def is_approximate(self, view: View) -> bool:
        """Return True if `render_result` dehazes the reduced photo, and not the photo itself."""
        return view.is_draft or (self.exact_arguments is None and view.size != view.rect.size)


class Preview:
    """One photo under one model. Each `render` method returns h×w×3 uint8 sRGB of a view's size.

    The haze is removed in the photo's own colour space, as when it is saved.

    Attributes:
        version: The version of the file that was read.
        bounds: The photo's bounds.
        has_transmission: Whether the model gives a transmission map.
        haze_score: From 0 to 1.
        is_already_clear: Whether the default controls leave the photo unchanged.
    """

    def __init__(self, photo: Photo, model: Model, version: str = "") -> None:
        self.version = version
        self.bounds = get_bounds(photo.pixels)
        self.has_transmission = model.has_transmission
        self._prepared = prepare_photo(model, photo, RgbAdapter(photo.pixels))
        estimate = estimate_photo_haze(model.estimator, self._prepared)
        self.haze_score = compute_haze_score(estimate, self._prepared)
        self.is_already_clear = is_unchanged(self._prepared, estimate, PHOTO_DEFAULTS)
        if estimate.restorer is None:  # Otherwise each move of a slider would detect it again.
            estimate = estimate._replace(haze_colour=detect_haze_colour(estimate, self._prepared))
        self._exact_estimate = cache_restored_tiles(estimate)
        self._estimate = replace_restorer(self._exact_estimate, self._prepared)
        self._display_encoding = _get_display_encoding(self._prepared.encoding)
        self._source_views = ViewCache(self._prepared.pixels)
        self._alpha_views = None if photo.alpha is None else ViewCache(to_uint8(photo.alpha))
        self._effects_by_control: dict[str, bool] = {}
        self._latest_rendering: tuple[Controls, HazeEstimate | None, Rendering] | None = None
        self._latest_result: tuple[Rendering, ViewCache] | None = None
        # This must not refer to `self`: a reference cycle would keep the photo in memory.
        self._get_transmission = functools.cache(
            functools.partial(_estimate_transmission, model, self._prepared, photo.alpha)
        )
        self._rasterizer, self._draft_rasterizer = (
            MaskRasterizer(fit_size(self.bounds.size, max_pixels), self._get_transmission)
            for max_pixels in (MAX_MASK_PIXELS, MAX_DRAFT_MASK_PIXELS)
        )

    @property
    def has_noise(self) -> bool:
        """Whether there is noise for `denoise` to remove."""
        return bool(self._estimate.noise or self._estimate.blotch_step)

    @property
    def is_monochrome(self) -> bool:
        """Whether the photo's three channels are equal."""
        return self._prepared.is_grey

    def rasterize_mask(self, operations: Operations, is_draft: bool = False) -> np.ndarray:
        """Return the h×w uint8 mask of `operations`. Unless `is_draft`, it is the one to save."""
        return (self._draft_rasterizer if is_draft else self._rasterizer).rasterize(operations)

    def create_rendering(
        self,
        controls: Controls,
        mask: np.ndarray | None = None,
        matched_estimate: HazeEstimate | None = None,
    ) -> Rendering:
        """Resolve `controls`. The arguments are those of `render_photo`."""
        latest = self._latest_rendering  # A brush stroke changes only the mask.
        if latest is None or latest[0] != controls or latest[1] is not matched_estimate:
            rendering = self._resolve_controls(controls, matched_estimate)
            latest = self._latest_rendering = (controls, matched_estimate, rendering)
        return latest[2]._replace(mask=mask)

    def is_affected_by(self, control_name: str) -> bool:
        """Return True if a control's maximum looks different from 0, with the others' defaults."""
        if control_name not in self._effects_by_control:
            (control,) = (control for control in SLIDER_CONTROLS if control.name == control_name)
            view = View(self.bounds, self.bounds.size).to_draft(PROBE_PIXELS)
            limits = (0, control.metadata["maximum"])
            extremes = (create_controls(**{control_name: value}) for value in limits)
            first, second = (
                self.render_result(view, Rendering(self._estimate, controls))
                for controls in extremes
            )
            change = cv2.norm(first, second, cv2.NORM_INF)
            self._effects_by_control[control_name] = change > MAX_INVISIBLE_CHANGE
        return self._effects_by_control[control_name]

    def pick_colour(self, x: float, y: float) -> str:
        """Return the hazy sRGB colour as RRGGBB, around a point in fractions of the size."""
        width, height = self.bounds.size
        radius = math.ceil(EYEDROPPER_RADIUS * max(width, height))
        left, top = int(x * width) - radius, int(y * height) - radius
        rect = Rect(left, top, 2 * radius + 1, 2 * radius + 1).clip_to(self.bounds)
        view = View(rect, rect.size)
        mean = cv2.mean(self.render_original(view), self.render_alpha(view))
        return bytes(map(round, mean[:3])).hex()

    def render_original(self, view: View) -> np.ndarray:
        """Render the hazy photo. The caller must not modify the result."""
        return self._convert_for_display(self._source_views.get_pixels(view))

    def render_result(self, view: View, rendering: Rendering) -> np.ndarray:
        """Render the dehazed photo."""
        estimate, controls, mask, exact_arguments = rendering
        if view.is_draft or exact_arguments is None:
            window = self._create_window(view)
            clear = render_image(self._prepared, estimate, controls, window, mask=mask)
            return self._convert_for_display(clear)
        latest = self._latest_result  # Panning changes only the view.
        if latest is None or latest[0].estimate is not estimate or latest[0].mask is not mask:
            clear = render_image(self._prepared, *exact_arguments, mask=mask)
            latest = self._latest_result = (rendering, ViewCache(self._convert_for_display(clear)))
        return latest[1].get_pixels(view).copy()

    def render_exact_result(
        self, view: View, rendering: Rendering, is_cancelled: Callable[[], bool]
    ) -> np.ndarray | None:
        """Return h×w×3 uint8, dehazed at full size and reduced, or None once `is_cancelled`."""
        rect = view.rect
        strips = []
        for top in range(rect.top, rect.bottom, EXACT_STRIP_HEIGHT):
            if is_cancelled():
                return None
            height = min(EXACT_STRIP_HEIGHT, rect.bottom - top)
            strip_rect = Rect(rect.left, top, rect.width, height)
            strip = self.render_result(View(strip_rect, strip_rect.size), rendering)
            strips.append(resize_image(strip, view.size.width, height))
        return resize_image(np.vstack(strips), *view.size)

    def render_transmission(self, view: View) -> np.ndarray:
        """Render the transmission map, in which no haze is white."""
        transmission = self.resample_grid(self._get_transmission(), view)
        return cv2.merge([from_float(transmission, np.uint8)] * 3)

    def resample_grid(self, grid: np.ndarray, view: View) -> np.ndarray:
        """Return `view` of an h×w uint8 or float32 `grid` that spans the photo."""
        return resample_mask(grid, self.bounds.size, self._create_window(view))

    def render_alpha(self, view: View) -> np.ndarray | None:
        """Return the photo's alpha as h×w uint8, or None if it has none."""
        if self._alpha_views is None:
            return None
        return self._alpha_views.get_pixels(view).reshape(view.size.height, view.size.width)

    def composite_on_background(self, image: np.ndarray, view: View) -> np.ndarray:
        """Return a rendered `image` with the photo's transparent pixels hidden."""
        alpha = self.render_alpha(view)
        if alpha is None:
            return image
        weights = to_float(alpha)[..., None]
        return from_float(lerp(BACKGROUND_GREY, to_float(image), weights), np.uint8)

    def _resolve_controls(
        self, controls: Controls, matched_estimate: HazeEstimate | None
    ) -> Rendering:
        estimate, exact_estimate = self._estimate, self._exact_estimate
        if matched_estimate is not None:
            estimate = exact_estimate = complete_matched_estimate(
                matched_estimate, self._prepared, with_noise=True
            )
            controls = controls.remove_field_controls()
        resolved = resolve_controls(self._prepared, estimate, controls)
        if exact_estimate.restorer is not None:  # A field only approximates it.
            return Rendering(*resolved, exact_arguments=(exact_estimate, controls))
        is_small = self.bounds.size.pixel_count <= MAX_EXACT_PIXELS
        return Rendering(*resolved, exact_arguments=resolved if is_small else None)

    def _create_window(self, view: View) -> ImageWindow:
        # It needs no mask of the visible pixels, because compositing hides the others.
        return ImageWindow(view.rect, self._source_views.get_pixels(view))

    def _convert_for_display(self, pixels: np.ndarray) -> np.ndarray:
        return to_uint8(self._display_encoding.to_working(pixels))


def make_thumbnail(photo: Photo) -> np.ndarray:
    """Return the hazy photo as h×w×3 uint8 sRGB, reduced to THUMBNAIL_PIXELS."""
    pixels = downscale_image(photo.pixels, THUMBNAIL_PIXELS)
    return to_uint8(to_full_range_srgb(dataclasses.replace(photo, pixels=pixels)))


def _get_display_encoding(encoding: PixelEncoding) -> PixelEncoding:
    """Return the encoding whose working pixels are the source's as full-range sRGB."""
    if encoding.working_space is SRGB:
        return encoding
    return PixelEncoding(source_space=encoding.working_space)


def _estimate_transmission(
    model: Model, prepared: PreparedImage, alpha: np.ndarray | None
) -> np.ndarray:
    """Return the h×w float32 transmission map, with the photo's edges."""
    pixels = downscale_image(prepared.pixels, MAX_TRANSMISSION_PIXELS)
    pixels = _get_display_encoding(prepared.encoding).to_working(pixels)
    reduced = prepare_downscaled_srgb(pixels, alpha, MAX_TRANSMISSION_PIXELS)
    return estimate_transmission_map(model.estimator, reduced, full_size=True)

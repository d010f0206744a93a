"""Renders a frame: an image, with everything that the web UI says about it.

They travel in one response, so that a label can never describe another image than the one shown.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import cv2
import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.geometry import Rect, Size, get_size
from dehazing.web import inspection
from dehazing.web.commands import Command, describe_command
from dehazing.web.inactive_controls import explain_inactive_controls
from dehazing.web.photo_settings import PhotoSettings, parse_number, parse_settings
from dehazing.web.preview import Preview, Rendering
from dehazing.web.views import View, fit_size
from dehazing.web.workspace import Workspace

MAX_VIEWPORT_SIDE = 16384  # Pixels. It is the largest canvas that browsers support.
MAX_FITTED_PIXELS = 4_000_000  # More would delay each photo, and add little detail.
HEADER_LENGTH_BYTES = 4


class FrameRequest(NamedTuple):
    """What `describeRequest` in frames.js asks for.

    Attributes:
        viewport: The space for the image, in device pixels.
        zoom_centre: At 100%, the (x, y) to centre in fractions of the photo's size, or else None.
        draft_pixels: While a slider or the brush moves, the size of a draft; otherwise None.
        is_exact: Whether to take the time to dehaze a large photo before it is reduced. Any
            later request cancels that.
        before_id: The `beforeId` of the hazy image that the browser already has.
    """

    settings: PhotoSettings
    viewport: Size
    zoom_centre: tuple[float, float] | None
    is_comparing: bool
    shows_haze_map: bool
    shows_clipping: bool
    shows_mask: bool
    draft_pixels: int | None
    is_exact: bool
    before_id: object


class FrameDetails(TypedDict):
    """The JSON that accompanies a frame's images."""

    width: int  # Of the whole photo.
    height: int
    rect: dict[str, int]  # The part of the photo that the images show.
    isDraft: bool
    isApproximate: bool  # Whether a request with `isExact` would give a better image.
    beforeId: str | None  # Identifies the hazy image, if the request compares.
    histogram: inspection.Histogram
    hazeScore: float
    isAlreadyClear: bool
    inactive: dict[str, str]  # See `explain_inactive_controls`.
    command: Command | None  # A draft has none.


class Frame(NamedTuple):
    """The details, and h×w×3 uint8 images: the result, then the hazy photo if it is needed."""

    details: FrameDetails
    images: list[np.ndarray]

    def to_bytes(self) -> bytes:
        """Return the length of a JSON header, that header, and each image as RGBA.

        A canvas takes RGBA as it is. Over loopback, any codec costs more time than it saves.
        """
        sizes = list(map(get_size, self.images))
        header = json.dumps({"details": self.details, "imageSizes": sizes}).encode()
        buffers = [cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).data for image in self.images]
        return b"".join([len(header).to_bytes(HEADER_LENGTH_BYTES), header, *buffers])


def parse_frame_request(workspace: Workspace, body: Mapping[str, Any]) -> FrameRequest:
    """Parse a request's JSON, or raise DehazingError."""
    view, overlays = body.get("view"), body.get("overlays", {})
    if not isinstance(view, Mapping) or not isinstance(overlays, Mapping):
        raise DehazingError("view and overlays must be objects")
    sides = (parse_number(view, name) for name in ("width", "height"))
    is_draft = body.get("draftPixels") is not None
    return FrameRequest(
        settings=parse_settings(body.get("settings"), workspace.models.names),
        viewport=Size(*(int(min(max(side, 1), MAX_VIEWPORT_SIDE)) for side in sides)),
        zoom_centre=parse_point(view["zoomCentre"]) if view.get("zoomCentre") else None,
        is_comparing=view.get("isComparing") is True,
        shows_haze_map=view.get("showsHazeMap") is True,
        shows_clipping=overlays.get("showsClipping") is True,
        shows_mask=overlays.get("showsMask") is True,
        draft_pixels=int(max(1, parse_number(body, "draftPixels"))) if is_draft else None,
        is_exact=body.get("isExact") is True,
        before_id=body.get("beforeId"),
    )


def parse_point(values: object) -> tuple[float, float]:
    """Parse [x, y] in fractions of a photo's size, and move it to the nearest point inside."""
    if not isinstance(values, list) or len(values) != 2:
        raise DehazingError(f"a point must be [x, y], not {values!r}")
    coordinates = dict(zip("xy", values, strict=True))
    x, y = (min(max(parse_number(coordinates, name), 0), 1) for name in coordinates)
    return x, y


def render_frame(workspace: Workspace, key: str, request: FrameRequest) -> Frame:
    """Render the photo `key`, or raise DehazingError."""
    frame_number = workspace.frame_count = workspace.frame_count + 1
    settings = request.settings
    preview = workspace.previews.load_preview(key, settings.model_name)
    full_view = _compute_view(request, preview.bounds)
    view = full_view.to_draft(request.draft_pixels) if request.draft_pixels else full_view
    is_draft = view.is_draft
    mask = preview.rasterize_mask(settings.mask, is_draft) if settings.mask else None
    matched_estimate = workspace.previews.match_estimate(key, settings)
    rendering = preview.create_rendering(settings.controls, mask, matched_estimate)

    result = None
    is_approximate = rendering.is_approximate(view)
    if request.is_exact and is_approximate:
        result = preview.render_exact_result(
            view, rendering, is_cancelled=lambda: workspace.frame_count != frame_number
        )
        is_approximate = result is None
    if result is None:
        result = preview.render_result(view, rendering)
    histogram = inspection.compute_histogram(result, preview.render_alpha(view))
    images = [_decorate_result(preview, view, result, rendering, request)]
    before_id = f"{key} {preview.version} {full_view}" if request.is_comparing else None
    if before_id and before_id != request.before_id:
        original = preview.render_original(full_view)
        images.append(preview.composite_on_background(original, full_view))

    is_reduced = full_view.size != full_view.rect.size
    details: FrameDetails = {
        "width": preview.bounds.width,
        "height": preview.bounds.height,
        "rect": view.rect._asdict(),
        "isDraft": is_draft,
        "isApproximate": is_approximate,
        "beforeId": before_id,
        "histogram": histogram,
        "hazeScore": preview.haze_score,
        "isAlreadyClear": preview.is_already_clear and not settings.is_together,
        "inactive": explain_inactive_controls(preview, settings, rendering, is_reduced),
        "command": None if is_draft else describe_command(workspace.registry, key, settings, mask),
    }
    return Frame(details, images)


def _compute_view(request: FrameRequest, bounds: Rect) -> View:
    """Return the part of a photo of `bounds` that the viewport shows, and its size there."""
    if request.zoom_centre is None:
        scale = min(np.divide(request.viewport, bounds.size))
        max_pixels = min(MAX_FITTED_PIXELS, math.ceil(scale**2 * bounds.size.pixel_count))
        return View(bounds, fit_size(bounds.size, max_pixels))
    size = np.minimum(request.viewport, bounds.size)
    centre = np.multiply(request.zoom_centre, bounds.size)
    origin = np.clip(np.rint(centre - size / 2), 0, bounds.size - size).astype(int)
    rect = Rect(*origin.tolist(), *size.tolist())
    return View(rect, rect.size)


def _decorate_result(
    preview: Preview, view: View, result: np.ndarray, rendering: Rendering, request: FrameRequest
) -> np.ndarray:
    """Return `result` or the haze map, with the overlays that `request` asks for."""
    image = preview.render_transmission(view) if request.shows_haze_map else result
    if request.shows_clipping and not request.shows_haze_map:
        inspection.mark_clipping(image, preview.render_alpha(view))
    if request.shows_mask and rendering.mask is not None:
        image = inspection.tint_mask(image, preview.resample_grid(rendering.mask, view))
    return preview.composite_on_background(image, view)

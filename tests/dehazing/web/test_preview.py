"""The web UI's preview agrees with the saved result."""

import gc
import weakref

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.imaging import colour
from dehazing.imaging.geometry import Rect, Size
from dehazing.imaging.pixels import resize_image, to_uint8
from dehazing.photos import Photo
from dehazing.pipeline.controls import PHOTO_DEFAULTS, Controls
from dehazing.pipeline.photo_rendering import render_photo
from dehazing.web import preview as preview_module
from dehazing.web.mask_operations import DepthRange, Gradient
from dehazing.web.preview import Preview
from dehazing.web.views import View

DISPLAY_P3_PRIMARIES = 12  # As numbered in ITU-T H.273.
CONTROLS = Controls(
    strength=1.1, distance=0.5, brighten=0.3, neutral=0.5, denoise=1, keep_hue=0.3, exposure=-0.4
)
MASK = (Gradient(erases=False, start=(0.5, 0.2), end=(0.6, 0.9)),)
ZOOMED_VIEW = View(Rect(501, 63, 300, 400), Size(300, 400))
VARIANTS = ["noisy", "letterboxed", "display_p3"]


def create_photo(scene, variant):
    pixels = cv2.resize(scene.hazy, (900, 600), interpolation=cv2.INTER_CUBIC)
    if variant == "noisy":
        noise = np.random.default_rng(0).integers(0, 9, pixels.shape, np.uint8)
        return Photo(cv2.add(pixels, noise))
    if variant == "letterboxed":
        pixels[:100] = 0
        return Photo(pixels)
    return Photo(pixels).with_cicp(DISPLAY_P3_PRIMARIES, colour.SRGB_CURVE)


def measure_errors(photo, model):
    """Return the preview's absolute errors at 100%, fitted, and as a fitted draft."""
    preview = Preview(photo, model)
    mask = preview.rasterize_mask(MASK)
    result = to_uint8(render_photo(model, photo, CONTROLS, mask=mask).photo.displayed())
    rendering = preview.create_rendering(CONTROLS, mask)
    fitted_view = View(preview.bounds, Size(600, 400))
    return [
        cv2.absdiff(
            preview.render_result(view, rendering), resize_image(view.rect.crop(result), *view.size)
        )
        for view in (ZOOMED_VIEW, fitted_view, fitted_view.to_draft(100_000))
    ]


@pytest.mark.parametrize("model_name", ["field", "image", "dcp"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_preview_of_a_small_photo_equals_the_result(
    scene, field_model_path, image_model_path, model_name, variant
):
    paths = {"field": field_model_path, "image": image_model_path}
    model = dehazing.load(paths.get(model_name, model_name))
    zoomed, fitted, draft = measure_errors(create_photo(scene, variant), model)
    assert zoomed.max() == 0
    assert fitted.max() == 0
    assert draft.mean() < 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_preview_by_windows_is_within_two_levels_of_the_result(
    scene, field_model, variant, monkeypatch
):
    monkeypatch.setattr(preview_module, "MAX_EXACT_PIXELS", 0)
    zoomed, fitted, _ = measure_errors(create_photo(scene, variant), field_model)
    assert np.quantile(zoomed, 0.999) <= 2
    assert fitted.mean() < 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_exact_fitted_view_is_within_two_levels_everywhere(
    scene, field_model, variant, monkeypatch
):
    monkeypatch.setattr(preview_module, "MAX_EXACT_PIXELS", 0)
    photo = create_photo(scene, variant)
    preview = Preview(photo, field_model)
    mask = preview.rasterize_mask(MASK)
    result = to_uint8(render_photo(field_model, photo, CONTROLS, mask=mask).photo.displayed())
    view, rendering = View(preview.bounds, Size(390, 260)), preview.create_rendering(CONTROLS, mask)
    shown = preview.render_exact_result(view, rendering, is_cancelled=lambda: False)
    assert cv2.absdiff(shown, resize_image(result, *view.size)).max() <= 2
    assert preview.render_exact_result(view, rendering, is_cancelled=lambda: True) is None


def test_preview_is_freed_without_the_cycle_collector(field_model, hazy):
    preview = Preview(Photo(hazy), field_model)
    mask = preview.rasterize_mask((DepthRange(erases=False, near=0.5, far=1),))
    preview.render_result(
        View(preview.bounds, Size(60, 40)), preview.create_rendering(PHOTO_DEFAULTS, mask)
    )
    reference = weakref.ref(preview)
    gc.disable()
    try:
        del preview
        assert reference() is None
    finally:
        gc.enable()

"""Masks, as arrays and as files."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import dehazing
from dehazing.imaging.geometry import get_bounds
from dehazing.imaging.pixels import resize_image, to_float
from dehazing.io.photos.photo import GainMap
from dehazing.photos import Photo, dehaze_photo, read_mask
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.estimation import estimate_photo_haze
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.rendering import render_image
from dehazing.pipeline.windows import ImageWindow
from tests.dehazing.pipeline.helpers import add_noise, compute_absolute_error

OPTIONS = {"distance": 1, "brighten": 0.5, "neutral": 1, "keep_hue": 0.3, "exposure": -1}
RAMP = np.tile(np.arange(0, 256, 17, np.uint8), (5, 1))
OPAQUE = np.full_like(RAMP, 255)


@pytest.mark.parametrize(
    ("dtype", "transfer"),
    [(np.uint8, "srgb"), (np.uint16, "pq"), (np.float16, "linear"), (np.float64, "srgb")],
)
def test_black_is_untouched_and_white_gets_everything(model, image, dtype, transfer):
    scale = {np.uint8: 1, np.uint16: 150}.get(dtype, 1 / 255)
    source = (add_noise(image) * float(scale)).astype(dtype)
    mask = np.random.default_rng(0).random(source.shape[:2]) < 0.5
    options = OPTIONS | {"denoise": 1, "transfer": transfer}
    result = model(source.copy(), mask=mask, in_place=True, **options)
    np.testing.assert_array_equal(result[~mask], source[~mask])
    error = compute_absolute_error(result, model(source, **options))
    assert error[mask].max() <= scale


def test_grey_scales_the_change_and_the_stops(field_model, hazy):
    image, half = to_float(hazy), np.full((1, 1), 0.5)
    expected = (image + field_model(image)) / 2
    np.testing.assert_allclose(field_model(image, mask=half), expected, atol=1e-6)
    result = field_model(hazy, 0, exposure=-2, mask=half)
    assert compute_absolute_error(result, field_model(hazy, 0, exposure=-1)).max() <= 1


@pytest.mark.parametrize(
    "mask",
    [
        pytest.param(RAMP[..., None], id="one_channel"),
        pytest.param(RAMP.astype(np.uint16) * 257, id="uint16"),
        pytest.param(RAMP / 255, id="float64"),
        pytest.param(np.dstack([RAMP] * 3), id="rgb"),
        pytest.param(np.dstack([OPAQUE] * 3 + [RAMP]), id="white_with_alpha"),
        pytest.param(Image.fromarray(np.dstack([RAMP, OPAQUE])), id="pil"),
    ],
)
def test_every_representation_gives_one_result(field_model, hazy, mask):
    error = compute_absolute_error(field_model(hazy, mask=mask), field_model(hazy, mask=RAMP))
    assert error.max() <= 1


@given(height=st.integers(1, 400), width=st.integers(1, 400))
def test_white_mask_of_any_size_has_no_effect(field_model, hazy, height, width):
    result = field_model(hazy, mask=np.ones((height, width), bool))
    np.testing.assert_array_equal(result, field_model(hazy))


def test_downscaled_window_averages_a_fine_mask(field_model, image):
    prepared = prepare_image(image)
    estimate = estimate_photo_haze(field_model.estimator, prepared)
    window = ImageWindow(get_bounds(image), resize_image(image, 74, 50))
    stripes = np.tile([[False, True]], (250, 370))
    result, expected = (
        render_image(prepared, estimate, Controls(), window, mask=mask)
        for mask in (stripes, np.full((1, 1), 0.5))
    )
    assert compute_absolute_error(result, expected).max() <= 1


def test_mask_scales_the_change_of_the_gain_map(field_model, image):
    gains = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    photo = Photo(image, gain_map=GainMap(gains, ()))
    result = dehaze_photo(field_model, photo, mask=np.arange(370)[None] >= 185).gain_map.pixels
    np.testing.assert_array_equal(result[:, :185], gains[:, :185])
    assert compute_absolute_error(result, gains)[:, 185:].mean() > 5


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros(5), "h×w"),
        (np.zeros((0, 5)), "h×w"),
        (np.full((2, 2), 255.0), r"in \[0, 1\]"),
        (np.full((2, 2), np.nan), r"in \[0, 1\]"),
        ("mask.png", "mask must be a NumPy array or a PIL image, not str"),
    ],
)
def test_invalid_mask_raises_an_error(field_model, hazy, mask, message):
    with pytest.raises(dehazing.DehazingError, match=message):
        field_model(hazy, mask=mask)


def test_mask_file_is_upright_and_multiplied_by_alpha(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.dstack([OPAQUE, RAMP])).save(tmp_path / "mask.png", exif=exif)
    np.testing.assert_allclose(read_mask(tmp_path / "mask.png"), np.rot90(RAMP, -1) / 255, 1e-6)


def test_unreadable_mask_file_is_named(tmp_path):
    (tmp_path / "mask.png").write_text("text")
    with pytest.raises(dehazing.DehazingError, match=r"mask\.png: .*expected JPEG"):
        read_mask(tmp_path / "mask.png")

"""Transparent pixels neither affect the estimate nor change."""

import av
import cv2
import numpy as np
import pytest

import dehazing
from dehazing.imaging.pixels import from_float, to_float
from dehazing.photos import Photo, dehaze_photo
from dehazing.pipeline.borders import Borders
from tests.dehazing.pipeline.helpers import add_borders, compute_absolute_error

MARGINS = Borders(15, 60, 15, 15)


def make_rgba(image, hidden_colour):
    """Return `image` with transparent margins and a transparent corner of `hidden_colour`."""
    alpha = add_borders(np.full(image.shape[:2], 255, np.uint8), MARGINS, 0)
    cv2.fillPoly(alpha, [np.int32([(0, 0), (160, 0), (0, 120)])], 0)
    pixels = add_borders(image, MARGINS, 0)
    pixels[alpha == 0] = hidden_colour
    return np.dstack([pixels, alpha])


def dehaze_as_photo(model, rgba):
    result = dehaze_photo(model, Photo(rgba[..., :3].copy(), rgba[..., 3:]))
    return np.dstack([result.pixels, result.alpha])


def dehaze_as_array(model, rgba):
    return model(rgba)


def dehaze_as_frame(model, rgba):
    return dehazing.Stream(model)(rgba)


PATHS = pytest.mark.parametrize("dehaze_rgba", [dehaze_as_photo, dehaze_as_array, dehaze_as_frame])


@PATHS
def test_transparent_pixels_neither_change_nor_affect_visible_ones(model, image, dehaze_rgba):
    rgba = make_rgba(image, (0, 40, 0))
    is_visible = rgba[..., 3] > 0
    result = dehaze_rgba(model, rgba)
    np.testing.assert_array_equal(result[~is_visible], rgba[~is_visible])
    other_result = dehaze_rgba(model, make_rgba(image, (255, 255, 255)))
    np.testing.assert_array_equal(other_result[is_visible], result[is_visible])


@PATHS
def test_visible_pixels_are_within_three_levels_of_the_opaque_result(
    field_model, image, dehaze_rgba
):
    rgba = make_rgba(image, (0, 40, 0))
    is_visible = rgba[..., 3] > 0
    expected = add_borders(field_model(image), MARGINS, 0)
    error = compute_absolute_error(dehaze_rgba(field_model, rgba)[..., :3], expected)
    error_without_alpha = compute_absolute_error(field_model(rgba[..., :3]), expected)
    assert error[is_visible].mean() < 3
    assert error[is_visible].mean() < 0.75 * error_without_alpha[is_visible].mean()


@PATHS
def test_fully_transparent_image_is_unchanged(field_model, hazy, dehaze_rgba):
    rgba = np.dstack([hazy, np.zeros(hazy.shape[:2], np.uint8)])
    np.testing.assert_array_equal(dehaze_rgba(field_model, rgba), rgba)


def test_lines_thinner_than_the_fill_grid_are_not_affected(field_model, image):
    alpha = np.zeros(image.shape[:2], np.uint8)
    alpha[0, 1::2] = 255
    alpha[1::2, 0] = 255
    is_visible = alpha > 0
    first, second = (
        field_model(np.dstack([np.where(is_visible[..., None], image, level), alpha]))
        for level in (0, 255)
    )
    np.testing.assert_array_equal(first[is_visible], second[is_visible])


@pytest.mark.parametrize("dtype", [np.uint16, np.float16, np.float64])
def test_transparency_works_in_place_for_every_dtype(field_model, image, dtype):
    rgba = make_rgba(image, (0, 40, 0))
    converted = from_float(to_float(rgba), dtype)
    field_model(converted, in_place=True)
    assert compute_absolute_error(255 * to_float(converted), field_model(rgba)).mean() < 0.5


def test_transmission_ignores_transparent_pixels(field_model, image):
    first, second = (field_model.transmission(make_rgba(image, level)) for level in (0, 255))
    np.testing.assert_array_equal(first, second)


def test_fully_transparent_frame_does_not_enter_the_temporal_filter(field_model, hazy):
    first_stream = dehazing.Stream(field_model)
    second_stream = dehazing.Stream(field_model)
    first_stream(hazy)
    second_stream(hazy)
    second_stream(np.dstack([hazy[::-1], np.zeros(hazy.shape[:2], np.uint8)]))
    np.testing.assert_array_equal(first_stream(hazy + 2), second_stream(hazy + 2))


def test_video_ignores_transparent_pixels(dehaze_synthetic, image, tmp_path):
    results = []
    for level in (0, 255):
        rgba = make_rgba(image, level)
        with av.open(tmp_path / f"{level}.mkv", "w") as writer:
            stream = writer.add_stream("ffv1", 25, width=rgba.shape[1], height=len(rgba))
            stream.codec_context.pix_fmt = "bgra"
            writer.mux([*stream.encode(av.VideoFrame.from_ndarray(rgba, "rgba")), *stream.encode()])
        assert dehaze_synthetic(tmp_path / f"{level}.mkv")[0] == 0
        with av.open(tmp_path / f"{level}_dehazed.mkv") as reader:
            results.append(next(reader.decode(video=0)).to_ndarray(format="rgba"))
    is_visible = rgba[..., 3] > 0
    assert compute_absolute_error(results[0], rgba)[is_visible].mean() > 10
    assert compute_absolute_error(*results)[is_visible].max() <= 1

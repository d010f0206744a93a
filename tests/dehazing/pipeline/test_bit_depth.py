"""Sensor data in the low bits of a 16-bit file, and dark photos that resemble it."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from dehazing.batch.photo_outputs import widen_to_16_bits
from dehazing.imaging import colour
from dehazing.io.photos.bit_depth import estimate_unused_bits
from dehazing.photos import Photo, dehaze_photo, read_rgb
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.photo_rendering import to_full_range_srgb
from dehazing.pipeline.preparation import prepare_image
from tests.dehazing.pipeline.helpers import render_preview


def quantize_image(image, bits):
    """Return the uint8 `image` as uint16 values with a white level of 2**bits - 1."""
    return np.rint(image / 255 * (2**bits - 1)).astype(np.uint16)


@pytest.mark.parametrize("bits", [8, 10, 11, 12, 13, 14])
def test_result_matches_the_full_range_one_and_stays_in_range(model, hazy, bits):
    white_level = 2**bits - 1
    expected = dehaze_photo(model, Photo(quantize_image(hazy, 16)), 1.5, brighten=1).pixels
    photo = Photo(quantize_image(hazy, bits))
    result = dehaze_photo(model, photo, 1.5, brighten=1).pixels
    assert result.max() <= white_level
    assert np.abs(255 * (result / white_level - expected / 65535)).mean() < 0.5
    np.testing.assert_array_equal(dehaze_photo(model, photo, 0).pixels, photo.pixels)
    assert np.abs(to_full_range_srgb(photo) / 257 - hazy).max() < 0.2


@pytest.mark.parametrize("flags", [(), ("--sequence",), ("--together",)])
def test_command_dehazes_a_12_bit_tiff(hazy, dehaze_synthetic, tmp_path, flags):
    results = {}
    for bits in (12, 16):
        source = tmp_path / f"{bits}.tif"
        target = tmp_path / f"{bits}_result.tif"
        tifffile.imwrite(source, quantize_image(hazy, bits), photometric="rgb")
        assert dehaze_synthetic(source, "-o", target, *flags)[0] == 0
        results[bits] = tifffile.imread(target) / (2**bits - 1)
    assert 255 * np.abs(results[12] - results[16]).max() < 3


def test_transmission_map_and_preview_use_the_full_range(
    field_model, hazy, dehaze_synthetic, tmp_path
):
    photo = Photo(quantize_image(hazy, 12))
    tifffile.imwrite(tmp_path / "a.tif", photo.pixels, photometric="rgb")
    assert dehaze_synthetic(tmp_path / "a.tif", "--transmission")[0] == 0
    (map_path,) = tmp_path.glob("*_transmission.png")
    expected_map = field_model.transmission(hazy, full_size=True)
    assert np.abs(read_rgb(map_path)[..., 0] / 65535 - expected_map).mean() < 0.01
    result = render_preview(photo, field_model, Controls())
    assert np.abs(result - dehaze_photo(field_model, photo).pixels / 4095 * 255).mean() < 2


def test_transparent_pixels_neither_set_the_range_nor_change(field_model, hazy):
    pixels = quantize_image(hazy, 12)
    alpha = np.full((*hazy.shape[:2], 1), 65535, np.uint16)
    pixels[20:30, 20:30] = 65535
    alpha[20:30, 20:30] = 0
    photo = Photo(pixels, alpha)
    assert estimate_unused_bits(photo) == 4
    assert (dehaze_photo(field_model, photo).pixels[20:30, 20:30] == 65535).all()


def test_dark_photo_with_a_declared_range_is_not_rescaled(hazy):
    dark_pixels = quantize_image(hazy, 14)
    highlighted_pixels = dark_pixels.copy()
    highlighted_pixels[1, 1] = 16384
    photos = [
        Photo(dark_pixels).with_cicp(12, colour.SRGB_CURVE),
        Photo(dark_pixels).with_cicp(colour.BT2020, colour.PQ),
        Photo(dark_pixels, bits=10, source_format="heic"),
        Photo(highlighted_pixels),
        widen_to_16_bits(Photo(hazy // 8)),
    ]
    assert [estimate_unused_bits(photo) for photo in photos] == [0] * len(photos)


def test_unused_bits_set_the_scale_of_the_content(hazy):
    prepared = prepare_image(np.full_like(hazy, 1000, np.uint16), unused_bits=4)
    assert prepared.content.max() == round(1000 * 65535 / 4095)


def test_bit_depth_flag_gives_16_bits_from_a_jpeg(tmp_path, image, dehaze_synthetic):
    Image.fromarray(image).save(tmp_path / "in.jpg")
    assert dehaze_synthetic(tmp_path / "in.jpg", "--bit_depth=16", "--format=tiff")[0] == 0
    assert len(np.unique(tifffile.imread(tmp_path / "in_dehazed.tiff"))) > 10_000
    status, _, (error,) = dehaze_synthetic(tmp_path / "in.jpg", "--bit_depth=16")
    assert status == 1
    assert "--format" in error

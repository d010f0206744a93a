"""JPEG: tolerated quirks, declared sizes, parallel encoding and transparency."""

import struct

import cv2
import numpy as np
import pytest
import pyvips
from PIL import Image

from dehazing import DehazingError
from dehazing.photos import Photo, read_photo, read_rgb, write_photo

END_MARKER = b"\xff\xd9"
QUANTIZATION_TABLE_MARKER = b"\xff\xdb"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "photo.jpg"


def insert_between_segments(content, stray_bytes):
    return content.replace(QUANTIZATION_TABLE_MARKER, stray_bytes + QUANTIZATION_TABLE_MARKER, 1)


@pytest.mark.parametrize("progressive", [False, True])
def test_missing_end_marker_is_tolerated(path, hazy, progressive):
    Image.fromarray(hazy).save(path, progressive=progressive)
    expected = read_rgb(path)
    path.write_bytes(path.read_bytes()[: -len(END_MARKER)])
    np.testing.assert_array_equal(read_rgb(path), expected)


def test_stray_bytes_are_tolerated(path, hazy):
    Image.fromarray(hazy).save(path)
    expected = read_rgb(path)
    content = insert_between_segments(path.read_bytes(), b"\1\2")
    path.write_bytes(content[: -len(END_MARKER)] + bytes(40) + END_MARKER + b"trailer")
    np.testing.assert_array_equal(read_rgb(path), expected)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("stray_bytes", [b"", b"\1\2"])
@pytest.mark.parametrize("declared_shape", [(400, 121), (22_000, 22_000)])
def test_declared_size_beyond_the_data_is_reported_as_truncation(
    path, hazy, progressive, stray_bytes, declared_shape
):
    Image.fromarray(hazy).save(path, progressive=progressive)
    size_field = struct.pack(">HH", *hazy.shape[:2])
    content = path.read_bytes().replace(size_field, struct.pack(">HH", *declared_shape), 1)
    path.write_bytes(insert_between_segments(content, stray_bytes))
    with pytest.raises(DehazingError, match="truncated"):
        read_photo(path)


@pytest.mark.parametrize("quality", [5, 80, 95])
@pytest.mark.parametrize("is_grey", [False, True])
def test_parallel_encoding_matches_serial_encoding(path, hazy, monkeypatch, quality, is_grey):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 4)
    pixels = cv2.resize(hazy[..., [0, 0, 0]] if is_grey else hazy, (77, 1101))
    write_photo(Photo(pixels, grey=is_grey), path, quality)
    serial_path = path.with_stem("serial")
    image = pyvips.Image.new_from_array(pixels[..., 0] if is_grey else pixels)
    image.jpegsave(serial_path, Q=quality)
    with Image.open(path) as actual, Image.open(serial_path) as expected:
        np.testing.assert_array_equal(actual, expected)


def test_transparency_is_rejected(path, hazy):
    with pytest.raises(DehazingError, match="transparency"):
        write_photo(Photo(hazy, hazy[..., :1]), path)
    assert not list(path.parent.iterdir())

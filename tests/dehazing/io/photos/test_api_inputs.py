"""Photos that a caller constructs, and which exceptions are reported as invalid input."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

from dehazing import DehazingError
from dehazing.imaging import colour
from dehazing.imaging.pixels import from_float, to_float
from dehazing.io.photos import vips
from dehazing.io.photos.library_errors import translate_decoder_errors
from dehazing.photos import Photo, read_photo, read_rgb, write_photo

FORMATS = ["jpeg", "png", "tiff", "webp", "avif", "heic", "jxl"]
FORMATS_WITH_ALPHA = [file_format for file_format in FORMATS if file_format != "jpeg"]
MAX_MEAN_ERROR = 4 / 255


@pytest.fixture(scope="module")
def srgb(hazy):
    return to_float(hazy[:32, :48])


def convert_samples(srgb, dtype):
    """Return `srgb` in `dtype`, as a Photo without a profile interprets it: floats are linear."""
    if np.dtype(dtype).kind == "f":
        return colour.SRGB.transfer.decode(srgb).astype(dtype)
    return from_float(srgb, dtype)


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f2", "f4", "f8"])
def test_every_dtype_and_shape_round_trips(tmp_path, srgb, file_format, dtype):
    grey = srgb[..., 1:2]
    for image, expected in [(srgb, srgb), (grey, grey), (grey[..., 0], grey)]:
        write_photo(Photo(convert_samples(image, dtype)), tmp_path / "out", file_format=file_format)
        assert np.abs(to_float(read_rgb(tmp_path / "out")) - expected).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("file_format", FORMATS_WITH_ALPHA)
@pytest.mark.parametrize(("dtype", "alpha_dtype"), [("u1", "f8"), ("u2", "u1"), ("f4", "u2")])
def test_alpha_of_another_dtype_is_converted(tmp_path, srgb, file_format, dtype, alpha_dtype):
    alpha = from_float(np.full(srgb.shape[:2], 0.6), alpha_dtype)
    write_photo(
        Photo(convert_samples(srgb, dtype), alpha), tmp_path / "out", file_format=file_format
    )
    photo = read_photo(tmp_path / "out")
    assert np.abs(to_float(photo.alpha) - 0.6).max() < 0.01
    assert np.abs(to_float(photo.displayed()) - srgb).mean() < MAX_MEAN_ERROR


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(("dtype", "bits"), [("u1", 16), ("u2", 9), ("u2", 14), ("f4", 8)])
def test_replaced_pixels_round_trip_with_any_bits_value(tmp_path, srgb, file_format, dtype, bits):
    photo = Photo(convert_samples(srgb, "u1"), source_format=file_format)
    photo = dataclasses.replace(photo, pixels=convert_samples(srgb, dtype)[::-1], bits=bits)
    write_photo(photo, tmp_path / "out", file_format=file_format)
    assert np.abs(to_float(read_rgb(tmp_path / "out")) - srgb[::-1]).mean() < MAX_MEAN_ERROR


def test_jpeg_metadata_can_be_attached_to_a_new_photo(tmp_path, srgb):
    pixels = from_float(srgb, np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.jpg", comment="Note")
    photo = Photo(pixels, metadata=read_photo(tmp_path / "in.jpg").metadata)
    assert write_photo(photo, tmp_path / "out.jpg") == []
    assert read_photo(tmp_path / "out.jpg").metadata.comments == (b"Note",)


@pytest.mark.parametrize(
    ("dtype", "bits", "expected"), [("u1", 16, 8), ("u2", 8, 16), ("u2", 10, 10), ("f4", 8, 32)]
)
def test_bits_is_consistent_with_the_dtype(dtype, bits, expected):
    assert Photo(np.zeros((1, 1, 3), dtype), bits=bits).bits == expected


@pytest.mark.parametrize(
    ("photo", "options", "message"),
    [
        (Photo(np.zeros((4, 4, 3), np.int64)), {}, "dtype int64"),
        (Photo(np.zeros((4, 4, 5), np.uint8)), {}, r"shape \(4, 4, 5\)"),
        (Photo(np.zeros((0, 4, 3), np.uint8)), {}, r"shape \(0, 4, 3\)"),
        (Photo(np.zeros((4, 4, 3), np.uint8), np.zeros((2, 2), np.uint8)), {}, "alpha has shape"),
        (Photo(np.full((4, 4, 3), np.nan)), {}, "NaN"),
        (Photo(np.zeros((4, 4, 3), np.uint8)), {"quality": 101}, "quality is 101"),
        (Photo(np.zeros((4, 4, 3), np.uint8)), {"file_format": "gif"}, "file_format is 'gif'"),
    ],
)
def test_error_names_the_invalid_argument(tmp_path, photo, options, message):
    with pytest.raises(DehazingError, match=message):
        write_photo(photo, tmp_path / "out.png", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["missing.jpg", "missing.dng", "."])
def test_missing_file_or_directory_raises_dehazing_error(tmp_path, name):
    with pytest.raises(DehazingError, match=r"No such file|Is a directory") as error_info:
        read_photo(tmp_path / name)
    assert str(tmp_path / name) in str(error_info.value)


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("error_type", [TypeError, KeyError, ValueError])
def test_programming_errors_propagate(tmp_path, srgb, monkeypatch, file_format, error_type):
    def raise_error(*args, **kwargs):
        raise error_type("a bug")

    photo = Photo(from_float(srgb[..., :1], np.uint8))
    write_photo(photo, tmp_path / "in", file_format=file_format)
    monkeypatch.setattr(vips, "to_image", raise_error)
    with pytest.raises(error_type) as write_error:
        write_photo(photo, tmp_path / "out", file_format=file_format)
    monkeypatch.setattr(Photo, "from_channels", raise_error)
    with pytest.raises(error_type) as read_error:
        read_photo(tmp_path / "in")
    assert write_error.type is error_type
    assert read_error.type is error_type


def test_programming_error_inside_error_translation_propagates():
    with pytest.raises(AttributeError), translate_decoder_errors():
        vips.to_array(None)

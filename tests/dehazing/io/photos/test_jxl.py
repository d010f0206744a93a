"""JPEG XL. FFmpeg and ExifTool are the independent readers."""

import dataclasses
import json
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image

from dehazing import DehazingError
from dehazing.imaging import colour
from dehazing.imaging.pixels import from_float, to_float
from dehazing.io import fingerprints
from dehazing.io.photos.boxes import make_box
from dehazing.io.photos.xmp import make_packet
from dehazing.photos import Photo, read_photo, read_rgb, write_photo

PROPHOTO = ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001), (0.3457, 0.3585))
SPACES = {
    "p3": colour.ColourSpace.from_cicp(colour.DISPLAY_P3, colour.SRGB_CURVE),
    "prophoto": colour.ColourSpace.from_chromaticities(colour.make_gamma_transfer(1.8), PROPHOTO),
}
XMP = make_packet('<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="3"/>')


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.jxl"


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (3, 14)])
def test_quality_100_is_lossless(path, dtype, channel_count, shape):
    samples = from_float(np.random.default_rng(0).random((*shape, channel_count)), dtype)
    write_photo(Photo(samples), path, quality=100, file_format="jxl")
    photo = read_photo(path)
    channels = [photo.pixels[..., :1] if photo.grey else photo.pixels]
    if photo.alpha is not None:
        channels.append(photo.alpha)
    np.testing.assert_allclose(np.dstack(channels), samples, rtol=1e-6, strict=True)
    assert photo.source_format == "jxl"


@pytest.mark.parametrize(("dtype", "pixel_format"), [("u1", "rgb24"), ("<u2", "rgb48le")])
def test_ffmpeg_decodes_the_output(path, hazy, dtype, pixel_format):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    pixels = from_float(to_float(hazy) * 0.99, dtype)
    write_photo(Photo(pixels).with_metadata(xmp=XMP), path, 100, "jxl", fingerprints.PREFIX + b"1")
    command = ["ffmpeg", "-v", "error", "-i", path, "-f", "rawvideo", "-pix_fmt", pixel_format, "-"]
    assert subprocess.check_output(command) == pixels.tobytes()
    assert fingerprints.PREFIX in path.read_bytes()[-fingerprints.TAIL_BYTES :]


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_bit_depth_is_kept(path, hazy, bits):
    samples = np.rint(hazy / 255 * (2**bits - 1)).astype(np.uint16)
    path.write_bytes(imagecodecs.jpegxl_encode(samples, bitspersample=bits))
    photo = read_photo(path)
    assert np.abs(photo.pixels / 257 - hazy).max() < 0.2
    write_photo(photo, path, quality=100, file_format="jxl")
    assert imagecodecs.jpegxl_info(path.read_bytes())["bitspersample"] == bits
    np.testing.assert_array_equal(imagecodecs.jpegxl_decode(path.read_bytes()), samples)


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.parametrize("quality", [None, 100])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_colours_are_kept(path, name, quality, dtype):
    srgb = np.full((16, 32, 3), 0.05)
    srgb[:, 16:] = (-0.8, 0.8, 0.3)  # Outside sRGB, by 0.06 in linear red.
    photo = Photo(from_float(SPACES[name].from_display(srgb), dtype))
    write_photo(photo.with_colour_space(SPACES[name], name), path, quality, "jxl")
    result = read_photo(path)
    actual_srgb = result.get_colour_space().to_display(to_float(result.pixels))
    assert np.abs(actual_srgb - srgb)[8, 4].max() < 0.008
    light_error = colour.SRGB.transfer.decode(actual_srgb) - colour.SRGB.transfer.decode(srgb)
    assert np.abs(light_error[8, 28]).max() < 0.02


@pytest.mark.parametrize("cicp", [(colour.BT2020, colour.PQ), (colour.DISPLAY_P3, colour.HLG)])
def test_hdr_curves_are_kept(path, hazy, cicp):
    pixels = hazy.astype(np.uint16) * 180
    assert write_photo(Photo(pixels).with_cicp(*cicp), path, file_format="jxl") == []
    photo = read_photo(path)
    assert photo.metadata.hdr_cicp == cicp
    assert np.abs(to_float(photo.pixels) - to_float(pixels)).mean() < 0.01


def test_floats_keep_light_above_white(path, hazy):
    light = 4 * to_float(hazy)
    assert write_photo(Photo(light), path, file_format="jxl") == []
    photo = read_photo(path)
    assert np.abs(photo.get_colour_space().transfer.decode(photo.pixels) / light - 1).mean() < 0.02


def test_metadata_is_copied_and_can_be_stripped(tmp_path, path, hazy, exiftool):
    source = tmp_path / "in.jpg"
    Image.fromarray(hazy).save(source)
    exiftool("-Make=Lens Co", "-GPSLatitude=48.85", "-XMP:Subject=霧", "-Comment=Note", source)
    assert write_photo(read_photo(source), path, file_format="jxl") == ["comments"]
    photo = read_photo(path)
    round_trip_path = tmp_path / "round_trip.jpg"
    write_photo(photo, round_trip_path)
    for tags in json.loads(exiftool("-j", "-n", path, round_trip_path)):
        assert tags["Make"] == "Lens Co"
        assert tags["GPSLatitude"] == 48.85
        assert tags["Subject"] == "霧"
    write_photo(
        dataclasses.replace(photo, metadata=photo.metadata.remove_descriptive_fields()),
        path,
        file_format="jxl",
    )
    assert b"Lens Co" not in path.read_bytes()


def test_recompressed_jpeg_is_upright_and_has_its_compressed_metadata(tmp_path, path, hazy):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "Lens Co", ExifTags.Base.Orientation: 6})
    source = tmp_path / "in.jpg"
    Image.fromarray(hazy).save(source, exif=exif, xmp=XMP, quality=95)
    path.write_bytes(imagecodecs.jpegxl_encode_jpeg(source.read_bytes()))
    photo = read_photo(path)
    expected = read_photo(source)
    assert b"brob" in path.read_bytes()
    assert photo.metadata.exif == expected.metadata.exif
    assert photo.metadata.xmp == XMP
    assert np.abs(photo.pixels.astype(int) - expected.pixels).mean() < 1


def test_extra_channels_and_gain_maps_are_reported_as_dropped(path, hazy):
    samples = np.dstack([hazy, hazy[..., 0]])
    content = imagecodecs.jpegxl_encode(samples, extrasample="unspecified", usecontainer=True)
    path.write_bytes(content + make_box(b"jhgm", bytes(8)))
    np.testing.assert_array_equal(read_rgb(path), hazy)
    assert read_photo(path).dropped == ("JPEG XL gain maps", "extra channels")


def test_animations_are_rejected(path, hazy):
    path.write_bytes(imagecodecs.jpegxl_encode(np.stack([hazy, hazy[::-1]])))
    with pytest.raises(DehazingError, match="several"):
        read_photo(path)


def test_compressed_metadata_is_bounded(path, hazy):
    box = make_box(b"brob", b"xml " + imagecodecs.brotli_encode(bytes(20_000_000), level=1))
    path.write_bytes(imagecodecs.jpegxl_encode(hazy, usecontainer=True) + box)
    with pytest.raises(DehazingError, match="limit of 16 MB"):
        read_photo(path)

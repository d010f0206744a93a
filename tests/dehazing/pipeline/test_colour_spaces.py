"""SDR colour spaces. Little CMS is the reference."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import pyvips
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from dehazing.imaging import colour
from dehazing.imaging.pixels import from_float, to_float, to_uint8
from dehazing.io.photos import icc
from dehazing.io.photos.reading import ADOBE_RGB
from dehazing.photos import Photo, dehaze_photo, read_photo, read_rgb, write_photo
from tests.dehazing.pipeline.helpers import compute_absolute_error

PROPHOTO_RGB = ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001), (0.3457, 0.3585))
SPACES = {
    "p3": colour.ColourSpace.from_cicp(12, colour.SRGB_CURVE),
    "adobe": colour.ColourSpace.from_chromaticities(colour.make_gamma_transfer(2.2), ADOBE_RGB),
    "prophoto": colour.ColourSpace.from_chromaticities(
        colour.make_gamma_transfer(1.8), PROPHOTO_RGB
    ),
    "linear": colour.ColourSpace.from_cicp(colour.BT709, colour.LINEAR),
    "linear_2020": colour.ColourSpace.from_cicp(colour.BT2020, colour.LINEAR),
}


def convert_to_photo(image, space, dtype=np.uint16):
    """Return the sRGB `image` as a photo in `space`, with a profile."""
    pixels = from_float(space.from_display(to_float(image)), dtype)
    return Photo(pixels, bits=8 * pixels.itemsize).with_colour_space(space, "Test")


def read_with_colour_management(path):
    """Return the file as a colour-managed viewer displays it, in 8-bit sRGB levels."""
    image = pyvips.Image.new_from_file(path, revalidate=True)
    return image.icc_import(embedded=True, pcs="xyz").colourspace("srgb").numpy()


def write_adobe_jpeg(path, pixels):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {0xA001: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    Image.fromarray(pixels).save(path, quality=100, subsampling=0, exif=exif)


def write_adobe_png(path, pixels):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 45_455))
    chunks.add(b"cHRM", np.rint(1e5 * np.roll(ADOBE_RGB, 1, axis=0)).astype(">u4").tobytes())
    Image.fromarray(pixels).save(path, pnginfo=chunks)


def write_p3_heic(path, pixels):
    heif = pillow_heif.from_bytes("RGB", pixels.shape[1::-1], pixels.tobytes())
    heif.save(path, quality=100, color_primaries=12, transfer_characteristics=13, chroma=444)


def test_profiles_agree_with_little_cms():
    colours = np.random.default_rng(0).integers(60, 200, (20, 20, 3), np.uint8)
    srgb_profile = ImageCms.createProfile("sRGB")
    p3_profile = bytes(pyvips.Image.profile_load("p3"))
    for profile in (p3_profile, *(icc.write_profile(space, "Test") for space in SPACES.values())):
        source = Image.fromarray(colours)
        expected = ImageCms.profileToProfile(source, io.BytesIO(profile), srgb_profile)
        actual = 255 * np.clip(icc.read_profile(profile).to_display(colours / 255), 0, 1)
        assert np.abs(actual - expected).mean() < 0.6
    p3_matrix = icc.read_profile(p3_profile).to_srgb
    np.testing.assert_allclose(p3_matrix, SPACES["p3"].to_srgb, atol=3e-3)
    assert icc.read_profile(ImageCms.ImageCmsProfile(srgb_profile).tobytes()).is_srgb()
    assert icc.read_profile(p3_profile[:200]).is_srgb()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.uint16) for name in SPACES), ("p3", np.uint8), ("adobe", np.uint8)],
)
def test_every_space_gives_the_same_displayed_result(
    tmp_path, image, dehaze, model, model_source, name, dtype
):
    source = convert_to_photo(image, SPACES[name], dtype)
    write_photo(source, tmp_path / "in.tif")
    assert dehaze(tmp_path / "in.tif", f"--model={model_source}")[0] == 0
    result = read_photo(tmp_path / "in_dehazed.tif")
    assert result.metadata.icc == source.metadata.icc
    assert result.pixels.dtype == dtype
    displayed = read_with_colour_management(tmp_path / "in_dehazed.tif")
    assert compute_absolute_error(displayed, model(image)).mean() < 1.5


def test_colours_outside_srgb_and_all_16_bits_are_preserved(image, field_model):
    photo = convert_to_photo(image, SPACES["prophoto"])
    photo.pixels[100:120, 100:120] = (9000, 50_000, 9000)
    photo.pixels[:] += np.random.default_rng(0).integers(0, 256, image.shape, np.uint16)
    np.testing.assert_array_equal(dehaze_photo(field_model, photo, 0).pixels, photo.pixels)
    result = dehaze_photo(field_model, photo).pixels
    assert SPACES["prophoto"].to_display(to_float(result[110, 110])).min() < -0.5
    assert len(np.unique(result)) > 20_000


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize(
    ("source_name", "write_source", "space_name"),
    [
        ("exif.jpg", write_adobe_jpeg, "adobe"),
        ("chunks.png", write_adobe_png, "adobe"),
        ("nclx.heic", write_p3_heic, "p3"),
    ],
)
def test_colour_tags_are_preserved_in_another_format(
    tmp_path, dehaze_synthetic, source_name, write_source, space_name, suffix
):
    srgb_image = np.full((80, 120, 3), (200, 50, 50), np.uint8)
    pixels = convert_to_photo(srgb_image, SPACES[space_name], np.uint8).pixels
    write_source(tmp_path / source_name, pixels)
    target = tmp_path / f"out.{suffix}"
    flags = ["--strength=0", "--strip_metadata", "--quality=100"]
    assert dehaze_synthetic(tmp_path / source_name, "-o", target, *flags)[0] == 0
    result = to_uint8(read_rgb(target))
    assert compute_absolute_error(result, srgb_image).max() < 6
    assert compute_absolute_error(result, pixels).max() > 6

"""Reading and writing in all formats, with Pillow as the independent reader."""

import contextlib
import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
import pyvips
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from dehazing import DehazingError
from dehazing.evaluation import metrics
from dehazing.io.photos.photoshop import clean_resources
from dehazing.photos import Photo, read_photo, write_photo

pillow_heif.register_heif_opener()

SUFFIXES = ["jpg", "png", "tif", "webp", "avif", "heic"]
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/"
 xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
 drone-dji:GimbalPitchDegree="-89.90" hdrgm:Version="1.0">
<xmp:Thumbnails>stale</xmp:Thumbnails></rdf:Description></rdf:RDF></x:xmpmeta>"""


def make_camera_exif(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Lens Co"
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ISOSpeedRatings: 400}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "S"}
    return exif


def save_image(pixels, path, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def save_with_metadata(pixels, path, orientation=1):
    exif = make_camera_exif(orientation)
    if path.suffix == ".tif":
        exif[ExifTags.Base.XMLPacket] = XMP
    png_info = PngImagePlugin.PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", XMP.decode())
    return save_image(
        pixels,
        path,
        exif=exif.tobytes(),
        xmp=XMP,
        icc_profile=SRGB_PROFILE,
        pnginfo=png_info,
        quality=95,
    )


def make_png_chunk(chunk_type, payload):
    checksum = zlib.crc32(chunk_type + payload)
    return len(payload).to_bytes(4) + chunk_type + payload + checksum.to_bytes(4)


def convert_to_upright_rgb(image):
    """Return a Pillow `image` as H×W×3 floats in [0, 255], ignoring any alpha."""
    return np.asarray(ImageOps.exif_transpose(image).convert("RGBA"), float)[..., :3]


@pytest.mark.parametrize("output_suffix", SUFFIXES)
@pytest.mark.parametrize("input_suffix", SUFFIXES)
def test_conversion_keeps_metadata_and_applies_orientation(
    tmp_path, hazy, input_suffix, output_suffix
):
    path = save_with_metadata(hazy, tmp_path / f"in.{input_suffix}", orientation=6)
    write_photo(read_photo(path), tmp_path / f"out.{output_suffix}")
    with Image.open(tmp_path / f"out.{output_suffix}") as result:
        exif = result.getexif()
        assert exif[ExifTags.Base.Make] == "Lens Co"
        assert exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ISOSpeedRatings] == 400
        assert exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "S"
        assert exif.get(ExifTags.Base.Orientation, 1) == 1
        assert result.info["icc_profile"] == SRGB_PROFILE
        assert b'GimbalPitchDegree="-89.90"' in result.info["xmp"]
        assert b"gain-map" not in result.info["xmp"]
        assert b"stale" not in result.info["xmp"]
        assert metrics.compute_scores(np.asarray(result), np.rot90(hazy, -1)).psnr > 34


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(tmp_path, hazy, orientation):
    path = save_with_metadata(hazy, tmp_path / "in.png", orientation)
    with Image.open(path) as image:
        np.testing.assert_array_equal(read_photo(path).pixels, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_stripping_leaves_only_the_colour_profile(tmp_path, hazy, dehaze, suffix):
    source = save_with_metadata(hazy, tmp_path / "in.jpg")
    status, _, _ = dehaze(source, "-o", tmp_path / f"out.{suffix}", "--strip_metadata")
    assert status == 0
    content = (tmp_path / f"out.{suffix}").read_bytes()
    assert b"Lens Co" not in content
    assert b"Gimbal" not in content
    with Image.open(io.BytesIO(content)) as result:
        assert result.info["icc_profile"] == SRGB_PROFILE


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exif_thumbnail_is_removed(tmp_path, hazy, suffix):
    thumbnail = cv2.imencode(".jpg", hazy[:16, :16])[1].tobytes()
    image = pyvips.Image.new_from_array(hazy).copy()
    image.set_type(pyvips.GValue.blob_type, "jpeg-thumbnail-data", thumbnail)
    image.jpegsave(tmp_path / "in.jpg")
    assert thumbnail in (tmp_path / "in.jpg").read_bytes()
    write_photo(read_photo(tmp_path / "in.jpg"), tmp_path / f"out.{suffix}")
    assert thumbnail[-60:] not in (tmp_path / f"out.{suffix}").read_bytes()


def test_clean_resources_keeps_iptc_and_removes_the_thumbnail():
    caption = b"8BIM\x04\x04\0\0\0\0\0\x03abc\0"
    thumbnail = b"8BIM\x04\x0c\x02hi\0\0\0\0\x02zz"
    assert clean_resources(thumbnail + caption) == caption


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (9, 14)])
def test_lossless_formats_round_trip_exactly(tmp_path, dehaze, suffix, dtype, channel_count, shape):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, np.iinfo(dtype).max, (*shape, channel_count), dtype)
    if channel_count > 2:
        interpretation = "srgb" if dtype is np.uint8 else "rgb16"
    else:
        interpretation = "b-w" if dtype is np.uint8 else "grey16"
    source = tmp_path / f"in.{suffix}"
    pyvips.Image.new_from_array(pixels, interpretation=interpretation).write_to_file(source)
    status, _, _ = dehaze(source, "--strength=0", "--model=dcp")
    assert status == 0
    result = pyvips.Image.new_from_file(tmp_path / f"in_dehazed.{suffix}").numpy()
    assert result.dtype == dtype
    np.testing.assert_array_equal(result.reshape(pixels.shape), pixels)


@pytest.mark.parametrize("suffix", ["webp", "avif", "heic"])
def test_lossy_formats_keep_alpha(tmp_path, hazy, suffix):
    height, width = hazy.shape[:2]
    alpha_row = np.linspace(30, 255, width).astype(np.uint8)
    alpha = np.tile(alpha_row[:, None], (height, 1, 1))
    path = tmp_path / f"out.{suffix}"
    write_photo(Photo(hazy, alpha), path)
    assert np.abs(read_photo(path).alpha.astype(int) - alpha).max() <= 3


def test_format_variants_decode_to_the_same_image(tmp_path, hazy):
    image = Image.fromarray(hazy)
    image.save(tmp_path / "progressive.jpg", progressive=True, quality=95)
    image.save(tmp_path / "two.mpo", save_all=True, append_images=[image.rotate(180)], quality=95)
    image.quantize().save(tmp_path / "palette.png")
    image.save(tmp_path / "wrong.JPG", format="png")
    image.save(tmp_path / "odd [Q=1] é\udce9.png")
    image.save(tmp_path / "big.tif", big_tiff=True)
    cmyk_image = pyvips.Image.new_from_array(hazy).icc_transform("cmyk", input_profile="srgb")
    cmyk_image.jpegsave(tmp_path / "cmyk.jpg", Q=95)
    for path in tmp_path.iterdir():
        assert metrics.compute_scores(read_photo(path).pixels, hazy).psnr > 28, path


def test_png_gamma_is_copied(tmp_path, hazy):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    source = save_image(hazy, tmp_path / "in.png", pnginfo=chunks)
    write_photo(read_photo(source), tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as result:
        assert result.info["gamma"] == 1
        np.testing.assert_array_equal(result, hazy)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_fraction", [0, 0.6, 0.95])
def test_truncated_file_is_rejected(tmp_path, scene, suffix, kept_fraction):
    path = save_image(scene.hazy[:200, :200], tmp_path / f"truncated.{suffix}")
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * kept_fraction)])
    with pytest.raises(DehazingError, match="not a readable image"):
        read_photo(path)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "avif"])
def test_multiple_frames_are_rejected(tmp_path, hazy, suffix):
    second_frame = Image.fromarray(hazy[::-1])
    path = save_image(hazy, tmp_path / f"two.{suffix}", save_all=True, append_images=[second_frame])
    with pytest.raises(DehazingError, match="several"):
        read_photo(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damaged_header_decodes_or_raises_dehazing_error(tmp_path, hazy, suffix):
    trial_count = 60
    header_bytes = 400
    content = save_with_metadata(hazy[:24, :24], tmp_path / f"in.{suffix}").read_bytes()
    damaged_path = tmp_path / "damaged"
    rng = np.random.default_rng(0)
    success_count = 0
    for offset in rng.integers(0, header_bytes, trial_count):
        damaged_path.write_bytes(content[:offset] + rng.bytes(1) + content[offset + 1 :])
        with contextlib.suppress(DehazingError):
            write_photo(read_photo(damaged_path), tmp_path / "out.tif")
            success_count += 1
    assert success_count < trial_count


def test_paths_may_be_strings(tmp_path, hazy):
    assert write_photo(Photo(hazy), f"{tmp_path}/out.png") == []
    np.testing.assert_array_equal(read_photo(f"{tmp_path}/out.png").pixels, hazy)


def test_oversized_image_is_rejected_from_its_header(tmp_path):
    header = make_png_chunk(b"IHDR", struct.pack(">IIBBBBB", 25_000, 20_001, 8, 2, 0, 0, 0))
    path = tmp_path / "huge.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + make_png_chunk(b"IDAT", b"x" * 99))
    with pytest.raises(DehazingError, match="500 megapixels"):
        read_photo(path)


def test_sample_files_round_trip_to_the_pixels_that_pillow_decodes(sample_paths, tmp_path):
    output_path = tmp_path / "out.png"
    for path in sample_paths:
        photo = read_photo(path)
        write_photo(photo, output_path)
        if "cmyk" in path.name or "hdr_p3" in path.name:  # Pillow converts these differently.
            continue
        with Image.open(path) as original, Image.open(output_path) as result:
            original.info.pop("Raw profile type exif", None)  # Pillow cannot parse one sample's.
            if original.mode == "I;16":
                expected = np.asarray(original, float) / 257
                actual = photo.pixels[..., 0] / 257
            else:
                expected = convert_to_upright_rgb(original)
                actual = convert_to_upright_rgb(result)
        assert np.abs(actual - expected).mean() < 1.5, path

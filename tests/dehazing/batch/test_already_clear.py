"""A photo that the model leaves unchanged keeps its compressed pixels."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import pyvips
import rasterio
from PIL import ExifTags, Image, ImageCms, ImageOps

from dehazing.io.photos import xmp
from dehazing.io.photos.boxes import make_box
from dehazing.io.photos.jpeg_segments import APP1, COMMENT, XMP_HEADER, serialize_segments
from dehazing.io.photos.photo import Block, GainMap, Photo
from dehazing.photos import read_photo, write_photo
from tests import synthetic_models

pytestmark = pytest.mark.usefixtures("in_tmp_path")

SUFFIXES = ["jpg", "webp", "avif", "heic", "jxl"]
SECRET = "Secret Street 7"
XMP = xmp.make_packet(
    f'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:source="{SECRET}"/>'
)
GAIN_MAP_XMP = xmp.make_packet(
    '<rdf:Description xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0" '
    'hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2"/>'
)


@pytest.fixture(scope="module")
def identity_model_path(tmp_path_factory):
    """The file of a field network that finds no haze."""
    graph = synthetic_models.FIELD_GRAPH.replace("omega = {0.75}", "omega = {0}")
    graph = graph.replace("{1.04, 1, 0.96}", "{1, 1, 1}")
    path = tmp_path_factory.mktemp("models") / "identity.onnx"
    return synthetic_models.write_synthetic_model(path, graph, synthetic_models.FIELD_INTERFACE)


@pytest.fixture
def dehaze_clear(dehaze, identity_model_path):
    """A function that runs `dehaze in -o out` with the identity model, and returns its summary."""
    return lambda *flags: dehaze("in", "-o", "out", f"--model={identity_model_path}", *flags)[1]


def make_exif(orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.ImageDescription] = SECRET
    return exif.tobytes()


def write_input(suffix, pixels):
    """Write a lossy in/a.SUFFIX with EXIF and XMP, without the project's encoders."""
    path = Path(f"in/a.{suffix}")
    image = Image.fromarray(pixels)
    if suffix == "jxl":
        exif_box = make_box(b"Exif", bytes(4) + make_exif().removeprefix(b"Exif\0\0"))
        content = imagecodecs.jpegxl_encode(pixels, level=60, usecontainer=True)
        path.write_bytes(bytes(content) + exif_box + make_box(b"xml ", XMP))
    elif suffix == "heic":
        options = {"tile_size": 64, "thumbnails": [32], "enc_params": {"preset": "ultrafast"}}
        pillow_heif.from_pillow(image).save(path, exif=make_exif(6), xmp=XMP, **options)
    else:
        image.save(path, quality=60, exif=make_exif(6), xmp=XMP)
    return path


def decode_upright(path):
    """Return the displayed pixels, without the project's decoders."""
    if path.suffix == ".jxl":
        return imagecodecs.jpegxl_decode(path.read_bytes())
    if path.suffix == ".heic":
        return np.array(pillow_heif.open_heif(path))
    with Image.open(path) as image:
        return np.array(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("strips_metadata", [False, True])
def test_pixels_are_identical_and_rerun_is_up_to_date(dehaze_clear, hazy, suffix, strips_metadata):
    alpha = np.broadcast_to(np.arange(135, 256, dtype=np.uint8), hazy.shape[:2])
    source = write_input(suffix, hazy if suffix == "jpg" else np.dstack([hazy, alpha]))
    flags = ["--strip_metadata"] if strips_metadata else []
    summary = dehaze_clear(*flags)
    assert summary.startswith("0 dehazed, 0 up to date, 0 failed, 0 skipped, 1 already clear, in")
    target = Path("out", source.name)
    np.testing.assert_array_equal(decode_upright(target), decode_upright(source))
    np.testing.assert_array_equal(read_photo(target).pixels, read_photo(source).pixels)
    assert target.read_bytes().count(SECRET.encode()) == (0 if strips_metadata else 2)
    assert dehaze_clear(*flags).startswith("0 dehazed, 1 up to date, 0 failed")


def test_stripping_removes_metadata_between_scans_and_after_the_image(dehaze_clear, hazy):
    buffer = io.BytesIO()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(hazy).save(buffer, "JPEG", progressive=True, icc_profile=profile)
    head, marker, tail = buffer.getvalue().rpartition(b"\xff\xda")
    comment = serialize_segments([Block(COMMENT, SECRET.encode())])
    Path("in/a.jpg").write_bytes(head + comment + marker + tail + SECRET.encode())
    dehaze_clear("--strip_metadata")
    assert SECRET.encode() not in Path("out/a.jpg").read_bytes()
    np.testing.assert_array_equal(decode_upright(Path("out/a.jpg")), Image.open(buffer))
    with Image.open("out/a.jpg") as image:
        assert image.info["icc_profile"] == profile


@pytest.mark.parametrize("options", [{"keep_rgb": True}, {"restart_marker_rows": 1}])
def test_jpeg_coding_options_are_kept(dehaze_clear, hazy, options):
    Image.fromarray(hazy).save("in/a.jpg", **options)
    dehaze_clear("--strip_metadata")
    np.testing.assert_array_equal(
        decode_upright(Path("out/a.jpg")), decode_upright(Path("in/a.jpg"))
    )


def test_bare_jpeg_xl_codestream_is_copied(dehaze_clear, hazy):
    codestream = bytes(imagecodecs.jpegxl_encode(hazy, level=60, usecontainer=False))
    Path("in/a.jxl").write_bytes(codestream)
    dehaze_clear()
    assert codestream in Path("out/a.jxl").read_bytes()
    np.testing.assert_array_equal(
        decode_upright(Path("out/a.jxl")), decode_upright(Path("in/a.jxl"))
    )


def test_lossy_geotiff_is_copied(dehaze_clear, hazy):
    transform = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
    profile = {"width": 121, "height": 83, "count": 3, "dtype": "uint8", "crs": "EPSG:32633"}
    with rasterio.open("in/a.tif", "w", transform=transform, compress="jpeg", **profile) as dataset:
        dataset.write(hazy.transpose(2, 0, 1))
    dehaze_clear()
    with rasterio.open("in/a.tif") as source, rasterio.open("out/a.tif") as target:
        np.testing.assert_array_equal(target.read(), source.read())
    assert dehaze_clear().startswith("0 dehazed, 1 up to date")


def test_gain_map_is_copied_or_resized(dehaze_clear, hazy):
    gain_map = GainMap(hazy[::2, ::2, :1].copy(), (Block(APP1, XMP_HEADER + GAIN_MAP_XMP),))
    write_photo(Photo(hazy, gain_map=gain_map), "in/a.jpg")
    dehaze_clear("--strip_metadata")
    maps = [pyvips.Image.uhdrload(f"{name}/a.jpg").get("gainmap-data") for name in ("in", "out")]
    np.testing.assert_array_equal(*(Image.open(io.BytesIO(content)) for content in maps))
    dehaze_clear("--max_size=60", "--overwrite")
    assert read_photo("out/a.jpg").gain_map.pixels.shape == (21, 30, 1)


@pytest.mark.parametrize(
    ("flag", "name", "expected"),
    [
        ("--quality=95", "a.jpg", ("JPEG", (83, 121))),
        ("--format=png", "a.png", ("PNG", (83, 121))),
        ("--max_size=60", "a.jpg", ("JPEG", (41, 60))),
    ],
)
def test_flags_that_ask_for_another_encoding_are_obeyed(dehaze_clear, hazy, flag, name, expected):
    write_input("jpg", hazy)
    dehaze_clear(flag)
    with Image.open(f"out/{name}") as image:  # Only a copy is stored rotated.
        assert (image.format, image.size) == expected


def test_copy_is_not_up_to_date_for_an_explicit_default_quality(dehaze_clear, hazy):
    write_input("jpg", hazy)
    dehaze_clear()
    assert dehaze_clear("--quality=95").startswith("0 dehazed, 0 up to date, 1 failed")

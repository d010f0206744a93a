"""Sidecars follow their file, stay true, and never replace a user's file."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import ExifTags, Image
from rasterio.control import GroundControlPoint

pytestmark = pytest.mark.usefixtures("in_tmp_path")

WORLD_FILE = "0.5\n0.1\n0.2\n-0.5\n500000.25\n3999999.75\n"
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about=""
xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
xmlns:mwg-rs="http://www.metadataworkinggroup.com/schemas/regions/"
xmlns:stArea="http://ns.adobe.com/xmp/sType/Area#"
xmp:Rating="4" dc:format="image/jpeg" tiff:Orientation="{orientation}" exif:PixelXDimension="121">
<exif:PixelYDimension>83</exif:PixelYDimension>
<mwg-rs:Regions rdf:parseType="Resource"><mwg-rs:RegionList><rdf:Bag>
<rdf:li rdf:parseType="Resource">
<mwg-rs:Area stArea:x="0.2" stArea:y="0.3" stArea:w="0.1" stArea:h="0.4"/>
</rdf:li></rdf:Bag></mwg-rs:RegionList></mwg-rs:Regions>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


@pytest.fixture
def write_jpeg(hazy):
    def write(orientation=1):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        pixels = hazy.copy()
        pixels[16:24, 24:32] = (255, 0, 255)  # A landmark.
        Image.fromarray(pixels).save("in/a.jpg", exif=exif, quality=95)

    return write


def locate_landmark(path):
    """Return the world coordinates at which GDAL shows the landmark, and those of the corners."""
    with rasterio.open(path) as dataset:
        red, green, blue = dataset.read().astype(int)
        rows, columns = np.nonzero(np.minimum(red, blue) - green > 128)
        corners = [(x, y) for x in (0, dataset.width) for y in (0, dataset.height)]
        return (
            dataset.transform @ (columns.mean() + 0.5, rows.mean() + 0.5),
            sorted(dataset.transform @ corner for corner in corners),
        )


def test_sidecars_are_copied_unchanged_and_are_not_skipped(
    dehaze_synthetic, write_jpeg, write_video, read_tree
):
    write_jpeg()
    write_video("in/b.MP4")
    sidecars = {
        "a.xmp": XMP.format(orientation=1).encode(),
        "a.jpg.xmp": b"not XML",
        "a.jgw": WORLD_FILE.replace("\n", "\r\n").encode(),
        "a.prj": b"PROJCS",
        "b.SRT": b"GPS",
    }
    for name, content in sidecars.items():
        Path("in", name).write_bytes(content)
    Path("in/orphan.xmp").touch()
    assert dehaze_synthetic("in", "-o", "out")[1].startswith("2 dehazed, 0 up to date, 0 failed, 1")
    assert read_tree("out").items() > sidecars.items()
    assert len(read_tree("out")) == len(sidecars) + 2

    Path("out/a.jgw").unlink()  # As if the first run had been killed.
    assert dehaze_synthetic("in", "-o", "out")[1].startswith("0 dehazed, 2 up to date")
    assert read_tree("out").items() > sidecars.items()

    _, summary, _ = dehaze_synthetic("in", "-o", "out", "--strip_metadata", "--overwrite")
    assert "6 skipped" in summary
    assert read_tree("out").keys() == {"a.jpg", "b.MP4"}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_world_file_is_true_after_rotation_and_resizing(dehaze_synthetic, write_jpeg, orientation):
    write_jpeg(orientation)
    Path("in/a.jgw").write_text(WORLD_FILE)
    assert dehaze_synthetic("in/a.jpg", "-o", "b.png", "--max_size=60") == (0, "b.png\n", [])
    assert Path("b.pgw").exists()
    landmark, corners = locate_landmark("b.png")
    expected_landmark, expected_corners = locate_landmark("in/a.jpg")
    np.testing.assert_allclose(corners, expected_corners, atol=1e-6, rtol=0)
    np.testing.assert_allclose(landmark, expected_landmark, atol=0.5, rtol=0)


def test_world_file_as_windows_saves_it_gives_the_same_result(dehaze_synthetic, write_jpeg):
    write_jpeg()
    windows_text = "\ufeff" + WORLD_FILE.replace(".", ",").replace("\n", " \r\n\r\n")
    for name, text in (("b", WORLD_FILE), ("c", windows_text)):
        Path("in/a.jgw").write_bytes(text.encode())
        dehaze_synthetic("in/a.jpg", "-o", f"{name}.jpg", "--max_size=60")
    assert Path("b.jgw").read_bytes() == Path("c.jgw").read_bytes()


def test_malformed_world_file_is_not_copied_after_a_resize(dehaze_synthetic, write_jpeg):
    write_jpeg()
    Path("in/a.jgw").write_text("0.5\n0\n")
    _, _, (note,) = dehaze_synthetic("in/a.jpg", "-o", "b.jpg", "--max_size=60")
    assert note == "note: in/a.jgw was not copied: it has 2 values where 6 are expected"
    assert not Path("b.jgw").exists()


@pytest.mark.parametrize("has_control_points", [False, True])
def test_gdal_sidecar_is_resized_and_loses_its_statistics(
    dehaze_synthetic, hazy, has_control_points
):
    profile = {"width": 120, "height": 80, "count": 3, "dtype": "uint8", "crs": "EPSG:32633"}
    if has_control_points:
        profile["gcps"] = [GroundControlPoint(row=40, col=100, x=7, y=8)]
    else:
        profile["transform"] = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
    with warnings.catch_warnings(action="ignore"):
        with rasterio.open("in/a.png", "w", driver="PNG", **profile) as dataset:
            dataset.write(hazy[:80, :120].transpose(2, 0, 1))
        with rasterio.open("in/a.png") as dataset:
            dataset.stats()
        assert "STATISTICS_MEAN" in Path("in/a.png.aux.xml").read_text()
        dehaze_synthetic("in/a.png", "-o", "b.jpg", "--max_size=60")
        with rasterio.open("b.jpg") as dataset:
            assert "STATISTICS_MEAN" not in dataset.tags(1)
            if has_control_points:
                (point,), _ = dataset.gcps
                assert (point.row, point.col, point.x, point.y) == (20, 50, 7, 8)
            else:
                assert dataset.crs == "EPSG:32633"
                assert dataset.transform == rasterio.Affine(1, 0, 500_000, 0, -1, 4_000_000)


@pytest.mark.parametrize(
    ("file_orientation", "sidecar_orientation", "expected"),
    [
        (6, 6, "1 41 60 0.7 0.2 0.4 0.1"),
        (1, 6, "6 60 41 0.2 0.3 0.1 0.4"),  # The user has rotated it in a catalogue.
        (6, 3, "6 41 60 0.7 0.2 0.4 0.1"),
    ],
)
def test_xmp_describes_the_output(
    dehaze_synthetic, write_jpeg, exiftool, file_orientation, sidecar_orientation, expected
):
    write_jpeg(file_orientation)
    Path("in/a.jpg.xmp").write_text(XMP.format(orientation=sidecar_orientation))
    dehaze_synthetic("in", "-o", "out", "--max_size=60", "--format=png")
    tags = ["Rating", "Format", "Orientation", "ExifImageWidth", "ExifImageHeight"]
    tags += [f"RegionArea{name}" for name in "XYWH"]
    values = exiftool("-n", "-s3", *(f"-{tag}" for tag in tags), "out/a.png.xmp")
    assert values.decode().split() == ["4", "image/png", *expected.split()]


def test_overwrite_replaces_only_sidecars_that_dehaze_wrote(dehaze_synthetic, write_jpeg):
    write_jpeg()
    Path("in/a.jgw").write_text(WORLD_FILE)
    Path("in/a.xmp").write_text(XMP.format(orientation=1))
    dehaze_synthetic("in", "-o", "out", "--max_size=60")
    Path("out/a.xmp").write_text("the user's edits")
    _, _, (note,) = dehaze_synthetic("in", "-o", "out", "--overwrite")
    assert "out/a.xmp exists with other content" in note
    assert Path("out/a.jgw").read_text() == WORLD_FILE
    dehaze_synthetic("in", "-o", "out", "--overwrite", "--strip_metadata")
    assert Path("out/a.xmp").read_text() == "the user's edits"


@pytest.mark.parametrize("flag", ["--strip_metadata", "--max_size=60"])
def test_sidecar_that_input_and_output_share_is_kept(dehaze_synthetic, write_jpeg, flag):
    write_jpeg()
    Path("in/a.wld").write_text(WORLD_FILE)
    dehaze_synthetic("in/a.jpg", "-o", "in/a.png")
    assert dehaze_synthetic("in/a.jpg", "-o", "in/a.png", "--overwrite", flag)[0] == 0
    assert Path("in/a.wld").read_text() == WORLD_FILE


def test_xmp_follows_only_the_file_that_it_names(dehaze_synthetic, write_jpeg, hazy, exiftool):
    write_jpeg()
    Image.fromarray(hazy).save("in/a.tif")
    exiftool("-XMP-photoshop:SidecarForExtension=TIF", "in/a.xmp")
    assert dehaze_synthetic("in", "-o", "out", "--format=png")[2] == []
    assert [path.name for path in Path("out").glob("*.xmp")] == ["a.tif.xmp"]
    assert exiftool("-s3", "-SidecarForExtension", "out/a.tif.xmp").split() == [b"PNG"]


def test_sidecars_may_be_among_the_arguments(dehaze_synthetic, write_jpeg):
    write_jpeg()
    Path("in/a.xmp").write_text("ratings")
    assert dehaze_synthetic("in/*")[0] == 0
    assert Path("in/a_dehazed.xmp").read_text() == "ratings"
    assert dehaze_synthetic("in/*")[0] == 0
    status, _, (error,) = dehaze_synthetic("in/a.xmp")
    assert status == 1
    assert "not a photo or a video" in error


def test_outputs_keep_the_modification_time(dehaze_synthetic, write_jpeg, write_video):
    write_jpeg()
    write_video("in/b.mp4")
    Path("in/a.xmp").touch()
    time_ns = 1_500_000_000_123_456_000
    for path in Path("in").iterdir():
        os.utime(path, ns=(time_ns, time_ns))
    flags = ["in", "-o", "out", "--compare", "--transmission"]
    dehaze_synthetic(*flags)
    assert [path.stat().st_mtime_ns for path in Path("out").iterdir()] == [time_ns] * 5
    Path("in/a.jpg").touch()
    Path("out/b.mp4").touch()
    assert dehaze_synthetic(*flags)[1].startswith("0 dehazed, 2 up to date")

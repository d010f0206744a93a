"""--max_size, for photos and for video."""

from pathlib import Path

import av
import numpy as np
import pytest
import rasterio
from PIL import Image

pytestmark = pytest.mark.usefixtures("in_tmp_path")

BT601_MATRIX = 6


def test_every_output_is_the_full_size_result_scaled_down(dehaze_synthetic, hazy):
    Image.fromarray(hazy[:80, :120]).save("in/large.png")
    Image.fromarray(hazy[:50, :30]).save("in/small.png")
    dehaze_synthetic("in", "-o", "full")
    dehaze_synthetic("in", "-o", "out", "--max_size=60", "--compare", "--transmission")
    sizes = {path.stem: Image.open(path).size for path in Path("out").glob("large*")}
    assert sizes == {"large": (60, 40), "large_compare": (120, 40), "large_transmission": (60, 40)}
    expected = Image.open("full/large.png").reduce(2)
    np.testing.assert_allclose(Image.open("out/large.png"), expected, atol=1)
    np.testing.assert_array_equal(Image.open("out/small.png"), Image.open("full/small.png"))


def test_hidden_colours_do_not_bleed_into_visible_pixels(dehaze_synthetic):
    pixels = np.full((8, 8, 4), (100, 100, 100, 255), np.uint8)
    pixels[:, :3] = (255, 0, 0, 0)
    Image.fromarray(pixels).save("in/a.png")
    dehaze_synthetic("in", "-o", "out", "--max_size=4", "--strength=0")
    assert Image.open("out/a.png").getpixel((1, 0)) == (100, 100, 100, 128)


def test_metadata_states_the_new_size(dehaze_synthetic, hazy, exiftool):
    Image.fromarray(hazy[:80, :120]).save("in/a.jpg")
    old_and_new_values = {
        "EXIF:ExifImageWidth": (120, 60),
        "EXIF:ExifImageHeight": (80, 40),
        "EXIF:FocalPlaneXResolution": (3001, 1500.5),
        "XMP-drone-dji:CalibratedFocalLength": (3666.5, 1833.25),
        "XMP-tiff:ImageWidth": (120, 60),
        "XMP-GPano:CroppedAreaImageWidthPixels": (120, 60),
        "XMP-GPano:CroppedAreaImageHeightPixels": (80, 40),
        "XMP-GPano:FullPanoWidthPixels": (400, 200),
        "XMP-GPano:CroppedAreaTopPixels": (30, 15),
    }
    assignments = [f"-{tag}={old}" for tag, (old, _) in old_and_new_values.items()]
    exiftool(*assignments, "-DewarpData=2026-01-01;3700,3600,-8,2,-0.1,0.2", "in/a.jpg")
    dehaze_synthetic("in/a.jpg", "-o", "b.jpg", "--max_size=60")
    values = exiftool("-n", "-s3", *(f"-{tag}" for tag in old_and_new_values), "b.jpg").split()
    assert list(map(float, values)) == [new for _, new in old_and_new_values.values()]
    date, _, dewarp_values = exiftool("-s3", "-DewarpData", "b.jpg").partition(b";")
    assert date == b"2026-01-01"
    assert list(map(float, dewarp_values.split(b","))) == [1850, 1800, -4, 1, -0.1, 0.2]


@pytest.mark.parametrize("nodata", [None, 0])
def test_geotiff_covers_the_same_area(dehaze_synthetic, hazy, nodata):
    transform = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
    profile = {"width": 121, "height": 83, "count": 3, "dtype": "uint8", "crs": "EPSG:32633"}
    with rasterio.open("in/a.tif", "w", transform=transform, nodata=nodata, **profile) as dataset:
        dataset.write(hazy.transpose(2, 0, 1))
    dehaze_synthetic("in", "-o", "out", "--max_size=50")
    with rasterio.open("in/a.tif") as source, rasterio.open("out/a.tif") as target:
        assert (target.shape, target.nodata) == ((34, 50), nodata)
        np.testing.assert_allclose(target.bounds, source.bounds, atol=1e-6, rtol=0)


def test_video_is_scaled_to_even_sides_and_keeps_its_colours(dehaze_synthetic, write_video):
    write_video("in/a.mp4")
    assert dehaze_synthetic("in", "-o", "out", "--max_size=63", "--strength=0")[0] == 0
    with av.open("in/a.mp4") as source, av.open("out/a.mp4") as target:
        source_frame = next(source.decode(video=0))
        frames = list(target.decode(video=0))
    assert [(frame.width, frame.height) for frame in frames] == [(62, 42)] * 4
    assert (frames[0].format.name, frames[0].colorspace) == ("yuv420p", BT601_MATRIX)
    means = [frame.to_ndarray(format="rgb24").mean((0, 1)) for frame in (frames[0], source_frame)]
    np.testing.assert_allclose(*means, atol=1)

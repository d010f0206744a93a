"""Camera RAW files, from the mosaic to the command's output."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from dehazing.imaging import colour
from dehazing.imaging.pixels import from_float, to_float
from dehazing.photos import read_rgb

XYZ_TO_SRGB = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]  # In 1 / 10,000.


@pytest.fixture
def dng_path(tmp_path, image):
    """A Bayer mosaic from a camera with sRGB's primaries, under an illuminant with little red."""
    light = colour.SRGB.transfer.decode(to_float(image)) * [0.5, 1, 0.8]
    rows, columns = np.indices(light.shape[:2])
    mosaic = from_float(light[rows, columns, rows % 2 + columns % 2], np.uint16)
    matrix_rationals = [term for value in XYZ_TO_SRGB for term in (value, 10_000)]
    tags = [
        (271, "s", 0, "Lens Co", True),  # Make
        (274, "H", 1, 6, True),  # Orientation
        (33421, "H", 2, (2, 2), True),  # CFARepeatPatternDim
        (33422, "B", 4, (0, 1, 1, 2), True),  # CFAPattern
        (50706, "B", 4, (1, 4, 0, 0), True),  # DNGVersion
        (50721, "2i", 9, matrix_rationals, True),  # ColorMatrix1
        (50728, "2I", 3, (5, 10, 10, 10, 8, 10), True),  # AsShotNeutral
    ]
    path = tmp_path / "card/a.DNG"
    path.parent.mkdir()
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)
    return path


def test_raw_is_developed_upright_with_the_cameras_white_balance(dng_path, image):
    for path in (dng_path, dng_path.with_suffix(".tif")):
        path.write_bytes(dng_path.read_bytes())
        pixels = read_rgb(path)
        channel_gains = to_float(pixels).mean(axis=(0, 1)) / image.mean(axis=(0, 1))
        assert channel_gains.max() / channel_gains.min() < 1.02
        assert pixels.shape == (370, 250, 3)


def test_raw_and_jpeg_pair_gives_two_outputs(dng_path, image, dehaze_synthetic, field_model):
    Image.fromarray(image).save(dng_path.with_suffix(".jpg"))
    assert dehaze_synthetic(dng_path.parent)[0] == 0
    output_directory = dng_path.parent.with_name("card_dehazed")
    assert {path.name for path in output_directory.iterdir()} == {"a.jpg", "a.tif"}
    with tifffile.TiffFile(output_directory / "a.tif") as file:
        np.testing.assert_array_equal(file.asarray(), field_model(read_rgb(dng_path)))
        tags = {tag.name: tag.value for tag in file.pages[0].tags}
    assert tags["Make"] == "Lens Co"
    assert tags["Orientation"] == 1
    assert "DNGVersion" not in tags
    jpeg_directory = output_directory / "jpegs"
    assert dehaze_synthetic(dng_path.parent, "--format=jpg", "-o", jpeg_directory)[0] == 0
    assert {path.name for path in jpeg_directory.iterdir()} == {"a.jpg", "a.DNG.jpg"}


def test_truncated_raw_is_an_error(dng_path, dehaze_synthetic):
    dng_path.write_bytes(dng_path.read_bytes()[:50_000])
    status, _, errors = dehaze_synthetic(dng_path)
    assert status == 1
    assert "not a readable camera RAW" in errors[-1]

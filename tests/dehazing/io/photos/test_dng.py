"""DNG features that LibRaw omits, compared with equivalent DNGs that do not use them."""

import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
import rawpy
import tifffile
from scipy import ndimage

from dehazing import DehazingError
from dehazing.imaging import colour
from dehazing.io.photos import dng_opcodes, raw
from dehazing.photos import read_photo

HEIGHT = 96
WIDTH = 128
WHITE_LEVEL = 16383
XYZ_TO_SRGB = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
ROWS = np.indices((HEIGHT, WIDTH))[0]
COLUMNS = np.indices((HEIGHT, WIDTH))[1]
CFA_COLOURS = ROWS % 2 + COLUMNS % 2
JPEG_XL_OPTIONS = {"compression": 52546, "compressionargs": {"lossless": True}}

# Tag codes.
MAKE = 271
ORIENTATION = 274
CFA_REPEAT_PATTERN_DIM = 33421
CFA_PATTERN = 33422
DNG_VERSION = 50706
LINEARIZATION_TABLE = 50712
BLACK_LEVEL_REPEAT = 50713
BLACK_LEVEL = 50714
WHITE_LEVEL_TAG = 50717
DEFAULT_SCALE = 50718
CROP_ORIGIN = 50719
CROP_SIZE = 50720
COLOUR_MATRIX_1 = 50721
AS_SHOT_NEUTRAL = 50728
ACTIVE_AREA = 50829
ROW_INTERLEAVE_FACTOR = 50975
OPCODE_LIST_2 = 51009
OPCODE_LIST_3 = 51022

# Opcode identifiers.
WARP_RECTILINEAR = 1
FIX_VIGNETTE_RADIAL = 3
MAP_POLYNOMIAL = 8
GAIN_MAP = 9


@pytest.fixture(scope="module")
def light(scene):
    """Return H×W×3 linear values above black."""
    image = cv2.resize(scene.hazy, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    return 0.8 * WHITE_LEVEL * colour.SRGB.transfer.decode(image / 255)


@pytest.fixture
def write_dng(tmp_path):
    """Return a function that writes a DNG as cameras do, with the raw image in a SubIFD."""

    def write_file(samples, raw_tags=(), orientation=1, byteorder="<", **options):
        path = tmp_path / "photo.dng"
        file_tags = [
            (MAKE, "s", 0, "Test"),
            (ORIENTATION, "H", 1, orientation),
            (DNG_VERSION, "B", 4, (1, 4, 0, 0)),
            (COLOUR_MATRIX_1, "2i", 9, [term for value in XYZ_TO_SRGB for term in (value, 10_000)]),
            (AS_SHOT_NEUTRAL, "2I", 3, (1, 1) * 3),
        ]
        is_mosaic = samples.ndim == 2
        is_float = samples.dtype == np.float16
        sample_count = np.atleast_3d(samples).shape[2]
        raw_tags = [*raw_tags, (WHITE_LEVEL_TAG, "I", sample_count, (WHITE_LEVEL,) * sample_count)]
        if is_mosaic:
            raw_tags += [
                (CFA_REPEAT_PATTERN_DIM, "H", 2, (2, 2)),
                (CFA_PATTERN, "B", 4, (0, 1, 1, 2)),
            ]
        with tifffile.TiffWriter(path, byteorder=byteorder) as writer:
            thumbnail = np.zeros((8, 8, 3), np.uint8)
            writer.write(thumbnail, subfiletype=1, subifds=1, extratags=file_tags, metadata=None)
            writer.write(
                np.squeeze(samples if is_float else np.rint(samples).astype(np.uint16)),
                photometric="cfa" if is_mosaic else "linear_raw",
                planarconfig=None if sample_count == 1 else "contig",
                extratags=raw_tags,
                metadata=None,
                **options,
            )
        return path

    return write_file


def make_mosaic(light):
    return light[ROWS, COLUMNS, CFA_COLOURS]


def make_opcode_tag(tag_code, *opcodes):
    content = struct.pack(">I", len(opcodes))
    for identifier, parameters in opcodes:
        content += struct.pack(">4I", identifier, 0x01030000, 0, len(parameters)) + parameters
    return (tag_code, 7, len(content), content)


def make_gain_map(points, top=0, left=0, pitch=1):
    row_count, column_count, plane_count = points.shape
    area = struct.pack(">8I", top, left, HEIGHT, WIDTH, 0, plane_count, pitch, pitch)
    spacings = 1 / (row_count - 1), 1 / (column_count - 1)
    grid = struct.pack(">2I4dI", row_count, column_count, *spacings, 0, 0, plane_count)
    return GAIN_MAP, area + grid + points.astype(">f4").tobytes()


def interpolate_gains(points):
    """Sample the 2-D `points` at every pixel centre, with SciPy."""
    rows = (ROWS + 0.5) / HEIGHT * (points.shape[0] - 1)
    columns = (COLUMNS + 0.5) / WIDTH * (points.shape[1] - 1)
    return ndimage.map_coordinates(points, [rows, columns], order=1)


def assert_same_image(actual, expected):
    """Allow for the rounding of shaded samples, which can change the demosaicing direction."""
    assert actual.shape == expected.shape
    assert np.abs(actual / 257 - expected / 257).mean() < 0.2


def test_per_channel_gain_maps_respect_black_levels_and_active_area(write_dng, light):
    black_levels = np.array([[500, 520], [540, 560]])
    black = black_levels[ROWS % 2, COLUMNS % 2]
    tags = [
        (BLACK_LEVEL_REPEAT, "H", 2, (2, 2)),
        (BLACK_LEVEL, "H", 4, black_levels.ravel().tolist()),
        (ACTIVE_AREA, "H", 4, (4, 10, 4 + HEIGHT, 10 + WIDTH)),
    ]
    margins = ((4, 2), (10, 6))
    expected = read_photo(write_dng(np.pad(make_mosaic(light) + black, margins), tags)).pixels
    shaded = make_mosaic(light)
    opcodes = []
    rng = np.random.default_rng(0)
    for top, left in np.ndindex(2, 2):
        points = rng.uniform(1, 3, (5, 7, 1))
        shaded[top::2, left::2] /= interpolate_gains(points[..., 0])[top::2, left::2]
        opcodes.append(make_gain_map(points, top, left, pitch=2))
    tags.append(make_opcode_tag(OPCODE_LIST_2, *opcodes))
    assert_same_image(read_photo(write_dng(np.pad(shaded + black, margins), tags)).pixels, expected)


@pytest.mark.parametrize(
    ("to_samples", "tag_code"),
    [(make_mosaic, OPCODE_LIST_3), (np.asarray, OPCODE_LIST_2), (np.asarray, OPCODE_LIST_3)],
)
def test_gain_map_with_three_planes_is_applied(write_dng, light, to_samples, tag_code, monkeypatch):
    monkeypatch.setattr("dehazing.imaging.threads.VALUES_PER_STRIP", 7 * WIDTH)
    expected = read_photo(write_dng(to_samples(light), orientation=6)).pixels
    points = np.random.default_rng(0).uniform(1, 3, (4, 6, 3))
    gains = np.dstack([interpolate_gains(points[..., plane]) for plane in range(3)])
    tags = [make_opcode_tag(tag_code, (WARP_RECTILINEAR, bytes(68)), make_gain_map(points))]
    path = write_dng(to_samples(light / gains), tags, orientation=6)
    assert_same_image(read_photo(path).pixels, expected)


def test_gain_map_is_applied_to_a_monochrome_sensor(write_dng, light):
    expected = read_photo(write_dng(light[..., :1])).pixels
    points = np.random.default_rng(0).uniform(1, 3, (4, 6, 1))
    shaded = light[..., :1] / interpolate_gains(points[..., 0])[..., None]
    tags = [make_opcode_tag(OPCODE_LIST_2, make_gain_map(points))]
    assert_same_image(read_photo(write_dng(shaded, tags)).pixels, expected)


def test_radial_vignette_is_corrected(write_dng, light):
    expected = read_photo(write_dng(make_mosaic(light))).pixels
    distances = np.hypot(COLUMNS + 0.5 - 0.4 * WIDTH, ROWS + 0.5 - 0.5 * HEIGHT)
    radii = distances / np.hypot(0.6 * WIDTH, 0.5 * HEIGHT)
    gains = 1 + 1.2 * radii**2 + 0.5 * radii**10
    parameters = struct.pack(">7d", 1.2, 0, 0, 0, 0.5, 0.4, 0.5)
    tags = [make_opcode_tag(OPCODE_LIST_3, (FIX_VIGNETTE_RADIAL, parameters))]
    assert_same_image(read_photo(write_dng(make_mosaic(light) / gains, tags)).pixels, expected)


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        ([(GAIN_MAP, bytes(20))], "truncated"),
        ([(GAIN_MAP, make_gain_map(np.ones((3, 3, 1)))[1][:-4])], "32 bytes for 3×3×1"),
        ([make_gain_map(np.full((3, 3, 1), np.nan))], "not finite"),
        ([make_gain_map(np.ones((3, 3, 1)), pitch=0)], "pitch 0"),
        ([make_gain_map(np.ones((2, 2, 1)))] * 1000, "over the limit"),
    ],
)
def test_damaged_opcodes_are_rejected(write_dng, light, opcodes, message):
    with pytest.raises(DehazingError, match=message):
        read_photo(write_dng(make_mosaic(light), [make_opcode_tag(OPCODE_LIST_2, *opcodes)]))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_default_crop_is_relative_to_the_active_area(write_dng, light, orientation):
    tags = [(ACTIVE_AREA, "H", 4, (4, 10, HEIGHT, WIDTH))]
    uncropped = read_photo(write_dng(make_mosaic(light), tags)).pixels
    tags += [(CROP_ORIGIN, "2I", 2, (6, 2, 14, 2)), (CROP_SIZE, "H", 2, (100, 60))]
    cropped = read_photo(write_dng(make_mosaic(light), tags, orientation)).pixels
    crop = uncropped[7:67, 3:103]
    transposed = crop.swapaxes(0, 1)
    oriented = [crop, crop[:, ::-1], crop[::-1, ::-1], crop[::-1]]
    oriented += [transposed, transposed[:, ::-1], transposed[::-1, ::-1], transposed[::-1]]
    np.testing.assert_array_equal(cropped, oriented[orientation - 1])
    assert cropped.flags.c_contiguous


def test_default_crop_is_scaled_with_non_square_pixels(write_dng, light):
    tags = [(DEFAULT_SCALE, "2I", 2, (2, 1, 1, 1)), (CROP_SIZE, "H", 2, (100, 60))]
    assert read_photo(write_dng(make_mosaic(light), tags)).pixels.shape == (60, 200, 3)


def test_default_crop_outside_the_image_is_ignored(write_dng, light):
    tags = [(CROP_ORIGIN, "H", 2, (500, 500)), (CROP_SIZE, "H", 2, (100, 60))]
    assert read_photo(write_dng(make_mosaic(light), tags)).pixels.shape == (HEIGHT, WIDTH, 3)


@pytest.mark.parametrize("to_samples", [make_mosaic, np.asarray])
@pytest.mark.parametrize(
    "layout", [{"tile": (64, 48)}, {"rowsperstrip": 40}, {"tile": (64, 48), "byteorder": ">"}]
)
def test_jpeg_xl_gives_the_pixels_of_an_uncompressed_dng(write_dng, light, to_samples, layout):
    expected = read_photo(write_dng(to_samples(light))).pixels
    path = write_dng(to_samples(light), **JPEG_XL_OPTIONS, **layout)
    np.testing.assert_array_equal(read_photo(path).pixels, expected)


def test_10_bit_jpeg_xl_passes_through_its_linearization_table(write_dng, light):
    table = np.rint(WHITE_LEVEL * np.linspace(0, 1, 1024) ** 2).astype(np.uint16)
    codes = np.searchsorted(table, light)
    expected = read_photo(write_dng(table[codes])).pixels
    tags = [(LINEARIZATION_TABLE, "H", len(table), table.tolist())]
    path = write_dng(codes, tags, bitspersample=10, tile=(64, 48), **JPEG_XL_OPTIONS)
    np.testing.assert_array_equal(read_photo(path).pixels, expected)


@pytest.mark.parametrize(
    ("dtype", "tags"),
    [
        (np.float16, []),
        (np.uint16, [(ROW_INTERLEAVE_FACTOR, "H", 1, 2)]),
        (np.uint16, [make_opcode_tag(OPCODE_LIST_2, (MAP_POLYNOMIAL, bytes(52)))]),
    ],
)
def test_unsupported_jpeg_xl_variants_are_rejected(write_dng, light, dtype, tags):
    with pytest.raises(DehazingError, match=r"JPEG XL.*not supported"):
        read_photo(write_dng(light.astype(dtype), tags, **JPEG_XL_OPTIONS))


def test_truncated_jpeg_xl_is_rejected(write_dng, light):
    path = write_dng(light, tile=(64, 48), **JPEG_XL_OPTIONS)
    content = path.read_bytes()
    for size in [len(content) - 1, *np.random.default_rng(0).integers(8, len(content), 20)]:
        path.write_bytes(content[:size])
        with pytest.raises(DehazingError):
            raw.read_file(path)


@pytest.mark.parametrize("error_type", [TypeError, KeyError, rawpy.LibRawOutOfOrderCallError])
def test_programming_error_is_not_reported_as_damage(write_dng, light, monkeypatch, error_type):
    def raise_error(*arguments):
        raise error_type("programming error")

    monkeypatch.setattr(dng_opcodes.GainMap, "multiply_gains", raise_error)
    tags = [make_opcode_tag(OPCODE_LIST_2, make_gain_map(np.ones((2, 2, 1))))]
    with pytest.raises(error_type, match="programming error"):
        raw.read_file(write_dng(make_mosaic(light), tags))


FORK_SCRIPT = """
import multiprocessing, sys, threading
import numpy as np
from dehazing.io.photos import exiv
from dehazing.photos import read_photo

expected = read_photo(sys.argv[1]).pixels
exiv._LOCK.acquire()  # As if another thread were reading metadata during the fork.
threading.Timer(0.2, exiv._LOCK.release).start()
multiprocessing.set_start_method("fork")
with multiprocessing.Pool(1) as pool:
    photo = pool.apply_async(read_photo, sys.argv[1:]).get(timeout=60)
np.testing.assert_array_equal(photo.pixels, expected)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="fork is supported only on Linux")
def test_raw_is_read_after_a_fork(write_dng, light, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    path = write_dng(make_mosaic(light))
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", FORK_SCRIPT, path]
    assert subprocess.run(command, check=False).returncode == 0

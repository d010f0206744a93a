"""TIFF's compressions, sample layouts and structural damage. Pillow's libtiff is the reference."""

import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from dehazing import DehazingError
from dehazing.photos import read_photo, read_rgb

ORIENTATION = 274
IMAGE_SOURCE_DATA = 37724
GDAL_NODATA = 42113


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.tif"


def overwrite_tag(path, name, transform_value):
    with tifffile.TiffFile(path, mode="r+b") as file:
        tag = file.pages[0].tags[name]
        tag.overwrite(transform_value(tag.value))


@pytest.mark.parametrize("compression", ["none", "lzw", "zlib", "zstd", "lzma", "lerc", "packbits"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (32, 48)}])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_lossless_compressions_decode_exactly(path, hazy, compression, layout, dtype):
    pixels = hazy.astype(dtype)
    tifffile.imwrite(path, pixels, photometric="rgb", compression=compression, **layout)
    photo = read_photo(path)
    np.testing.assert_array_equal(photo.pixels, pixels, strict=True)
    assert photo.bits == 8 * pixels.itemsize


@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "predictor": 2, "tile": (32, 32)}])
def test_big_endian_planes_are_interleaved(path, hazy, options):
    pixels = hazy.astype(np.uint16) * 200
    tifffile.imwrite(path, pixels.transpose(2, 0, 1), byteorder=">", photometric="rgb", **options)
    np.testing.assert_array_equal(read_photo(path).pixels, pixels, strict=True)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "tiff_lzw") for mode in ("1", "L", "LA", "P", "RGBA")),
        ("1", "group4"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
    ],
)
def test_photometrics_match_pillow(path, hazy, mode, compression):
    Image.fromarray(hazy).convert(mode).save(path, compression=compression, dpi=(254, 127))
    photo = read_photo(path)
    with Image.open(path) as image:
        np.testing.assert_array_equal(photo.pixels, image.convert("RGB"))
    assert photo.grey == (mode in ("1", "L", "LA"))
    assert (photo.alpha is not None) == mode.endswith("A")
    assert photo.metadata.pixels_per_mm == pytest.approx((10, 5))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "YCbCr"])
def test_orientation_is_applied(path, hazy, mode, orientation):
    image = Image.fromarray(hazy)
    image.convert(mode).save(path, compression="tiff_lzw", tiffinfo={ORIENTATION: orientation})
    image.getexif()[ORIENTATION] = orientation
    assert np.abs(read_rgb(path).astype(int) - ImageOps.exif_transpose(image)).max() <= 3


@pytest.mark.parametrize("compression", ["raw", "lzw", "deflate"])
def test_subsampled_ycbcr_is_upsampled(tmp_path, path, hazy, compression):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    source = tmp_path / "in.png"
    Image.fromarray(hazy).save(source)
    options = ["-pix_fmt", "yuv420p", "-compression_algo", compression]
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options, path], check=True)
    assert np.abs(read_rgb(path).astype(int) - hazy).mean() < 3


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_packed_samples_span_their_dtype(path, bits, photometric):
    dtype = np.uint8 if bits < 8 else np.uint16
    samples = np.array([[0, 2**bits - 1, (2**bits - 1) // 3]], dtype)
    tifffile.imwrite(path, samples, bitspersample=bits, photometric=photometric)
    photo = read_photo(path)
    white = np.iinfo(dtype).max
    expected = np.array([0, white, white // 3])
    if photometric == "miniswhite":
        expected = white - expected
    np.testing.assert_array_equal(photo.pixels[0, :, 0], expected)
    assert photo.bits == max(bits, 8)


def test_premultiplied_alpha_becomes_straight(path, hazy):
    alpha = np.full(hazy.shape[:2], 128, np.uint8)
    tifffile.imwrite(path, np.dstack([hazy // 2, alpha]), extrasamples=["assocalpha"])
    assert np.abs(read_rgb(path).astype(int) - hazy).max() <= 2


@pytest.mark.parametrize("planar_config", ["contig", "separate"])
def test_three_minisblack_channels_are_read_as_rgb(path, hazy, dehaze, planar_config):
    pixels = hazy.astype(np.uint16) * 257
    stored = pixels if planar_config == "contig" else pixels.transpose(2, 0, 1)
    tifffile.imwrite(path, stored, photometric="minisblack", planarconfig=planar_config)
    assert dehaze(path, "--model=dcp", "--strength=0")[0] == 0
    result = tifffile.imread(path.with_stem("in_dehazed"))
    np.testing.assert_array_equal(result, pixels, strict=True)


@pytest.mark.parametrize("compression", ["none", "lzw", "packbits", "zlib", "zstd", "lzma", "lerc"])
def test_short_tile_inside_the_file_is_rejected(path, hazy, compression):
    tifffile.imwrite(path, hazy, compression=compression, tile=(32, 32))
    overwrite_tag(path, "TileByteCounts", lambda counts: (counts[0] // 2, *counts[1:]))
    with pytest.raises(DehazingError, match="not a readable image"):
        read_photo(path)


@pytest.mark.parametrize("mode", ["RGB", "YCbCr"])
@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "jpeg"])
def test_short_strip_inside_the_file_is_rejected(path, hazy, mode, compression):
    Image.fromarray(hazy).convert(mode).save(path, compression=compression)
    overwrite_tag(path, "StripByteCounts", lambda counts: (counts[0] // 2, *counts[1:]))
    with pytest.raises(DehazingError, match="not a readable image"):
        read_photo(path)


@pytest.mark.parametrize("row_count", [90, 400])
def test_height_beyond_the_data_is_rejected(path, hazy, row_count):
    tifffile.imwrite(path, hazy, compression="zlib", rowsperstrip=16)
    overwrite_tag(path, "ImageLength", lambda _: row_count)
    with pytest.raises(DehazingError, match="not a readable image"):
        read_photo(path)


def test_omitted_tiles_need_a_nodata_value(path, hazy):
    def write_sparse_tiff(extra_tags):
        tifffile.imwrite(path, hazy[:32, :64], tile=(32, 32), extratags=extra_tags)
        for name in ("TileOffsets", "TileByteCounts"):
            overwrite_tag(path, name, lambda values: (0, values[1]))

    write_sparse_tiff([(GDAL_NODATA, "s", 0, "7")])
    np.testing.assert_array_equal(
        read_rgb(path), np.hstack([np.full((32, 32, 3), 7), hazy[:32, 32:64]])
    )
    write_sparse_tiff([])
    with pytest.raises(DehazingError, match="tile is empty"):
        read_photo(path)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((8, 8, 6), np.uint8), "6 channels of MINISBLACK"),
        (np.zeros((8, 8, 3), np.int16), "int16"),
        (np.zeros((8, 8, 3), np.uint32), "uint32"),
    ],
)
def test_error_names_the_unsupported_sample_format(path, samples, message):
    tifffile.imwrite(path, samples, photometric="minisblack", planarconfig="contig")
    with pytest.raises(DehazingError, match=message):
        read_photo(path)


def test_huge_tiles_of_a_small_image_are_rejected(path, hazy):
    tifffile.imwrite(path, hazy, compression="zstd", tile=(128, 128))
    for name in ("TileWidth", "TileLength"):
        overwrite_tag(path, name, lambda _: 32_768)
    with pytest.raises(DehazingError, match="tiles are too large"):
        read_photo(path)


@pytest.mark.parametrize("layout", ["thumbnail last", "thumbnail first", "pyramid", "layers"])
def test_only_the_full_size_page_is_read(path, hazy, layout):
    main_page = {"data": hazy}
    thumbnail_page = {"data": hazy[::8, ::8]}
    expected_dropped = ()
    if layout != "thumbnail last":
        thumbnail_page["subfiletype"] = tifffile.FILETYPE.REDUCEDIMAGE
    if layout == "pyramid":
        main_page["subifds"] = 1
    if layout == "layers":
        layer_data = bytes(30_000_000)
        main_page["extratags"] = [
            (IMAGE_SOURCE_DATA, tifffile.DATATYPE.UNDEFINED, None, layer_data, True)
        ]
        expected_dropped = ("layers",)
    pages = [main_page, thumbnail_page]
    if layout == "thumbnail first":
        pages.reverse()
    with tifffile.TiffWriter(path) as writer:
        for page in pages:
            writer.write(photometric="rgb", metadata=None, **page)
    photo = read_photo(path)
    np.testing.assert_array_equal(photo.pixels, hazy)
    assert photo.dropped == expected_dropped


def test_large_single_strip_is_decoded(path):
    pixels = np.full((4000, 5000, 3), 1000, np.uint16)
    options = {"compression": "zlib", "compressionargs": {"level": 1}, "rowsperstrip": 4000}
    tifffile.imwrite(path, pixels, **options)
    assert np.array_equal(read_photo(path).pixels, pixels)

"""Rasters that are read by windows. The limits are lowered, so that small files take that path."""

import resource
import socket
import sys

import cv2
import numpy as np
import pytest
import rasterio
import tifffile

from dehazing.imaging.geometry import Size
from dehazing.io.photos import limits
from dehazing.pipeline import raster_estimation, raster_overview

pytestmark = [
    pytest.mark.usefixtures("by_windows"),
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]

TILES = {"tiled": True, "blockxsize": 32, "blockysize": 32}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--distance=1", "--neutral=1", "--brighten=0.5", "--keep_hue=0.5", "--exposure=0.3"],
        ["--strength=0.05"],  # The change is near the limit of visibility.
    ],
    ids=str,
)
@pytest.mark.parametrize("noise_sigma", [0, 4])
def test_result_does_not_depend_on_the_windows(
    monkeypatch, write_geotiff, dehaze_raster, read_samples, aerial, flags, noise_sigma
):
    image = cv2.GaussianBlur(aerial, (0, 0), 6)
    noise = np.random.default_rng(0).normal(0, noise_sigma, image.shape)
    source = write_geotiff(np.clip(image + noise, 0, 255).astype(np.uint8), **TILES)
    result = read_samples(dehaze_raster(source, *flags))
    monkeypatch.setattr(raster_overview, "WINDOW_SIZE", Size(512, 512))
    expected = read_samples(dehaze_raster(source, *flags))
    assert np.abs(result.astype(int) - expected).max() <= 1
    if noise_sigma and not flags:
        noisy = read_samples(dehaze_raster(source, "--denoise=0"))
        assert np.diff(result.astype(int), axis=1).std() < 0.8 * np.diff(noisy * 1.0, axis=1).std()


def test_one_tile_agrees_with_the_whole_image(
    monkeypatch, write_geotiff, dehaze_raster, read_samples, aerial
):
    monkeypatch.setattr(raster_overview, "MIN_CELLS_PER_SIDE", 256)
    monkeypatch.setattr(raster_estimation, "TILE_SIDE", 8192)
    source = write_geotiff(aerial, **TILES)
    result = read_samples(dehaze_raster(source, "--denoise=0"))
    monkeypatch.setattr(limits, "MAX_PIXELS", 10**6)
    expected = read_samples(dehaze_raster(source, "--denoise=0"))
    assert np.abs(result.astype(int) - expected).max() <= 1


def test_tiles_blend_without_a_step(write_geotiff, dehaze_raster, read_samples):
    ramp = np.linspace(20_000, 60_000, 900)[:, None] * [0.8, 0.9, 1]
    samples = np.broadcast_to(ramp.astype(np.uint16), (160, 900, 3))
    change = (read_samples(dehaze_raster(write_geotiff(samples))) * 1.0 - samples) / 257
    assert np.ptp(change) > 10
    assert np.abs(np.diff(change, axis=1)).max() < 1


def test_flat_area_is_dehazed_like_its_surroundings(
    write_geotiff, dehaze_raster, read_samples, aerial
):
    samples = np.tile(aerial, (1, 3, 1))
    samples[:, 250:650] = (110, 130, 150)  # A lake that is wider than a tile.
    lake = read_samples(dehaze_raster(write_geotiff(samples)))[:, 300:600]
    assert np.ptp(lake, axis=(0, 1)).max() <= 5


def test_overviews_and_strips_give_the_result_of_tiles(
    write_geotiff, dehaze_raster, read_samples, aerial
):
    samples = aerial[:200, :300]
    expected = read_samples(dehaze_raster(write_geotiff(samples, **TILES)))
    for options in ({"blockysize": 1}, {"blockysize": 200}, {"overview_factors": [2, 4, 8]}):
        target = dehaze_raster(write_geotiff(samples, compress="lzw", **options))
        assert np.abs(read_samples(target).astype(int) - expected).mean() < 0.5
        with rasterio.open(target) as dataset:
            assert dataset.block_shapes[0] == (512, 512)


@pytest.mark.parametrize("model", ["dcp", "drnet"])
def test_image_estimators_are_supported(write_geotiff, dehaze, read_samples, aerial, model):
    source = write_geotiff(aerial)
    assert dehaze(source, f"--model={model}", "-o", source.with_stem("out"))[0] == 0
    assert read_samples(source.with_stem("out")).std() > 1.1 * aerial.std()


def test_mask_spans_the_raster(tmp_path, write_geotiff, dehaze_raster, read_samples, aerial):
    mask = np.array([[0, 0, 255, 255], [0, 0, 128, 255]], np.uint8)
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    source = write_geotiff(aerial, **TILES)
    full_change = read_samples(dehaze_raster(source)) * 1.0 - aerial
    result = read_samples(dehaze_raster(source, f"--mask={tmp_path / 'mask.png'}"))
    weights = cv2.resize(mask / 255, aerial.shape[1::-1])[..., None]
    np.testing.assert_array_equal(result[:, :100], aerial[:, :100])
    assert np.abs(result - (aerial + weights * full_change)).max() <= 1.5


@pytest.mark.parametrize("compression", ["deflate", "jpeg"])
@pytest.mark.parametrize("trigger", ["input", "flag"])
def test_cog_is_written(
    monkeypatch, write_geotiff, dehaze_raster, read_samples, aerial, is_valid, compression, trigger
):
    samples = cv2.resize(aerial, None, fx=2, fy=2)
    mask = is_valid.repeat(2, axis=0).repeat(2, axis=1)
    if trigger == "input":
        source = write_geotiff(samples, mask, driver="COG", blocksize=128, compress=compression)
        target = dehaze_raster(source)
    else:
        monkeypatch.setattr(limits, "MAX_PIXELS", 10**6)
        source = write_geotiff(samples, mask, compress=compression)
        target = dehaze_raster(source, "--cog")
    with rasterio.open(source) as hazy, rasterio.open(target) as clear:
        assert clear.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (clear.crs, clear.bounds) == (hazy.crs, hazy.bounds)
        assert clear.compression == hazy.compression
        np.testing.assert_array_equal(clear.dataset_mask() > 0, mask)
    overview = read_samples(target, overview_level=0)
    expected = cv2.resize(read_samples(target), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert np.abs(overview * 1.0 - expected)[is_valid].mean() < 3
    assert np.abs(overview * 1.0 - aerial)[is_valid].mean() > 10
    assert sorted(source.parent.iterdir()) == [source, target]


@pytest.mark.parametrize("flags", [[], ["--cog"]])
def test_finished_output_is_up_to_date(tmp_path, write_geotiff, dehaze_synthetic, aerial, flags):
    target = tmp_path / "out" / write_geotiff(aerial, compress="deflate").name
    arguments = (tmp_path, "-o", target.parent)
    assert dehaze_synthetic(*arguments, *flags)[0] == 0
    inode = target.stat().st_ino
    assert dehaze_synthetic(*arguments, *flags)[0] == 0
    assert target.stat().st_ino == inode
    assert dehaze_synthetic(*arguments, *([] if flags else ["--cog"]))[0] == 1


@pytest.mark.parametrize("damage", ["truncated", "corrupt tile"])
def test_damaged_raster_leaves_no_output(write_geotiff, dehaze_synthetic, aerial, damage):
    source = write_geotiff(aerial, compress="deflate", overview_factors=[4], **TILES)
    with tifffile.TiffFile(source) as file:
        last_offset = file.pages[0].dataoffsets[-1]
    with source.open("r+b") as file:
        if damage == "truncated":
            file.truncate(last_offset)
        else:  # With an overview and no denoising, only rendering reads this tile.
            file.seek(last_offset)
            file.write(bytes(16))
    status, _, errors = dehaze_synthetic(source, "--denoise=0")
    assert status == 1
    assert f"{source}: not a readable image" in errors[0]
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize("flags", [[], ["--cog"]])
@pytest.mark.parametrize("size_fraction", [0.1, 0.9, 0.99])
def test_failed_write_leaves_no_output(
    write_geotiff, dehaze_synthetic, dehaze_raster, aerial, flags, size_fraction
):
    source = write_geotiff(aerial, compress="lzw", tiled=True, blockxsize=128, blockysize=128)
    target = dehaze_raster(source, *flags)
    max_bytes = int(size_fraction * target.stat().st_size)
    target.unlink()
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        status, _, errors = dehaze_synthetic(source, *flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert status == 1
    assert f"{target} could not be written" in errors[0]
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--format=png", "other than TIFF"),
        ("--compare", "--compare"),
        ("--bit_depth=16", "--bit_depth"),
        ("--max_size=100", "--max_size"),
    ],
)
def test_unsupported_flag_is_named(write_geotiff, dehaze_synthetic, aerial, flag, message):
    status, _, errors = dehaze_synthetic(write_geotiff(aerial), flag)
    assert status == 1
    assert message in errors[0]


def test_size_error_names_the_extra_if_it_is_missing(
    monkeypatch, write_geotiff, dehaze_synthetic, aerial
):
    source = write_geotiff(aerial)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    status, _, errors = dehaze_synthetic(source)
    assert status == 1
    assert "301×203 is over the limit" in errors[0]
    assert "dehazing[geo]" in errors[0]


def test_raster_over_the_windowed_limit_is_rejected(
    monkeypatch, write_geotiff, dehaze_synthetic, aerial
):
    monkeypatch.setattr(limits, "MAX_RASTER_PIXELS", 20_000)
    status, _, errors = dehaze_synthetic(write_geotiff(aerial))
    assert status == 1
    assert "over the limit" in errors[0]


def test_references_to_other_files_are_neither_followed_nor_copied(
    write_geotiff, dehaze_raster, aerial
):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"/vsicurl/http://127.0.0.1:{server.getsockname()[1]}/overview.tif"
        item = f'<Item name="OVERVIEW_FILE" domain="OVERVIEWS">{url}</Item>'
        source = write_geotiff(aerial)
        tag = (42112, "s", 0, f"<GDALMetadata>{item}</GDALMetadata>")
        tifffile.imwrite(source, aerial, extratags=[tag])
        with rasterio.Env(GDAL_HTTP_TIMEOUT=1):
            target = dehaze_raster(source, "--cog")
        with pytest.raises(BlockingIOError):
            server.accept()
    assert b"vsicurl" not in target.read_bytes()

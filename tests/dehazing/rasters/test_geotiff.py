"""What a GeoTIFF's result keeps, whether it is decoded whole or read by windows."""

import dataclasses

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from dehazing import DehazingError
from dehazing.imaging.geometry import Size
from dehazing.io.photos.raster_resizing import resize_raster
from dehazing.photos import read_photo, write_photo

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

TILES = {"tiled": True, "blockxsize": 64, "blockysize": 32}
FLOAT32_MINIMUM = float(np.finfo(np.float32).min)
FLOAT64_MINIMUM = float(np.finfo(np.float64).min)
RPCS = RPC(
    height_off=100,
    height_scale=500,
    lat_off=43.25,
    lat_scale=0.05,
    long_off=5.5,
    long_scale=0.07,
    line_off=101,
    line_scale=102,
    samp_off=150,
    samp_scale=151,
    line_num_coeff=[0.01, 0.1, -1, *[0] * 17],
    line_den_coeff=[1, *[0] * 19],
    samp_num_coeff=[0.02, 1, 0.1, *[0] * 17],
    samp_den_coeff=[1, *[0] * 19],
    err_bias=1.5,
    err_rand=0.5,
)
CONTROL_POINTS = [
    GroundControlPoint(row, column, 5e5 + column, 4e6 - row)
    for row, column in ((0, 0), (10, 290), (200, 30))
]


def convert_samples(image, dtype):
    if np.dtype(dtype).kind == "f":
        return ((image / 255) ** 2.2).astype(dtype)
    return image.astype(dtype) * (np.iinfo(dtype).max // 255)


def fill_invalid(samples, is_valid, value):
    return np.where(is_valid[..., None], samples, samples.dtype.type(value))


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        (np.uint8, 0),
        (np.uint8, 255),
        (np.uint16, 65535),
        (np.float32, np.nan),
        (np.float32, -9999),
        (np.float32, FLOAT32_MINIMUM),
        (np.float64, FLOAT64_MINIMUM),
    ],
)
def test_nodata_stays_and_does_not_affect_the_result(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, is_valid, dtype, nodata
):
    samples = convert_samples(aerial, dtype)
    source = write_geotiff(fill_invalid(samples, is_valid, nodata), nodata=nodata, **TILES)
    target = dehaze_raster(source, "--strength=2")
    result = read_samples(target)
    assert result.dtype == dtype
    np.testing.assert_array_equal(result[~is_valid], dtype(nodata))
    np.testing.assert_array_equal(read_samples(target, masks=True), np.dstack([is_valid] * 3))

    # The same scene, with its real pixels under an internal mask.
    expected = read_samples(
        dehaze_raster(write_geotiff(samples, is_valid, **TILES), "--strength=2")
    )
    np.testing.assert_allclose(expected[~is_valid], samples[~is_valid], rtol=1e-7)  # float32's.
    tolerance = 1e-6 if result.dtype.kind == "f" else 1
    np.testing.assert_allclose(result[is_valid], expected[is_valid] * 1.0, atol=tolerance)
    assert np.abs(result[is_valid] / samples[is_valid] - 1).mean() > 0.1


@pytest.mark.parametrize(("nodata", "exposure"), [(0, -3), (100, 0), (255, 1)])
def test_no_sample_becomes_or_stops_being_nodata(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, nodata, exposure
):
    samples = aerial.copy()
    samples[50:60, 50:60, 0] = nodata
    samples[100:103, 100:103] = [1, 2, 254]
    flags = ("--strength=2", f"--exposure={exposure}")
    unprotected = read_samples(dehaze_raster(write_geotiff(samples), *flags))
    assert ((unprotected == nodata) & (samples != nodata)).any()
    result = read_samples(dehaze_raster(write_geotiff(samples, nodata=nodata), *flags))
    np.testing.assert_array_equal(result == nodata, samples == nodata)
    assert np.abs(result.astype(int) - unprotected)[samples != nodata].max() <= 2


def test_undeclared_nan_in_one_band_stays(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, is_valid
):
    samples = convert_samples(aerial, np.float32)
    samples[~is_valid, 1] = np.nan
    result = read_samples(dehaze_raster(write_geotiff(samples)))
    np.testing.assert_array_equal(result[~is_valid], samples[~is_valid])
    assert np.isfinite(result[is_valid]).all()


@pytest.mark.parametrize(("dtype", "nodata"), [(np.uint8, 255), (np.float32, np.nan)])
@pytest.mark.parametrize("valid_rows", [0, 90])
def test_omitted_tiles_stay_nodata(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, dtype, nodata, valid_rows
):
    samples = convert_samples(aerial, dtype)
    samples[valid_rows:] = nodata
    source = write_geotiff(samples, nodata=nodata, sparse_ok=True, compress="deflate", **TILES)
    masks = read_samples(dehaze_raster(source), masks=True)
    assert masks[:valid_rows].all()
    assert not masks[valid_rows:].any()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compress": "lzw", "predictor": 2},
        {"compress": "packbits"},
        {"compress": "deflate", "interleave": "band", "bigtiff": "YES", **TILES},
        {"compress": "zstd", "predictor": 2, "endianness": "BIG", **TILES},
        {"compress": "lerc", **TILES},
        {"compress": "webp", "webp_lossless": True, **TILES},
        {"compress": "webp", **TILES},
        {"compress": "jpeg", **TILES},
        {"compress": "jpeg", "interleave": "band", **TILES},
        {"compress": "jpeg", "photometric": "ycbcr", **TILES},
        {"compress": "jpeg", "photometric": "ycbcr"},
    ],
    ids=str,
)
def test_storage_and_internal_mask_are_kept(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, is_valid, options
):
    source = write_geotiff(aerial, is_valid, **options)
    target = dehaze_raster(source, "--strength=0")
    with rasterio.open(source) as hazy, rasterio.open(target) as clear:
        keys = hazy.profile.keys() - (set() if "tiled" in options else TILES.keys())
        assert {key: clear.profile[key] for key in keys} == {key: hazy.profile[key] for key in keys}
        assert clear.profile["tiled"] or "tiled" not in options
        predictors = [
            dataset.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR") for dataset in (hazy, clear)
        ]
        assert predictors[0] == predictors[1]
        np.testing.assert_array_equal(clear.dataset_mask() > 0, is_valid)
    is_lossy = options.get("compress") in ("jpeg", "webp") and "webp_lossless" not in options
    error = np.abs(read_samples(target).astype(int) - read_samples(source)).mean()
    assert error <= (2 if is_lossy else 0)


def test_lossy_compression_is_replaced_if_it_would_alter_nodata(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, is_valid
):
    source = write_geotiff(fill_invalid(aerial, is_valid, 0), nodata=0, compress="jpeg", **TILES)
    np.testing.assert_array_equal(
        read_samples(dehaze_raster(source)) == 0, read_samples(source) == 0
    )


@pytest.mark.parametrize(
    ("band_names", "dtype"),
    [
        ("red green blue undefined", np.uint8),
        ("red green blue undefined undefined alpha", np.uint16),
        ("blue green red nir", np.uint16),
        ("gray undefined", np.uint8),
    ],
)
def test_only_the_colour_bands_change(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, band_names, dtype
):
    names = band_names.split()
    colour_names = ["gray"] if "gray" in names else ["red", "green", "blue"]
    colour_indices = [names.index(name) for name in colour_names]
    colours = convert_samples(aerial, dtype)[..., : len(colour_names)]
    samples = np.random.default_rng(0).integers(0, 200, (*aerial.shape[:2], len(names)), dtype)
    samples[..., colour_indices] = colours
    if "alpha" in names:
        samples[..., -1] += 1
    interpretations = tuple(ColorInterp[name] for name in names)

    def describe_bands(dataset):
        dataset.colorinterp = interpretations
        dataset.descriptions = names
        dataset.scales = [0.5] * len(names)
        dataset.update_tags(SURVEY="Zürich <north>")
        dataset.update_tags(1, STATISTICS_MEAN=150, WAVELENGTH=650)

    photometric = "rgb" if names[0] == "red" else "minisblack"
    target = dehaze_raster(write_geotiff(samples, edit=describe_bands, photometric=photometric))
    expected = samples.copy()
    expected[..., colour_indices] = read_samples(dehaze_raster(write_geotiff(colours)))
    np.testing.assert_array_equal(read_samples(target), expected)
    with rasterio.open(target) as dataset:
        assert dataset.colorinterp == interpretations
        assert dataset.descriptions == tuple(names)
        assert set(dataset.scales) == {0.5}
        assert dataset.tags()["SURVEY"] == "Zürich <north>"
        assert dataset.tags(1) == {"WAVELENGTH": "650"}


def test_12_bit_samples_keep_their_range(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, is_valid
):
    samples = fill_invalid(np.rint(aerial * (4095 / 255)).astype(np.uint16), is_valid, 65535)
    result = read_samples(dehaze_raster(write_geotiff(samples, nodata=65535)))[is_valid]
    expected = read_samples(dehaze_raster(write_geotiff(aerial, is_valid)))[is_valid]
    assert result.max() <= 4095
    assert np.abs(result * (255 / 4095) - expected).mean() < 1


@pytest.mark.parametrize("invalid_marker", ["nodata", "mask"])
def test_overviews_show_the_result(
    either_path, write_geotiff, dehaze_raster, read_samples, aerial, is_valid, invalid_marker
):
    is_valid = is_valid[:200, :300]
    samples = fill_invalid(aerial[:200, :300], is_valid, 255)
    marker = {"nodata": 255} if invalid_marker == "nodata" else {"mask": is_valid}
    target = dehaze_raster(write_geotiff(samples, overview_factors=[2, 4], **marker, **TILES))
    with rasterio.open(target) as dataset:
        assert dataset.overviews(1) == [2, 4]
    valid_samples = np.ma.array(read_samples(target), mask=~read_samples(target, masks=True))
    expected = valid_samples.reshape(100, 2, 150, 2, 3).mean(axis=(1, 3))
    assert np.abs(read_samples(target, overview_level=0) - expected).max() <= 1
    has_data = read_samples(target, masks=True, overview_level=0)
    np.testing.assert_array_equal(has_data, ~expected.mask)


@pytest.mark.parametrize("bigtiff", ["YES", "NO"])
def test_rpcs_and_control_points_are_kept(
    either_path, write_geotiff, dehaze_raster, aerial, bigtiff
):
    source = write_geotiff(aerial, transform=None, rpcs=RPCS, gcps=CONTROL_POINTS, bigtiff=bigtiff)
    with rasterio.open(dehaze_raster(source)) as dataset:
        assert dataset.rpcs == RPCS
        points, crs = dataset.gcps
    assert crs == "EPSG:32633"
    assert [(point.row, point.col, point.x, point.y) for point in points] == [
        (point.row, point.col, point.x, point.y) for point in CONTROL_POINTS
    ]


def test_strip_metadata_removes_the_location_but_not_nodata(
    either_path, write_geotiff, dehaze_raster, aerial
):
    source = write_geotiff(
        aerial, nodata=0, rpcs=RPCS, edit=lambda dataset: dataset.update_tags(SITE="Paris")
    )
    target = dehaze_raster(source, "--strip_metadata")
    assert b"Paris" not in target.read_bytes()
    with rasterio.open(target) as dataset:
        assert (dataset.crs, dataset.rpcs, dataset.nodata) == (None, None, 0)
        assert dataset.transform.is_identity


def test_nodata_index_of_a_palette_becomes_a_mask(
    write_geotiff, dehaze_raster, read_samples, aerial, is_valid
):
    palette = {index: (index, index, 255 - index, 255) for index in range(256)}
    source = write_geotiff(
        fill_invalid(aerial[..., :1], is_valid, 0),
        nodata=0,
        edit=lambda dataset: dataset.write_colormap(1, palette),
    )
    np.testing.assert_array_equal(read_samples(dehaze_raster(source), masks=True)[..., 2], is_valid)


def test_bit_depth_widens_all_bands_and_keeps_the_nodata_value(
    write_geotiff, dehaze_raster, read_samples, aerial, is_valid
):
    samples = fill_invalid(aerial[..., [0, 1, 2, 0]], is_valid, 255)
    source = write_geotiff(samples, nodata=255, photometric="rgb")
    target = dehaze_raster(source, "--bit_depth=16", "--compare")
    np.testing.assert_array_equal(read_samples(target, masks=True), np.dstack([is_valid] * 4))
    np.testing.assert_array_equal(read_samples(target)[is_valid, 3] / 257, samples[is_valid, 3])


def test_fill_values_do_not_affect_the_srgb_rendering(write_geotiff, aerial, is_valid):
    samples = fill_invalid(convert_samples(aerial, np.float32), is_valid, 9999)
    displayed = read_photo(write_geotiff(samples, nodata=9999)).displayed()
    assert np.abs(displayed / 257 - aerial)[is_valid].mean() < 2


def test_other_formats_report_what_they_omit(tmp_path, write_geotiff, aerial, is_valid):
    samples = fill_invalid(convert_samples(aerial[..., [0, 1, 2, 0]], np.float32), is_valid, np.nan)
    photo = read_photo(write_geotiff(samples))
    assert write_photo(photo, tmp_path / "out.png") == ["extra bands"]
    with Image.open(tmp_path / "out.png") as image:
        np.testing.assert_array_equal(np.array(image)[..., 3] > 0, is_valid)
    assert write_photo(photo, tmp_path / "out.jpg") == ["extra bands", "the mask of valid pixels"]
    with pytest.raises(DehazingError, match="raster=None"):
        write_photo(dataclasses.replace(photo, pixels=aerial[:9], alpha=None), tmp_path / "out.tif")


@pytest.mark.parametrize("raster_type", ["Area", "Point"])
@pytest.mark.parametrize("rotation_degrees", [0, 30])
def test_resized_raster_covers_the_same_ground(
    tmp_path, write_geotiff, aerial, raster_type, rotation_degrees
):
    transform = rasterio.Affine(2, 0, 5e5, 0, -2, 4e6) @ rasterio.Affine.rotation(rotation_degrees)
    source = write_geotiff(
        aerial,
        transform=transform,
        rpcs=RPCS,
        edit=lambda dataset: dataset.update_tags(AREA_OR_POINT=raster_type),
    )
    write_photo(resize_raster(read_photo(source), Size(100, 67)), tmp_path / "small.tif")
    with rasterio.open(tmp_path / "small.tif") as dataset:
        np.testing.assert_allclose(dataset.transform @ (0, 0), transform @ (0, 0), rtol=1e-12)
        np.testing.assert_allclose(
            dataset.transform @ (100, 67), transform @ (301, 203), rtol=1e-12
        )
        with RPCTransformer(RPCS) as original, RPCTransformer(dataset.rpcs) as resized:
            expected = np.multiply(original.rowcol(5.52, 43.26, op=float), (67 / 203, 100 / 301))
            np.testing.assert_allclose(resized.rowcol(5.52, 43.26, op=float), expected)


def test_resizing_does_not_mix_in_nodata(tmp_path, write_geotiff, read_samples, is_valid):
    samples = fill_invalid(np.full((*is_valid.shape, 5), 90, np.uint8), is_valid, 255)
    photo = resize_raster(read_photo(write_geotiff(samples, nodata=255)), Size(100, 67))
    write_photo(photo, tmp_path / "small.tif")
    has_data = cv2.resize(is_valid * 1.0, (100, 67), interpolation=cv2.INTER_AREA) > 0
    expected = fill_invalid(np.full((67, 100, 5), 90, np.uint8), has_data, 255)
    np.testing.assert_array_equal(read_samples(tmp_path / "small.tif"), expected)

"""Fixtures for GeoTIFFs. GDAL, through rasterio, writes the inputs and reads the results."""

import itertools

import cv2
import numpy as np
import pytest
import rasterio

from dehazing.imaging.geometry import Size
from dehazing.io.photos import limits
from dehazing.pipeline import raster_estimation, raster_overview

GEOREFERENCING = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 5e5, 0, -0.5, 4e6)}


@pytest.fixture(scope="session")
def aerial(scene):
    """A read-only 203×301×3 uint8 hazy image, without the values 0 and 255."""
    image = np.clip(cv2.resize(scene.hazy, (301, 203), interpolation=cv2.INTER_AREA), 1, 254)
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def is_valid(aerial):
    """The H×W bool footprint of `aerial`, without one corner and a hole."""
    rows, columns = np.indices(aerial.shape[:2])
    return (rows + columns > 150) & (np.hypot(rows - 120, columns - 200) > 20)


@pytest.fixture
def write_geotiff(tmp_path):
    """A function that writes H×W×C samples to a new file, and returns its path."""
    file_indices = itertools.count()

    def write_file(samples, mask=None, overview_factors=(), edit=None, driver="GTiff", **options):
        path = tmp_path / f"map{next(file_indices)}.tif"
        height, width, band_count = samples.shape
        options = {"dtype": samples.dtype, **GEOREFERENCING, **options}
        with rasterio.open(path, "w", driver, width, height, band_count, **options) as dataset:
            if edit:
                edit(dataset)
            dataset.write(np.moveaxis(samples, 2, 0))
            if mask is not None:
                dataset.write_mask(mask)
            if overview_factors:
                dataset.build_overviews(overview_factors, rasterio.enums.Resampling.average)
        return path

    return write_file


@pytest.fixture
def dehaze_raster(dehaze_synthetic):
    """A function that runs `dehaze` on a path, asserts success, and returns the result's path."""

    def run_command(path, *flags):
        status, _, errors = dehaze_synthetic(path, "--overwrite", *flags)
        assert status == 0, errors
        return path.with_stem(f"{path.stem}_dehazed")

    return run_command


@pytest.fixture(scope="session")
def read_samples():
    """A function that returns a file's H×W×C samples, or with `masks` their validity."""

    def read_file(path, masks=False, **options):
        with rasterio.open(path, **options) as dataset:
            return np.moveaxis(dataset.read_masks() > 0 if masks else dataset.read(), 0, 2)

    return read_file


@pytest.fixture
def by_windows(monkeypatch):
    """Lower the limits, so that `aerial` has several tiles of 4-pixel cells, and many windows."""
    monkeypatch.setattr(limits, "MAX_PIXELS", 10_000)
    monkeypatch.setattr(raster_overview, "WINDOW_SIZE", Size(128, 64))
    monkeypatch.setattr(raster_overview, "MIN_CELLS_PER_SIDE", 40)
    monkeypatch.setattr(raster_estimation, "TILE_SIDE", 208)
    monkeypatch.setattr(raster_estimation, "MIN_TILE_CELLS", 16)


@pytest.fixture(params=["whole", "by_windows"])
def either_path(request):
    """Run the test on a raster that is decoded whole, and on one that is read by windows."""
    if request.param == "by_windows":
        request.getfixturevalue("by_windows")
    return request.param

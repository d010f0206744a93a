"""Writes a tiled GeoTIFF or a COG window by window, with rasterio from the geo extra."""

import contextlib
import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.windows import Window

from dehazing.imaging.geometry import Rect, Size
from dehazing.io.paths import write_atomically
from dehazing.io.photos.gdal_errors import (
    check_file_complete,
    raise_logged_errors,
    translate_gdal_errors,
)
from dehazing.io.photos.raster import Storage
from dehazing.io.photos.raster_reading import RasterFile
from dehazing.io.photos.tiff_layout import LOSSY_QUALITY, select_output_storage, to_lossless_storage

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # A plain TIFF is valid input.

DEFAULT_TILE_SIZE = Size(512, 512)
MAX_TILE_SIDE = 2048  # Pixels. Windows consist of whole tiles.
CACHE_BYTES = 128 << 20
# GDAL reads only the source's tags. It must not look for sidecars, or write any.
GDAL_CONFIG = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_TIFF_INTERNAL_MASK": "YES",
    "PROJ_NETWORK": "OFF",
    "GDAL_CACHEMAX": CACHE_BYTES,
}
# These metadata domains describe the source's storage, or name other files.
UNCOPIED_DOMAINS = ("IMAGE_STRUCTURE", "COLOR_PROFILE", "EXIF", "OVERVIEWS", "xml:")
SUBDATASET_DOMAIN_SUFFIX = "SUBDATASETS"
HORIZONTAL_PREDICTOR = 2
FLOAT_PREDICTOR = 3
LOSSLESS_QUALITY = 100
SCRATCH_OPTIONS = {"zstd_level": 1}  # For the file from which GDAL copies a COG.

type CreationOptions = dict[str, str | int]


class OutputWindow(NamedTuple):
    """The h×w×C samples of `rect`, and its h×w×1 bool mask if the raster has one."""

    rect: Rect
    samples: np.ndarray
    mask: np.ndarray | None


def get_output_storage(source: RasterFile, as_cog: bool) -> Storage:
    """Return the source's storage layout with tiles, as a COG if it is one or if `as_cog`."""
    storage = select_output_storage(source.storage, source.bands, source.storage.dtype)
    is_cog = as_cog or storage.is_cog
    tile_size = storage.tile_size
    if tile_size is None or max(tile_size) > MAX_TILE_SIDE:
        tile_size = DEFAULT_TILE_SIZE
    if is_cog and tile_size.width != tile_size.height:
        tile_size = DEFAULT_TILE_SIZE
    dtype = np.promote_types(storage.dtype, np.float32) if storage.dtype.kind == "f" else None
    return storage._replace(dtype=dtype or storage.dtype, tile_size=tile_size, is_cog=is_cog)


def write_raster(
    path: Path,
    source: RasterFile,
    storage: Storage,
    windows: Iterable[OutputWindow],
    *,
    keeps_metadata: bool,
    fingerprint: bytes,
) -> None:
    """Write a raster like `source` atomically, with new overviews if it has any.

    Args:
        path: The output file.
        source: The raster whose size, bands and metadata to copy.
        storage: The result of `get_output_storage`.
        windows: The samples. They cover the raster, and consist of whole tiles.
        keeps_metadata: Whether to copy the georeferencing and the descriptive metadata.
        fingerprint: Bytes to append for `has_fingerprint`.
    """
    gdal_environment = rasterio.Env(GDAL_NUM_THREADS=cv2.getNumThreads(), **GDAL_CONFIG)
    with write_atomically(path) as partial_path, gdal_environment, translate_gdal_errors(path):
        target = partial_path.absolute()  # rasterio would parse some relative paths as URLs.
        if storage.is_cog:
            _write_cog(target, source, storage, windows, keeps_metadata)
        else:
            options = get_creation_options(storage)
            with _create_dataset(target, source, options, keeps_metadata) as dataset:
                _write_windows(dataset, windows)
                if storage.overview_factors:
                    dataset.build_overviews(storage.overview_factors, Resampling.average)
        check_file_complete(target)
        with target.open("ab") as file:
            file.write(fingerprint)


def get_creation_options(storage: Storage) -> CreationOptions:
    """Return the dtype and the options of GDAL's GTiff driver for a tiled `storage`."""
    assert storage.tile_size is not None
    options: CreationOptions = {
        "dtype": storage.dtype.name,
        "tiled": "YES",
        "blockxsize": storage.tile_size.width,
        "blockysize": storage.tile_size.height,
        "photometric": storage.photometric.upper(),
        **_get_common_options(storage),
    }
    if storage.has_predictor:
        is_float = storage.dtype.kind == "f"
        options["predictor"] = FLOAT_PREDICTOR if is_float else HORIZONTAL_PREDICTOR
    if storage.is_lossy:
        options["jpeg_quality" if storage.compression == "jpeg" else "webp_level"] = LOSSY_QUALITY
    elif storage.compression == "webp":
        options["webp_lossless"] = "YES"
    return options


def _get_common_options(storage: Storage) -> CreationOptions:
    return {
        "compress": storage.compression.upper(),
        "interleave": "BAND" if storage.is_planar else "PIXEL",
        "bigtiff": "IF_SAFER",
        "num_threads": cv2.getNumThreads(),
    }


def _write_cog(
    path: Path,
    source: RasterFile,
    storage: Storage,
    windows: Iterable[OutputWindow],
    keeps_metadata: bool,
) -> None:
    """Write a lossless scratch file and copy it, because a COG stores its overviews first."""
    assert storage.tile_size is not None
    scratch_options = get_creation_options(to_lossless_storage(storage, "zstd")) | SCRATCH_OPTIONS
    options = _get_common_options(storage) | {
        "blocksize": storage.tile_size.width,
        "predictor": "YES" if storage.has_predictor else "NO",
        "overview_resampling": "AVERAGE",
    }
    if storage.compression in ("jpeg", "webp"):
        options["quality"] = LOSSY_QUALITY if storage.is_lossy else LOSSLESS_QUALITY
    scratch_path = path.with_suffix(".tiles.partial")
    scratch_path.unlink(missing_ok=True)  # A killed process may have left it.
    try:
        with _create_dataset(scratch_path, source, scratch_options, keeps_metadata) as dataset:
            _write_windows(dataset, windows)
        check_file_complete(scratch_path)
        with rasterio.open(scratch_path, driver="GTiff") as scratch, raise_logged_errors():
            rasterio.shutil.copy(scratch, path, driver="COG", **options)
    finally:
        scratch_path.unlink(missing_ok=True)


@contextlib.contextmanager
def _create_dataset(
    path: Path, source: RasterFile, options: CreationOptions, keeps_metadata: bool
) -> Iterator[DatasetWriter]:
    """Yield a new GeoTIFF with the size, the bands and the metadata of `source`."""
    if source.metadata.icc:
        options = options | {"source_icc_profile": b64encode(source.metadata.icc).decode()}
    bands = source.bands
    with rasterio.open(path, "w", "GTiff", *source.size, bands.band_count, **options) as dataset:
        with rasterio.open(source.path.absolute(), driver="GTiff") as original:
            dataset.colorinterp = original.colorinterp
            dataset.nodata = original.nodata
            dataset.scales = original.scales
            dataset.offsets = original.offsets
            dataset.units = [unit or "" for unit in original.units]
            if keeps_metadata:
                _copy_metadata(original, dataset)
        with raise_logged_errors():
            yield dataset
            dataset.close()


def _copy_metadata(original: DatasetReader, dataset: DatasetWriter) -> None:
    """Copy the georeferencing, and all items except the statistics of the hazy samples."""
    if original.crs:
        dataset.crs = original.crs
    if not original.transform.is_identity:
        dataset.transform = original.transform
    control_points, control_point_crs = original.gcps
    if control_points:
        dataset.gcps = (control_points, control_point_crs or rasterio.CRS())
    dataset.descriptions = [description or "" for description in original.descriptions]
    for band_index in (0, *original.indexes):  # 0 is the dataset itself.
        for domain in ("", *original.tag_namespaces(band_index)):
            if domain.startswith(UNCOPIED_DOMAINS) or domain.endswith(SUBDATASET_DOMAIN_SUFFIX):
                continue
            items = original.tags(band_index, domain or None)
            kept_names = [name for name in items if not name.startswith("STATISTICS_")]
            dataset.update_tags(band_index, domain or None, **{n: items[n] for n in kept_names})


def _write_windows(dataset: DatasetWriter, windows: Iterable[OutputWindow]) -> None:
    for rect, samples, mask in windows:
        dataset.write(np.moveaxis(samples, 2, 0), window=Window(*rect))
        if mask is not None:
            dataset.write_mask(mask[..., 0], window=Window(*rect))

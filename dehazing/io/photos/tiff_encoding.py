"""Writes the pages of a TIFF: one for a photo, and also masks and overviews for a raster."""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from tifffile import FILETYPE, TiffWriter

from dehazing.imaging.geometry import Size, get_size
from dehazing.io.photos import gdal_metadata, tiff_structure, vips
from dehazing.io.photos.library_errors import translate_encoder_errors
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.raster import Bands, Raster, Storage
from dehazing.io.photos.raster_resizing import downscale_samples
from dehazing.io.photos.raster_samples import merge_samples
from dehazing.io.photos.tiff_layout import LOSSY_QUALITY, RGB_BAND_COUNT, select_output_storage
from dehazing.io.photos.tiff_segments import BUFFER_BYTES

DEFLATE_LEVEL = 1  # From 0 to 9.

type PageOptions = Mapping[str, Any]  # Keyword arguments of `TiffWriter.write`.
type ExtraTag = tuple[int, int, None, bytes, bool]


def write_pages(
    writer: TiffWriter, photo: Photo, extra_tags: list[ExtraTag], main_options: PageOptions
) -> None:
    """Write all pages of `photo`. `extra_tags` and `main_options` apply to the first."""
    if photo.raster is not None:
        extra_tags = extra_tags + _list_gdal_tags(
            photo.raster.bands.nodata, photo.metadata.gdal_metadata
        )
        _write_raster(writer, photo, photo.raster, {"extratags": extra_tags, **main_options})
        return
    samples = vips.stack_channels(photo)
    options: dict[str, object] = {
        "photometric": "minisblack" if photo.grey else "rgb",
        "extrasamples": None if photo.alpha is None else ["unassalpha"],
        "compression": "zlib",
        "compressionargs": {"level": DEFLATE_LEVEL},
        "predictor": samples.dtype.kind != "f",  # Few readers support the floating-point one.
        "extratags": extra_tags,
    }
    _write_page(writer, samples, {**options, **main_options})


def _write_raster(
    writer: TiffWriter, photo: Photo, raster: Raster, main_options: PageOptions
) -> None:
    """Write the full-size image and then each overview, as GDAL orders them."""
    samples = merge_samples(photo)
    mask = raster.mask
    storage = select_output_storage(raster.storage, raster.bands, samples.dtype)
    options = _get_raster_options(storage, raster.bands)
    _write_page(writer, samples, {**options, **main_options})
    _write_mask(writer, mask, options, FILETYPE.MASK)
    overview_options = {
        "subfiletype": FILETYPE.REDUCEDIMAGE,
        "extratags": _list_gdal_tags(raster.bands.nodata),
    }
    for factor in storage.overview_factors:
        size = Size(*(math.ceil(side / factor) for side in get_size(photo.pixels)))
        if size == get_size(samples):  # The photo was resized, and has no smaller level.
            break
        samples, mask = downscale_samples(samples, mask, raster.bands, size)
        _write_page(writer, samples, {**options, **overview_options})
        _write_mask(writer, mask, options, FILETYPE.MASK | FILETYPE.REDUCEDIMAGE)


def _get_raster_options(storage: Storage, bands: Bands) -> PageOptions:
    is_grey = storage.photometric == "minisblack"
    extra_indices = range(1 if is_grey else RGB_BAND_COUNT, bands.band_count)
    options: dict[str, object] = {
        "photometric": "minisblack" if is_grey else "rgb",
        "extrasamples": [
            "unassalpha" if index == bands.alpha_index else "unspecified" for index in extra_indices
        ],
        "compression": storage.compression,
        "predictor": storage.has_predictor,
        "tile": storage.tile_size[::-1] if storage.tile_size else None,
    }
    if bands.band_count > 1:
        options["planarconfig"] = "separate" if storage.is_planar else "contig"
    if storage.compression == "deflate":
        options["compression"] = "zlib"  # For tifffile, "deflate" is an obsolete tag value.
        options["compressionargs"] = {"level": DEFLATE_LEVEL}
    elif storage.compression == "webp":
        options["compressionargs"] = {"level": LOSSY_QUALITY, "lossless": not storage.is_lossy}
    elif storage.compression == "jpeg":
        keeps_rgb = storage.photometric == "rgb" and not storage.is_planar
        colour_space = {"outcolorspace": "rgb"} if keeps_rgb else {}
        options["compressionargs"] = {"level": LOSSY_QUALITY, **colour_space}
    return options


def _list_gdal_tags(nodata: float | None, xml: bytes = b"") -> list[ExtraTag]:
    texts = {
        gdal_metadata.METADATA_TAG: xml,
        gdal_metadata.NODATA_TAG: b"" if nodata is None else b"%.17g" % nodata,
    }
    return [(code, tiff_structure.ASCII, None, text, True) for code, text in texts.items() if text]


def _write_mask(
    writer: TiffWriter, mask: np.ndarray | None, image_options: PageOptions, file_type: FILETYPE
) -> None:
    if mask is not None:
        options = {"photometric": "mask", "compression": "zlib", "subfiletype": file_type}
        _write_page(writer, mask, {**options, "tile": image_options["tile"]})


def _write_page(writer: TiffWriter, samples: np.ndarray, options: PageOptions) -> None:
    """Write H×W×C `samples` as one page."""
    if samples.shape[2] == 1:
        samples = samples.squeeze(2)
    elif options.get("planarconfig") == "separate":
        samples = np.moveaxis(samples, 2, 0)
    with translate_encoder_errors():
        writer.write(
            samples,
            maxworkers=cv2.getNumThreads(),
            buffersize=BUFFER_BYTES,
            metadata=None,
            software=False,
            **options,
        )

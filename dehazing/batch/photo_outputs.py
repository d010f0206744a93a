"""Writes a photo job's files: the result, the comparison and the transmission map."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dehazing.batch.fingerprints import compute_copy_marker
from dehazing.batch.jobs import Job
from dehazing.batch.settings import Settings
from dehazing.errors import DehazingError
from dehazing.imaging.geometry import get_size
from dehazing.imaging.pixels import from_float, resize_image
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.writing import get_photo_format, write_photo
from dehazing.pipeline.estimation import estimate_transmission_map
from dehazing.pipeline.model import Model
from dehazing.pipeline.photo_rendering import (
    PhotoResult,
    prepare_downscaled_srgb,
    to_full_range_srgb,
)

MAX_GUIDE_PIXELS = 50_000_000  # Refining a transmission map takes three float planes.
LOSSY_FORMATS = ("jpeg", "webp", "jxl", "heic", "avif")
EIGHT_BIT_FORMATS = ("jpeg", "webp")
UINT8_TO_UINT16 = 65535 // 255


class WriteReport(NamedTuple):
    """The `notes` and the `dropped` features of a JobOutcome."""

    notes: tuple[str, ...]
    dropped: tuple[str, ...]


def apply_output_settings(job: Job, photo: Photo, settings: Settings) -> Photo:
    """Return the decoded `photo` with --strip_metadata and --bit_depth applied."""
    file_format = _get_output_format(job, photo)
    if settings.strip_metadata:
        photo = dataclasses.replace(photo, metadata=photo.metadata.remove_descriptive_fields())
    if not settings.bit_depth:
        return photo
    if file_format in EIGHT_BIT_FORMATS:
        raise DehazingError(
            f"{job.target}: {file_format} holds only 8 bits; add --format=tiff, png or jxl"
        )
    return widen_to_16_bits(photo)


def widen_to_16_bits(photo: Photo) -> Photo:
    """Return `photo` with at least 16 bits, so that its result is not rounded to 8."""
    alpha = None if photo.alpha is None else _widen_samples(photo.alpha)
    pixels = _widen_samples(photo.pixels)
    return dataclasses.replace(photo, pixels=pixels, alpha=alpha, bits=max(16, photo.bits))


def write_transmission(
    job: Job, hazy: Photo, model: Model, max_size: int | None, fingerprint: bytes
) -> None:
    """Write the transmission map of `hazy`, at the result's size, as 16-bit grey."""
    prepared = prepare_downscaled_srgb(to_full_range_srgb(hazy), hazy.alpha, MAX_GUIDE_PIXELS)
    transmission = estimate_transmission_map(model.estimator, prepared, full_size=True)
    pixels = resize_image(from_float(transmission, np.uint16), *get_size(hazy.pixels))[..., None]
    grey_photo = _apply_max_size(Photo(pixels, grey=True, bits=16), max_size)
    write_photo(grey_photo, job.outputs["transmission"], fingerprint=fingerprint)


def write_results(
    job: Job,
    hazy: Photo,
    result: PhotoResult,
    settings: Settings,
    fingerprints: Mapping[str, bytes],
) -> WriteReport:
    """Write those of "compare" and "result" that are in `fingerprints`."""
    file_format = _get_output_format(job, hazy)
    write_output = functools.partial(write_photo, quality=settings.quality, file_format=file_format)
    # Scaling follows dehazing, so that it blurs no border before the border is detected.
    clear = _apply_max_size(result.photo, settings.max_size)
    if "compare" in fingerprints:
        comparison = _create_comparison(_apply_max_size(hazy, settings.max_size), clear)
        write_output(comparison, job.outputs["compare"], fingerprint=fingerprints["compare"])
    if "result" not in fingerprints:
        return WriteReport((), hazy.dropped)
    if result.is_unchanged and clear is result.photo and _can_copy_pixels(job, hazy, settings):
        from dehazing.io.photos.copying import copy_photo  # Hazy photos do not need it.

        marker = compute_copy_marker(fingerprints["result"])
        dropped = copy_photo(job.source, hazy, job.target, settings.strip_metadata, marker)
        return WriteReport((), dropped)
    unsupported_features = write_output(clear, job.target, fingerprint=fingerprints["result"])
    if not unsupported_features:
        return WriteReport((), hazy.dropped)
    note = f"{job.target}: {file_format} cannot hold {', '.join(unsupported_features)}"
    return WriteReport((note,), hazy.dropped)


def _apply_max_size(photo: Photo, max_size: int | None) -> Photo:
    if max_size is None:
        return photo
    from dehazing.io.photos.resizing import limit_photo_size  # The default path does not need it.

    return limit_photo_size(photo, max_size)


def _can_copy_pixels(job: Job, photo: Photo, settings: Settings) -> bool:
    """Return True if encoding `photo` would be lossy, and no flag asks for another encoding."""
    # A GeoTIFF keeps its compression, and its tags cannot be stripped from a copy.
    is_lossy_tiff = photo.raster is not None and photo.raster.storage.is_lossy
    is_copyable_tiff = is_lossy_tiff and not settings.strip_metadata
    return (
        (photo.source_format in LOSSY_FORMATS or is_copyable_tiff)
        and _get_output_format(job, photo) == photo.source_format
        and settings.quality is None
        and settings.bit_depth is None
    )


def _widen_samples(samples: np.ndarray) -> np.ndarray:
    if samples.dtype != np.uint8:
        return samples
    return np.multiply(samples, UINT8_TO_UINT16, dtype=np.uint16)


def _get_output_format(job: Job, photo: Photo) -> str | None:
    # A PNG that is named .jpg stays a PNG, and so keeps its alpha and its bit depth.
    if job.keeps_format and photo.source_format != "raw":
        return photo.source_format
    return get_photo_format(job.target)


def _create_comparison(hazy: Photo, clear: Photo) -> Photo:
    return dataclasses.replace(
        hazy,
        pixels=np.hstack([hazy.pixels, clear.pixels]),
        alpha=None if hazy.alpha is None else np.hstack([hazy.alpha, hazy.alpha]),
        metadata=hazy.metadata.remove_descriptive_fields(),
        gain_map=None,
        raster=None,
    )

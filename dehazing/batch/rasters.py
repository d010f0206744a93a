"""Runs the job of a TIFF that is processed by windows: one too large for memory, or for --cog."""

import collections
import importlib.util
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from dehazing.batch.jobs import Job
from dehazing.batch.settings import Settings
from dehazing.errors import DehazingError, prefix_errors
from dehazing.io.photos.limits import GEO_EXTRA, TiffTooLargeError
from dehazing.io.photos.reading import detect_format
from dehazing.io.photos.writing import get_photo_format
from dehazing.pipeline.model import Model

PREFETCHED_WINDOW_COUNT = 2
PROGRESS_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"


class RasterReport(NamedTuple):
    """The raster's haze score in [0, 1], and the names of its features that the output omits."""

    haze_score: float | None
    dropped: tuple[str, ...]


def is_raster_job(job: Job, settings: Settings) -> bool:
    """Return True if the photo job must run through `write_raster_result`. It reads only headers.

    Raises:
        DehazingError: It must, but the geo extra is missing or `settings` are unsupported.
    """
    is_tiff = detect_format(job.source) == "tiff"
    writes_tiff = (is_tiff and job.keeps_format) or get_photo_format(job.target) == "tiff"
    needs_cog = settings.cog and writes_tiff
    if not is_tiff:
        if needs_cog:
            raise DehazingError(f"{job.source}: --cog needs a TIFF as input")
        return False
    from dehazing.io.photos.raster_reading import check_fits_in_memory  # Only TIFFs need tifffile.

    with prefix_errors(job.source):
        try:
            check_fits_in_memory(job.source)
        except TiffTooLargeError:
            if not _has_geo_extra():
                raise
            _check_settings(job, settings, writes_tiff, "a raster that is too large for memory")
            return True
        if needs_cog:
            if not _has_geo_extra():
                raise DehazingError(f"--cog needs {GEO_EXTRA}")
            _check_settings(job, settings, writes_tiff, "--cog")
    return needs_cog


def write_raster_result(
    job: Job, model: Model, settings: Settings, fingerprint: bytes
) -> RasterReport:
    """Dehaze `job.source` into a tiled GeoTIFF or a COG at `job.target`, with a progress bar."""
    import tqdm  # These are slow to import, and photos do not need them.

    from dehazing.io.photos.raster_reading import open_raster
    from dehazing.io.photos.raster_writing import get_output_storage, write_raster
    from dehazing.pipeline.raster_rendering import RasterRenderer

    progress_bar = tqdm.tqdm(total=1, bar_format=PROGRESS_FORMAT, leave=False, disable=None)

    def report_progress(stage: str, fraction: float) -> None:
        if progress_bar.disable:
            return
        description = f"{job.source.name}, {stage}"
        if progress_bar.desc != description:
            progress_bar.set_description_str(description, refresh=False)
            progress_bar.reset()
        progress_bar.update(fraction - progress_bar.n)

    with progress_bar, prefix_errors(job.source), open_raster(job.source) as source:
        storage = get_output_storage(source, settings.cog)
        assert storage.tile_size is not None
        mask = settings.mask_pixels
        renderer = RasterRenderer(model.estimator, source, settings.controls, mask, report_progress)
        with ThreadPoolExecutor(1) as pool:
            write_raster(
                job.target,
                source,
                storage,
                _prefetch_items(renderer.render_windows(storage.tile_size), pool),
                keeps_metadata=not settings.strip_metadata,
                fingerprint=fingerprint,
            )
        return RasterReport(renderer.haze_score, () if settings.strip_metadata else source.dropped)


def _has_geo_extra() -> bool:
    return importlib.util.find_spec("rasterio") is not None


def _check_settings(job: Job, settings: Settings, writes_tiff: bool, subject: str) -> None:
    is_requested_by_name = {
        "an output format other than TIFF": not writes_tiff,
        "--bit_depth": settings.bit_depth,
        "--max_size": settings.max_size,
        "--native": settings.native,
        "--sequence": settings.sequence,
        "--together": settings.photo_set is not None,
        **{f"--{role}": True for role in job.extra_roles},
    }
    names = [name for name, is_requested in is_requested_by_name.items() if is_requested]
    if names:
        raise DehazingError(f"{subject} does not support {' or '.join(names)}")


def _prefetch_items[Item](items: Iterator[Item], pool: ThreadPoolExecutor) -> Iterator[Item]:
    """Yield `items`, none of which is None, while the one thread of `pool` computes the next."""
    futures = collections.deque(
        pool.submit(next, items, None) for _ in range(PREFETCHED_WINDOW_COUNT)
    )
    while (item := futures.popleft().result()) is not None:
        futures.append(pool.submit(next, items, None))
        yield item

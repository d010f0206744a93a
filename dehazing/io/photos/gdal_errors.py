"""Turns GDAL's errors into DehazingError, including those that rasterio does not raise."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from rasterio._err import CPLE_BaseError  # Some functions raise it, and no module exports it.
from rasterio.errors import RasterioError

from dehazing.errors import DehazingError
from dehazing.io.photos.tiff_pages import list_pages, open_tiff, select_main_page

LOGGER_NAME = "rasterio._env"
ERROR_RECORD_PREFIX = "GDAL signalled an error"


@contextlib.contextmanager
def translate_gdal_errors(path: Path) -> Iterator[None]:
    """Raise DehazingError if rasterio raises an exception while it writes `path`."""
    try:
        yield
    except (RasterioError, CPLE_BaseError, UnicodeError) as error:
        reason = " ".join(str(error.__cause__ or error).split())
        raise DehazingError(f"{path} could not be written ({reason})") from error


@contextlib.contextmanager
def raise_logged_errors() -> Iterator[None]:
    """Raise RasterioError after the block if GDAL has reported an error in it.

    If a write fails while a dataset is closed, as on a full disk, rasterio only logs the error.
    GDAL then replaces the tile with a blank one, so the file's structure does not show the loss.
    """
    messages = []

    def filter_record(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith(ERROR_RECORD_PREFIX):
            messages.append(record.getMessage())
        return record.levelno > logging.INFO

    logger = logging.getLogger(LOGGER_NAME)
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(filter_record)
    try:
        yield
    finally:
        logger.removeFilter(filter_record)
        logger.setLevel(previous_level)
    if messages:
        raise RasterioError(messages[0])


def check_file_complete(path: Path) -> None:
    """Raise RasterioError if a tile is missing. GDAL ignores some failed buffered writes."""
    with contextlib.suppress(DehazingError), open_tiff(path) as file:
        pages, _ = list_pages(file)
        select_main_page(pages)  # It checks the chain of directories.
        if all(
            byte_count and offset + byte_count <= file.filehandle.size
            for page in pages
            for offset, byte_count in zip(page.dataoffsets, page.databytecounts, strict=False)
        ):
            return
    raise RasterioError("the file is incomplete; is the disk full?")

"""Lists a TIFF's pages, and checks the structure that tifffile would only log errors about."""

import itertools
import logging
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import tifffile

from dehazing.io.photos.library_errors import (
    TRUNCATED,
    UnreadableImageError,
    translate_decoder_errors,
)
from dehazing.io.photos.limits import check_expanded_size, check_frame_count, reject_multiple_frames
from dehazing.io.photos.tiff_structure import STORAGE_TAGS

# The errors that tifffile logs are detected separately, and raised.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

RAW_PHOTOMETRICS = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)
TAG_CODE_BYTES = 2
MAX_PAGE_COUNT = 100  # Including overviews, masks and layers.
MIN_FULL_SIZE_FRACTION = 0.25  # Of the largest page's samples. Smaller pages are thumbnails.
INTEGER_ATTRIBUTES = (
    "imagewidth imagelength imagedepth samplesperpixel rowsperstrip tilewidth tilelength "
    "tiledepth photometric compression planarconfig subfiletype"
).split()


def open_tiff(path: Path) -> tifffile.TiffFile:
    """Open the file, and read its first directory."""
    with translate_decoder_errors():
        # These microscopy formats would load every page at once, as frames without tags.
        return tifffile.TiffFile(path, is_lsm=False, is_ndpi=False, is_scanimage=False)


def list_pages(file: tifffile.TiffFile) -> tuple[list[tifffile.TiffPage], list[tifffile.TiffPage]]:
    """Return the top-level pages, and the pages in their SubIFDs."""
    with translate_decoder_errors():
        pages = list(itertools.islice(_iterate_pages(file.pages), MAX_PAGE_COUNT + 1))
        all_subpages = (subpage for page in pages for subpage in iterate_subpages(page))
        subpages = list(itertools.islice(all_subpages, MAX_PAGE_COUNT + 1))
    if not pages:
        raise UnreadableImageError(TRUNCATED)
    if len(pages) + len(subpages) > MAX_PAGE_COUNT:
        reject_multiple_frames()
    for page, name in itertools.product([*pages, *subpages], INTEGER_ATTRIBUTES):
        if not isinstance(getattr(page, name), int):
            raise UnreadableImageError(f"its {name} tag is not an integer")
    return pages, subpages


def iterate_subpages(page: tifffile.TiffPage) -> Iterator[tifffile.TiffPage]:
    """Iterate over the pages in the SubIFDs of `page`."""
    return _iterate_pages(page.pages or ())


def select_main_page(pages: list[tifffile.TiffPage]) -> tifffile.TiffPage:
    """Return the one page that is not a thumbnail, overview or mask, and check its directory."""
    _, next_offset = _read_directory(pages[-1])
    if next_offset and next_offset not in {page.offset for page in pages}:
        raise UnreadableImageError(TRUNCATED)  # The missing page may be the main one.
    min_size = MIN_FULL_SIZE_FRACTION * max(page.size for page in pages)
    full_pages = [
        page for page in pages if page.size > min_size and not (page.is_reduced or page.is_mask)
    ]
    page = full_pages[0] if full_pages else pages[0]
    check_frame_count(max(len(full_pages), page.imagedepth))
    # tifffile skips a tag whose value lies past the end of the file, and uses its default.
    tag_codes, _ = _read_directory(page)
    skipped_codes = (tag_codes & STORAGE_TAGS) - set(page.tags.keys())
    if skipped_codes:
        raise UnreadableImageError(f"its tag {min(skipped_codes)} is damaged or truncated")
    # Any number of tags can point to the same bytes.
    value_bytes = sum(tag.valuebytecount for tag in page.tags)
    check_expanded_size(value_bytes - page.parent.filehandle.size)
    return page


def read_tag_bytes(page: tifffile.TiffPage, code: int) -> bytes:
    """Return the value of tag `code` as it is stored, whatever its type, or b"" if it is absent."""
    tag = page.tags.get(code)
    return b"" if tag is None else read_file_bytes(page, tag.valueoffset, tag.valuebytecount)


def _iterate_pages(pages: Iterable[object]) -> Iterator[tifffile.TiffPage]:
    """Narrow the type of `pages`. tifffile yields a TiffFrame only if asked to use frames."""
    return cast("Iterator[tifffile.TiffPage]", iter(pages))


def _read_directory(page: tifffile.TiffPage) -> tuple[set[int], int]:
    """Return the tag codes that `page` declares, and the offset of the next page or 0."""
    layout = page.parent.tiff
    count_field = read_file_bytes(page, page.offset, layout.tagnosize)
    (entry_count,) = struct.unpack(layout.tagnoformat, count_field)
    entries_offset = page.offset + layout.tagnosize
    entries_size = entry_count * layout.tagsize
    entries = read_file_bytes(page, entries_offset, entries_size)
    next_pointer = read_file_bytes(page, entries_offset + entries_size, layout.offsetsize)
    entry_format = f"{layout.byteorder}H{layout.tagsize - TAG_CODE_BYTES}x"
    codes = {code for (code,) in struct.iter_unpack(entry_format, entries)}
    return codes, struct.unpack(layout.offsetformat, next_pointer)[0]


def read_file_bytes(page: tifffile.TiffPage, offset: int, byte_count: int) -> bytes:
    """Return `byte_count` bytes from `offset` in the file of `page`, or raise if it is shorter."""
    file = page.parent.filehandle
    if offset + byte_count > file.size:
        raise UnreadableImageError(TRUNCATED)
    file.seek(offset)
    return bytes(file.read(byte_count))

"""Checks that a HEIF file contains its items' data. libheif leaves a grid's missing tiles blank."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from dehazing.io.photos.boxes import list_boxes
from dehazing.io.photos.library_errors import TRUNCATED, UnreadableImageError
from dehazing.io.photos.limits import check_block_count, check_expanded_size

VERSION_AND_FLAGS_BYTES = 4
CONSTRUCTION_METHOD_MASK = 0xF
FILE_OFFSET_METHOD = 0  # The construction method of items that are not stored in the header.
NONZERO_BYTE_PATTERN = re.compile(rb"[^\0]")


class Extent(NamedTuple):
    """A part of an item's data. Its construction `method` tells what `offset` is relative to."""

    item_id: int
    method: int
    offset: int
    length: int


def check_item_extents(content: bytes) -> None:
    """Raise if an item lies past the end of the file `content`, or was never written.

    Any number of items can point to the same bytes, so their total size is limited too.
    """
    meta = _find_payload(content, b"meta")[VERSION_AND_FLAGS_BYTES:]
    total_bytes = 0
    for _, method, offset, length in iterate_extents(_find_payload(meta, b"iloc")):
        if method != FILE_OFFSET_METHOD:
            continue
        total_bytes += length
        if offset + length > len(content):
            raise UnreadableImageError(TRUNCATED)
        check_expanded_size(total_bytes - len(content))
        # Interrupted copies leave zeros, and a coded tile is never all zeros.
        if length and not NONZERO_BYTE_PATTERN.search(content, offset, offset + length):
            raise UnreadableImageError("an item's data is all zeros")


def _find_payload(content: bytes, box_type: bytes) -> bytes:
    boxes = (box for box in list_boxes(content) if box.box_type == box_type)
    return next((content[box.start : box.end] for box in boxes), b"")


def iterate_extents(item_locations: bytes) -> Iterator[Extent]:
    """Yield each extent in an `iloc` payload (ISO/IEC 14496-12)."""
    stream = io.BytesIO(item_locations)

    def read_integer(byte_count: int) -> int:
        return int.from_bytes(stream.read(byte_count))

    def read_nibbles() -> tuple[int, int]:
        return divmod(read_integer(1), 16)

    version = read_integer(1)
    read_integer(3)  # The flags.
    offset_size, length_size = read_nibbles()
    base_offset_size, index_size = read_nibbles()
    item_id_size = 4 if version == 2 else 2
    item_count = read_integer(item_id_size)
    check_block_count(item_count, "HEIF items")
    total_extent_count = 0
    for _ in range(item_count):
        item_id = read_integer(item_id_size)
        method = read_integer(2) & CONSTRUCTION_METHOD_MASK if version else FILE_OFFSET_METHOD
        read_integer(2)  # The data reference index.
        base_offset = read_integer(base_offset_size)
        extent_count = read_integer(2)
        total_extent_count += extent_count
        check_block_count(total_extent_count, "HEIF extents")
        for _ in range(extent_count):
            read_integer(index_size if version else 0)
            offset = read_integer(offset_size)
            length = read_integer(length_size)
            yield Extent(item_id, method, base_offset + offset, length)

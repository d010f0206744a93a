"""The top-level boxes of the ISO base media file format, which HEIF and JPEG XL use."""

from collections.abc import Iterator
from typing import NamedTuple

from dehazing.io.photos.limits import check_block_count

SIZE_BYTES = 4
TYPE_BYTES = 4
HEADER_BYTES = SIZE_BYTES + TYPE_BYTES
LARGE_HEADER_BYTES = 16  # With a 64-bit size after the type.
# Special values of the 32-bit size.
SIZE_TO_END_OF_FILE = 0
SIZE_IN_64_BITS = 1


class Box(NamedTuple):
    """A box's type and its payload's offsets. In a truncated file, `end` is past the file's end."""

    box_type: bytes
    start: int
    end: int


def list_boxes(content: bytes) -> list[Box]:
    """Return the boxes in file order, up to the first invalid header."""
    boxes: list[Box] = []
    offset = 0
    while offset + HEADER_BYTES <= len(content):
        size = int.from_bytes(content[offset : offset + SIZE_BYTES])
        box_type = content[offset + SIZE_BYTES : offset + HEADER_BYTES]
        start = offset + HEADER_BYTES
        if size == SIZE_TO_END_OF_FILE:
            size = len(content) - offset
        elif size == SIZE_IN_64_BITS:
            size = int.from_bytes(content[start : offset + LARGE_HEADER_BYTES])
            start = offset + LARGE_HEADER_BYTES
        if offset + size < start:
            break
        boxes.append(Box(box_type, start, offset + size))
        check_block_count(len(boxes), "boxes")
        offset += size
    return boxes


def iterate_payloads(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the payload of each box in `content`."""
    for box in list_boxes(content):
        yield box.box_type, content[box.start : box.end]


def make_box(box_type: bytes, payload: bytes) -> bytes:
    """Return `payload` after a header with a 32-bit size and the four-byte `box_type`."""
    return (HEADER_BYTES + len(payload)).to_bytes(SIZE_BYTES) + box_type + payload

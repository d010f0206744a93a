"""Parses and serializes the marker segments that precede a JPEG's first scan."""

import re
from collections.abc import Iterable

from dehazing.io.photos.limits import check_block_count
from dehazing.io.photos.photo import Block

START_OF_IMAGE = b"\xff\xd8"
END_OF_IMAGE = b"\xff\xd9"

# The second bytes of markers, which identify segments.
BASELINE_FRAME = b"\xc0"
EXTENDED_FRAME = b"\xc1"
PROGRESSIVE_FRAME = b"\xc2"
START_OF_SCAN = b"\xda"
APP0 = b"\xe0"
APP1 = b"\xe1"
APP2 = b"\xe2"
APP11 = b"\xeb"
APP13 = b"\xed"
APP15 = b"\xef"
COMMENT = b"\xfe"

XMP_HEADER = b"http://ns.adobe.com/xap/1.0/\0"
ICC_HEADER = b"ICC_PROFILE"
MARKER_BYTES = 2
LENGTH_BYTES = 2  # A segment's length includes the length field itself.
MAX_PAYLOAD_BYTES = 0xFFFF - LENGTH_BYTES
RESTART_MARKER_COUNT = 8
SEGMENT_HEADER_PATTERN = re.compile(
    rb"\xff(?P<identifier>[\xc0-\xcf\xda-\xfe])(?P<length>..)", re.DOTALL
)


def parse_segments(content: bytes) -> tuple[list[Block], int]:
    """Return the segments before the first scan, and the offset of that scan's marker.

    Stray bytes between segments are skipped. Without a scan, the offset is `len(content)`.
    """
    segments: list[Block] = []
    offset = len(START_OF_IMAGE)
    while header := SEGMENT_HEADER_PATTERN.search(content, offset):
        if header["identifier"] == START_OF_SCAN:
            return segments, header.start()
        offset = find_segment_end(content, header.start())
        segments.append(Block(header["identifier"], content[header.end() : offset]))
        check_block_count(len(segments), "JPEG segments")
    return segments, len(content)


def find_segment_end(content: bytes, marker_offset: int) -> int:
    """Return the offset after the segment whose marker is at `marker_offset`."""
    length_offset = marker_offset + MARKER_BYTES
    length = int.from_bytes(content[length_offset : length_offset + LENGTH_BYTES])
    return length_offset + max(LENGTH_BYTES, length)


def serialize_segments(segments: Iterable[Block]) -> bytes:
    """Return the concatenated `segments`, with their markers and length fields."""
    return b"".join(
        b"\xff" + identifier + (LENGTH_BYTES + len(payload)).to_bytes(LENGTH_BYTES) + payload
        for identifier, payload in segments
    )


def split_into_segments(identifier: bytes, header: bytes, data: bytes) -> list[Block]:
    """Return as many segments as `data` needs, all of which start with `header`."""
    capacity = MAX_PAYLOAD_BYTES - len(header)
    return [
        Block(identifier, header + data[offset : offset + capacity])
        for offset in range(0, len(data), capacity)
    ]


def is_metadata_segment(segment: Block) -> bool:
    """Return True for an application segment or a comment."""
    return APP0 <= segment.identifier <= APP15 or segment.identifier == COMMENT


def find_payloads(segments: Iterable[Block], identifier: bytes, header: bytes = b"") -> list[bytes]:
    """Return what follows `header` in the `segments` that have `identifier` and start with it."""
    return [
        segment.payload.removeprefix(header)
        for segment in segments
        if segment.identifier == identifier and segment.payload.startswith(header)
    ]

"""Decodes a JPEG's pixels, and rejects truncated scans.

libjpeg fills missing data with grey and only warns, as it does for many cameras' harmless quirks.
libvips reports the warning's text in a buffer that all threads share, so that text is never read.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from dehazing.io.photos import vips
from dehazing.io.photos.jpeg_segments import (
    BASELINE_FRAME,
    END_OF_IMAGE,
    EXTENDED_FRAME,
    LENGTH_BYTES,
    PROGRESSIVE_FRAME,
    RESTART_MARKER_COUNT,
    START_OF_IMAGE,
    START_OF_SCAN,
    find_segment_end,
    parse_segments,
    serialize_segments,
)
from dehazing.io.photos.library_errors import TRUNCATED, UnreadableImageError
from dehazing.io.photos.limits import check_image_size
from dehazing.io.photos.photo import Block, Photo

COEFFICIENT_COUNT = 64  # Per 8×8 DCT block, which has as many pixels.
HUFFMAN_FRAMES = (BASELINE_FRAME, EXTENDED_FRAME, PROGRESSIVE_FRAME)
FRAME_COMPONENT_IDS = slice(6, None, 3)  # In a frame header's payload.
# A scan header ends with the first and last coefficient, and the successive approximation bits.
SCAN_PARAMETER_BYTES = 3
SCAN_COMPONENT_IDS = slice(1, -SCAN_PARAMETER_BYTES, 2)
POINT_TRANSFORM_MASK = 0x0F
FIRST_RESTART_MARKER = 0xD0
RESTART_MARKER_PATTERN = re.compile(rb"\xff([\xd0-\xd7])")
SEGMENT_MARKER_PATTERN = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
# Arbitrary bits that contain no marker.
PROBE_BYTES = hashlib.sha512().digest().replace(b"\xff", b"")


class Scan(NamedTuple):
    """A scan's header, and the offsets of its entropy-coded data."""

    header: bytes
    start: int
    end: int


def decode_jpeg(content: bytes) -> tuple[Photo, int]:
    """Return the upright photo, and the EXIF orientation that was applied."""
    segments, scan_offset = parse_segments(content)
    head = START_OF_IMAGE + serialize_segments(segments)
    if len(head) != scan_offset:  # Stray bytes among the segments would cause a warning.
        content = head + content[scan_offset:]
    has_end_marker = content.rfind(END_OF_IMAGE, len(head)) >= 0
    if not has_end_marker:
        content = append_end_marker(content)
        if not _has_all_coefficients(segments, list(_find_scans(content, len(head)))):
            raise UnreadableImageError(TRUNCATED)
    try:
        return _decode_pixels(content, fail_on="warning")
    except UnreadableImageError as error:
        if not has_end_marker:
            raise UnreadableImageError(TRUNCATED) from error
    return _decode_with_probe(content, len(head))


def _decode_with_probe(content: bytes, scan_offset: int) -> tuple[Photo, int]:
    """Decode a JPEG that causes warnings, and raise if any of them is due to missing data.

    Bytes after a complete scan are skipped, so they alter the pixels only if data is missing.
    """
    photo, orientation = _decode_pixels(content, fail_on="error")
    probe_photo, _ = _decode_pixels(_insert_probe_bytes(content, scan_offset), fail_on="error")
    if not np.array_equal(photo.pixels, probe_photo.pixels):
        raise UnreadableImageError(TRUNCATED)
    return photo, orientation


def _decode_pixels(content: bytes, fail_on: Literal["warning", "error"]) -> tuple[Photo, int]:
    image = vips.open_image("jpegload", content, fail_on=fail_on, unlimited=True)
    check_image_size(image.width, image.height)
    min_bits = image.width * image.height // COEFFICIENT_COUNT  # A block takes at least one bit.
    if 8 * len(content) < min_bits:
        raise UnreadableImageError(TRUNCATED)
    return vips.decode_image(image), vips.get_orientation(image)


def append_end_marker(content: bytes) -> bytes:
    """Return `content` with an end marker, without the zeros that an interrupted copy leaves."""
    data = content.rstrip(b"\0")
    if data.endswith(b"\xff") and len(data) < len(content):
        data += b"\0"  # The stuffing of a 0xFF data byte.
    return data + END_OF_IMAGE


def _find_scans(content: bytes, offset: int) -> Iterator[Scan]:
    """Yield the scans between `offset` and the end marker."""
    while marker := SEGMENT_MARKER_PATTERN.search(content, offset):
        if marker[0] == END_OF_IMAGE:
            return
        offset = find_segment_end(content, marker.start())
        if marker[1] != START_OF_SCAN:
            continue
        next_marker = SEGMENT_MARKER_PATTERN.search(content, offset)
        if next_marker is None:
            return
        yield Scan(content[marker.end() + LENGTH_BYTES : offset], offset, next_marker.start())
        offset = next_marker.start()


def _has_all_coefficients(segments: list[Block], scans: list[Scan]) -> bool:
    """Return True if `scans` code every coefficient of every component to its last bit.

    A file that is truncated between two scans decodes without a warning. So does arithmetic coding
    that is truncated anywhere, for which this returns False.
    """
    frame = next((segment for segment in segments if segment.identifier in HUFFMAN_FRAMES), None)
    if frame is None:
        return False
    missing_coefficients = {
        component: set(range(COEFFICIENT_COUNT)) for component in frame.payload[FRAME_COMPONENT_IDS]
    }
    for scan in scans:
        coefficients = _get_completed_coefficients(scan, frame.identifier == PROGRESSIVE_FRAME)
        for component in missing_coefficients.keys() & scan.header[SCAN_COMPONENT_IDS]:
            missing_coefficients[component].difference_update(coefficients)
    return not any(missing_coefficients.values())


def _get_completed_coefficients(scan: Scan, is_progressive: bool) -> range:
    """Return the indices of the coefficients whose least significant bit `scan` codes."""
    if not is_progressive or len(scan.header) <= SCAN_PARAMETER_BYTES:
        return range(COEFFICIENT_COUNT)
    first_index, last_index, approximation_bits = scan.header[-SCAN_PARAMETER_BYTES:]
    if approximation_bits & POINT_TRANSFORM_MASK:
        return range(0)
    return range(first_index, last_index + 1)


def _insert_probe_bytes(content: bytes, scan_offset: int) -> bytes:
    """Return `content` with PROBE_BYTES after every restart interval, and one more interval."""
    buffers = []
    copied_offset = 0
    for scan in _find_scans(content, scan_offset):
        buffers.append(content[copied_offset : scan.start])
        fields = RESTART_MARKER_PATTERN.split(content[scan.start : scan.end])
        intervals = fields[::2]
        markers = fields[1::2]
        for index, interval in enumerate(intervals):
            expected_marker = bytes([FIRST_RESTART_MARKER + index % RESTART_MARKER_COUNT])
            if index < len(markers) and markers[index] != expected_marker:
                raise UnreadableImageError("a restart interval is missing")
            buffers += [interval.rstrip(b"\xff"), PROBE_BYTES, b"\xff", expected_marker]
        buffers.append(PROBE_BYTES)
        copied_offset = scan.end
    buffers.append(content[copied_offset:])
    return b"".join(buffers)

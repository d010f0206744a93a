"""Photoshop's image resources, which contain a JPEG's IPTC metadata."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

RESOURCE_SIGNATURE = b"8BIM"
IPTC_ID = 0x0404
THUMBNAIL_IDS = (0x0409, 0x040C)
# A header is the signature, the identifier, a Pascal string of even size, and the data's size.
MIN_HEADER_BYTES = 12
SIZE_BYTES = 4


class Resource(NamedTuple):
    """An image resource. `content` is its header, its `data` and any padding."""

    identifier: int
    content: bytes
    data: bytes


def clean_resources(resources: bytes) -> bytes:
    """Return `resources` without thumbnails."""
    return _remove_resources(resources, THUMBNAIL_IDS)


def extract_iptc(resources: bytes) -> bytes:
    """Return the IPTC data in `resources`, or b"" if there is none."""
    return b"".join(
        resource.data for resource in _parse_resources(resources) if resource.identifier == IPTC_ID
    )


def replace_iptc(resources: bytes, iptc: bytes) -> bytes:
    """Return `resources` with the `iptc` that TIFF or PNG stores separately, unless it is empty."""
    if not iptc:
        return resources
    header = struct.pack(">4sH2xI", RESOURCE_SIGNATURE, IPTC_ID, len(iptc))
    padding = bytes(len(iptc) % 2)
    return _remove_resources(resources, (IPTC_ID,)) + header + iptc + padding


def _remove_resources(resources: bytes, identifiers: tuple[int, ...]) -> bytes:
    return b"".join(
        resource.content
        for resource in _parse_resources(resources)
        if resource.identifier not in identifiers
    )


def _parse_resources(resources: bytes) -> Iterator[Resource]:
    start = 0
    while start + MIN_HEADER_BYTES <= len(resources):
        identifier, name_length = struct.unpack_from(">4xHB", resources, start)
        # MIN_HEADER_BYTES has room for one character, and longer names add pairs of bytes.
        data_start = start + MIN_HEADER_BYTES + name_length // 2 * 2
        size = int.from_bytes(resources[data_start - SIZE_BYTES : data_start])
        data_end = data_start + size
        end = data_end + size % 2
        yield Resource(identifier, resources[start:end], resources[data_start:data_end])
        start = end

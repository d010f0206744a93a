"""XMP in JPEG: a standard packet in one segment, and Extended XMP for what does not fit in it."""

import hashlib

from dehazing.io.photos import xmp
from dehazing.io.photos.jpeg_segments import (
    APP1,
    MAX_PAYLOAD_BYTES,
    XMP_HEADER,
    find_payloads,
    split_into_segments,
)
from dehazing.io.photos.photo import Block

# After this header come the extension's GUID, its total length, and the offset of this portion.
EXTENSION_HEADER = b"http://ns.adobe.com/xmp/extension/\0"
GUID_BYTES = 32
LENGTH_BYTES = 4
OFFSET_BYTES = 4
EXTENSION_REFERENCE = (
    '<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" '
    'xmpNote:HasExtendedXMP="{guid}"/>'
)
RESERVED_BYTES = 500  # In the standard segment, for XMP_HEADER and EXTENSION_REFERENCE.


def read_xmp_segments(segments: list[Block]) -> tuple[bytes, int]:
    """Return one packet with the properties of all `segments`, and the omitted packet count."""
    packets = find_payloads(segments, APP1, XMP_HEADER)
    standard_packet = packets[0] if packets else b""
    # The fields are big-endian, so sorting orders the portions by GUID and then by offset.
    portions = sorted(find_payloads(segments, APP1, EXTENSION_HEADER))
    extension = b"".join(
        portion[GUID_BYTES + LENGTH_BYTES + OFFSET_BYTES :]
        for portion in portions
        if portion[:GUID_BYTES] in standard_packet
    )
    return xmp.merge_packets([*packets, extension])


def make_xmp_segments(photo_packet: bytes, container_packet: bytes) -> list[Block]:
    """Return the segments for a photo's XMP and Ultra HDR's container XMP. Either may be empty."""
    merged_packet, omitted_count = xmp.merge_packets([photo_packet, container_packet])
    if omitted_count:  # `photo_packet` cannot be parsed, so it is stored whole as the extension.
        return _make_extended_segments(container_packet, photo_packet)
    if len(XMP_HEADER) + len(merged_packet) <= MAX_PAYLOAD_BYTES:
        return split_into_segments(APP1, XMP_HEADER, merged_packet)
    standard_packet, extension = xmp.split_packet(merged_packet, MAX_PAYLOAD_BYTES - RESERVED_BYTES)
    return _make_extended_segments(standard_packet, extension)


def _make_extended_segments(standard_packet: bytes, extension: bytes) -> list[Block]:
    guid = hashlib.md5(extension, usedforsecurity=False).hexdigest().upper()
    reference = xmp.make_packet(EXTENSION_REFERENCE.format(guid=guid))
    standard_packet, _ = xmp.merge_packets([standard_packet, reference])
    segments = [Block(APP1, XMP_HEADER + standard_packet)]
    header = EXTENSION_HEADER + guid.encode() + len(extension).to_bytes(LENGTH_BYTES)
    capacity = MAX_PAYLOAD_BYTES - len(header) - OFFSET_BYTES
    for offset in range(0, len(extension), capacity):
        portion = extension[offset : offset + capacity]
        segments.append(Block(APP1, header + offset.to_bytes(OFFSET_BYTES) + portion))
    return segments

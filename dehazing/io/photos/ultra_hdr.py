"""The Ultra HDR container: a gain map's JPEG follows the primary JPEG, whose MPF index lists it.

MPF is the Multi-Picture Format (CIPA DC-007). Its offsets are relative to its TIFF header.
"""

import contextlib
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyvips

from dehazing.errors import DehazingError
from dehazing.io.photos import tiff_structure, vips, xmp
from dehazing.io.photos.attachments import ADDITIONAL_IMAGES
from dehazing.io.photos.jpeg_decoding import decode_jpeg
from dehazing.io.photos.jpeg_segments import (
    APP1,
    APP2,
    ICC_HEADER,
    LENGTH_BYTES,
    MARKER_BYTES,
    MAX_PAYLOAD_BYTES,
    START_OF_IMAGE,
    XMP_HEADER,
    find_payloads,
    parse_segments,
    serialize_segments,
)
from dehazing.io.photos.orientation import apply_orientation
from dehazing.io.photos.photo import Block, GainMap, Photo

MPF_HEADER = b"MPF\0"
MPF_VERSION_TAG = 0xB000
MPF_IMAGE_COUNT_TAG = 0xB001
MPF_ENTRIES_TAG = 0xB002
MPF_VERSION = b"0100"
MPF_TIFF_BYTES = 50  # The header, and a directory of the three tags above.
# An entry has an image's attributes, size and offset, and then two unused references.
MPF_ENTRY_FORMAT = "3I"
MPF_ENTRY_BYTES = 16
MPF_TYPE_CLASS_MASK = 0xFF0000
MPF_THUMBNAIL_CLASS = 0x010000
MPF_PRIMARY_TYPE = 0x030000
MPF_UNDEFINED_TYPE = 0x000000
MAX_APPENDED_IMAGES = 16  # Phones append only a few.

ISO_HEADER = b"urn:iso:std:iso:ts:21496:-1\0"
ISO_VERSION = bytes(4)  # The minimum version and the writer's version are both 0.
MAX_EXCESS_PIXELS = 10**6  # By which a gain map may be larger than its photo.
GAIN_MAP_QUALITY = 95
CONTAINER_DESCRIPTION = """\
<rdf:Description rdf:about="" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"
xmlns:Container="http://ns.google.com/photos/1.0/container/"
xmlns:Item="http://ns.google.com/photos/1.0/container/item/" hdrgm:Version="1.0">
<Container:Directory><rdf:Seq><rdf:li rdf:parseType="Resource">
<Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>
<rdf:li rdf:parseType="Resource">
<Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="{length}"/></rdf:li>
</rdf:Seq></Container:Directory></rdf:Description>"""


class EncodedGainMap(NamedTuple):
    """A gain map's JPEG, and the metadata that declares it in the primary image.

    Attributes:
        content: The JPEG to append to the primary image.
        container_packet: XMP for the primary image, if the gain map has Adobe's metadata.
        primary_segments: Segments for the primary image, if it has ISO 21496-1 metadata.
    """

    content: bytes = b""
    container_packet: bytes = b""
    primary_segments: tuple[Block, ...] = ()


def read_appended_images(
    content: bytes, segments: list[Block], photo: Photo, orientation: int
) -> tuple[GainMap | None, list[str]]:
    """Decode the first gain map that is appended to a JPEG. No other image is decoded.

    Args:
        content: The whole file.
        segments: The header segments of the primary image.
        photo: The decoded primary image.
        orientation: The primary image's EXIF orientation, which also applies to the gain map.

    Returns:
        The upright gain map or None, and a name for every other appended image.
    """
    gain_map = None
    dropped = []
    is_searching = True
    for image in _find_appended_images(content, segments):
        try:
            gain_map_segments = _select_gain_map_segments(image) if is_searching else ()
            if gain_map_segments:
                is_searching = False  # Even if decoding fails, which bounds the decoding time.
                gain_map = GainMap(_decode_gain_map(image, photo, orientation), gain_map_segments)
            else:
                dropped.append(ADDITIONAL_IMAGES)
        except DehazingError:
            dropped.append("damaged or oversized gain maps")
    return gain_map, dropped


def encode_gain_map(gain_map: GainMap | None) -> EncodedGainMap:
    """Encode `gain_map`. If it is None, all fields of the result are empty."""
    if gain_map is None:
        return EncodedGainMap()
    image = pyvips.Image.new_from_array(gain_map.pixels)
    bare_jpeg = image.jpegsave_buffer(Q=GAIN_MAP_QUALITY, keep="none")
    return wrap_gain_map(gain_map, bare_jpeg.removeprefix(START_OF_IMAGE))


def find_gain_map(content: bytes, segments: list[Block]) -> bytes:
    """Return the JPEG from which `read_appended_images` decodes the gain map, which must exist."""
    for image in _find_appended_images(content, segments):
        with contextlib.suppress(DehazingError):
            if _select_gain_map_segments(image):
                return image
    raise DehazingError("its gain map was not found")


def wrap_gain_map(gain_map: GainMap, coded_pixels: bytes) -> EncodedGainMap:
    """Join the metadata of `gain_map` and `coded_pixels`, a JPEG without its start marker."""
    content = START_OF_IMAGE + serialize_segments(gain_map.segments) + coded_pixels
    container_packet = b""
    packets = find_payloads(gain_map.segments, APP1, XMP_HEADER)
    if any(xmp.ADOBE_GAIN_MAP_NAMESPACE.encode() in packet for packet in packets):
        container_packet = xmp.make_packet(CONTAINER_DESCRIPTION.format(length=len(content)))
    has_iso_metadata = any(_is_iso_segment(segment) for segment in gain_map.segments)
    primary_segments = (Block(APP2, ISO_HEADER + ISO_VERSION),) if has_iso_metadata else ()
    return EncodedGainMap(content, container_packet, primary_segments)


def make_mpf_segment(bytes_before: int, bytes_after: int, gain_map_bytes: int) -> Block:
    """Return the index of a primary image and its gain map.

    Args:
        bytes_before: The size of the primary image before this segment.
        bytes_after: The size of the primary image after this segment.
        gain_map_bytes: The size of the gain map's JPEG.
    """
    image_count = 2
    entries_bytes = image_count * MPF_ENTRY_BYTES
    gain_map_offset = MPF_TIFF_BYTES + entries_bytes + bytes_after
    tiff_offset = bytes_before + MARKER_BYTES + LENGTH_BYTES + len(MPF_HEADER)
    primary_bytes = tiff_offset + gain_map_offset

    undefined_type = tiff_structure.UNDEFINED
    tags = [
        struct.pack(">HHI4s", MPF_VERSION_TAG, undefined_type, len(MPF_VERSION), MPF_VERSION),
        struct.pack(">HHII", MPF_IMAGE_COUNT_TAG, tiff_structure.LONG, 1, image_count),
        struct.pack(">HHII", MPF_ENTRIES_TAG, undefined_type, entries_bytes, MPF_TIFF_BYTES),
    ]
    entry_format = f">{MPF_ENTRY_FORMAT}4x"
    fields = [
        MPF_HEADER,
        tiff_structure.make_header(">", tiff_structure.HEADER_BYTES),
        tiff_structure.make_directory(">", tags),
        struct.pack(entry_format, MPF_PRIMARY_TYPE, primary_bytes, 0),
        struct.pack(entry_format, MPF_UNDEFINED_TYPE, gain_map_bytes, gain_map_offset),
    ]
    return Block(APP2, b"".join(fields))


def _find_appended_images(content: bytes, segments: list[Block]) -> Iterator[bytes]:
    """Yield the JPEGs that follow the primary image, except its thumbnails."""
    mpf_payloads = find_payloads(segments, APP2, MPF_HEADER)
    if not mpf_payloads:
        return
    tiff_offset = content.index(mpf_payloads[0])
    for attributes, size, offset in _read_mpf_entries(mpf_payloads[0]):
        start = tiff_offset + offset
        is_thumbnail = attributes & MPF_TYPE_CLASS_MASK == MPF_THUMBNAIL_CLASS
        if not is_thumbnail and content.startswith(START_OF_IMAGE, start):
            yield content[start : start + size]


def _read_mpf_entries(mpf: bytes) -> Iterator[tuple[int, ...]]:
    """Yield each appended image's attributes, size and offset, up to any damage in `mpf`."""
    reader = tiff_structure.TiffReader(mpf)
    with contextlib.suppress(struct.error, KeyError):
        tag_offset = reader.read_directory().entry_offsets[MPF_ENTRIES_TAG]
        start = reader.read_uint32(tag_offset + tiff_structure.ENTRY_VALUE_OFFSET)
        byte_count = reader.read_uint32(tag_offset + tiff_structure.ENTRY_COUNT_OFFSET)
        appended_offsets = range(start, start + byte_count, MPF_ENTRY_BYTES)[1:]
        for offset in appended_offsets[:MAX_APPENDED_IMAGES]:
            yield struct.unpack_from(reader.byte_order + MPF_ENTRY_FORMAT, mpf, offset)


def _select_gain_map_segments(image: bytes) -> tuple[Block, ...]:
    """Return a gain map's metadata and ICC segments, or () if the JPEG `image` is no gain map."""
    segments, _ = parse_segments(image)
    metadata_segments = []
    for packet in find_payloads(segments, APP1, XMP_HEADER):
        if any(namespace.encode() in packet for namespace in xmp.GAIN_MAP_NAMESPACES):
            metadata_segments.append(Block(APP1, XMP_HEADER + xmp.extract_gain_map_xmp(packet)))
            break
    metadata_segments += filter(_is_iso_segment, segments)
    if not metadata_segments:
        return ()
    if any(len(segment.payload) > MAX_PAYLOAD_BYTES for segment in metadata_segments):
        raise DehazingError("the gain map's XMP does not fit in a segment")
    icc_segments = [segment for segment in segments if segment.payload.startswith(ICC_HEADER)]
    return (*metadata_segments, *icc_segments)


def _decode_gain_map(image: bytes, photo: Photo, orientation: int) -> np.ndarray:
    """Return the H×W×1 or H×W×3 uint8 values of the JPEG `image`, ignoring its EXIF."""
    segments, scan_offset = parse_segments(image)
    head = serialize_segments(segment for segment in segments if segment.identifier != APP1)
    image = START_OF_IMAGE + head + image[scan_offset:]
    header = vips.open_image("jpegload", image)
    height, width = photo.pixels.shape[:2]
    if header.width * header.height > width * height + MAX_EXCESS_PIXELS:
        raise DehazingError(f"the {header.width}×{header.height} gain map exceeds its photo")
    decoded, _ = decode_jpeg(image)
    return apply_orientation(vips.stack_channels(decoded), orientation)


def _is_iso_segment(segment: Block) -> bool:
    return segment.identifier == APP2 and segment.payload.startswith(ISO_HEADER)

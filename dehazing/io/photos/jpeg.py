"""JPEG. libvips codes the pixels, and this module reads and writes the metadata segments."""

import dataclasses
from pathlib import Path

from dehazing.io import fingerprints
from dehazing.io.photos import codec, ultra_hdr
from dehazing.io.photos.attachments import CONTENT_CREDENTIALS, detect_attachments
from dehazing.io.photos.exif import EXIF_HEADER, clean_exif
from dehazing.io.photos.jpeg_decoding import decode_jpeg
from dehazing.io.photos.jpeg_encoding import ScanBuffers, encode_pixels
from dehazing.io.photos.jpeg_segments import (
    APP0,
    APP1,
    APP11,
    APP13,
    APP15,
    COMMENT,
    ICC_HEADER,
    MAX_PAYLOAD_BYTES,
    START_OF_IMAGE,
    XMP_HEADER,
    find_payloads,
    is_metadata_segment,
    parse_segments,
    serialize_segments,
    split_into_segments,
)
from dehazing.io.photos.jpeg_xmp import EXTENSION_HEADER, make_xmp_segments, read_xmp_segments
from dehazing.io.photos.photo import Block, Metadata, Photo
from dehazing.io.photos.photoshop import clean_resources
from dehazing.io.photos.xmp import clean_xmp

SUPPORTED_FEATURES = frozenset({codec.IPTC, codec.COMMENTS})
JFIF_HEADER = b"JFIF\0"
PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
C2PA_HEADER = b"JP"
# Segments with these headers have a field in `Metadata`.
PARSED_HEADERS = (EXIF_HEADER, XMP_HEADER, EXTENSION_HEADER, PHOTOSHOP_HEADER, ICC_HEADER)
# Segments with these headers are valid only for the source file.
STALE_HEADERS = (
    fingerprints.PREFIX,
    b"Adobe",  # The colour transform.
    b"JFXX",  # A thumbnail.
    C2PA_HEADER,  # A signature of the pixels.
    ultra_hdr.MPF_HEADER,
    ultra_hdr.ISO_HEADER,
)


def read_file(path: Path) -> Photo:
    """Decode the file to a Photo with uint8 pixels, and with its gain map if it has one."""
    content = path.read_bytes()
    segments, _ = parse_segments(content)
    photo, orientation = decode_jpeg(content)
    gain_map, dropped_images = ultra_hdr.read_appended_images(content, segments, photo, orientation)
    packet, omitted_packet_count = read_xmp_segments(segments)

    is_present = detect_attachments(content, packet) | dict.fromkeys(dropped_images, True)
    is_present["unreadable XMP"] = omitted_packet_count > 0
    is_present[CONTENT_CREDENTIALS] = bool(find_payloads(segments, APP11, C2PA_HEADER))
    dropped = tuple(name for name in is_present if is_present[name])

    photo = _attach_metadata(photo, segments, packet)
    return dataclasses.replace(photo, gain_map=gain_map, dropped=dropped)


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo`, which has no alpha, as a baseline JPEG that is followed by any gain map."""
    encoder_segments, scan = encode_pixels(photo, quality)
    gain_map = ultra_hdr.encode_gain_map(photo.gain_map)
    return assemble_file(photo.metadata, encoder_segments, scan, gain_map, fingerprint)


def assemble_file(
    metadata: Metadata,
    encoder_segments: list[Block],
    scan: ScanBuffers,
    gain_map: ultra_hdr.EncodedGainMap,
    fingerprint: bytes,
) -> codec.FileContent:
    """Return a JPEG file. `encoder_segments` and `scan` are like the results of `encode_pixels`."""
    metadata_segments = _make_metadata_segments(
        metadata,
        [segment for segment in encoder_segments if is_metadata_segment(segment)],
        fingerprint,
        gain_map.container_packet,
    )
    head = START_OF_IMAGE + serialize_segments([*metadata_segments, *gain_map.primary_segments])
    tables = serialize_segments(
        segment for segment in encoder_segments if not is_metadata_segment(segment)
    )
    if gain_map.content:
        bytes_after = len(tables) + sum(len(buffer) for buffer in scan)
        mpf_segment = ultra_hdr.make_mpf_segment(len(head), bytes_after, len(gain_map.content))
        head += serialize_segments([mpf_segment])
    return [head, tables, *scan, gain_map.content]


def describe_block(block: Block) -> str | None:
    """Return the name of an application segment, or None for JFIF, which only JPEG needs."""
    if block.payload.startswith(JFIF_HEADER):
        return None
    return f"JPEG's APP{ord(block.identifier) - ord(APP0)} segment"


def fit_exif(exif: bytes) -> bytes:
    """Return `exif` if it fits in one segment, and otherwise a copy without its largest tags."""
    if len(EXIF_HEADER) + len(exif) <= MAX_PAYLOAD_BYTES:
        return exif
    from dehazing.io.photos import exiv  # Slow to import, and few photos need it.

    return exiv.shrink_exif(exif)


def _attach_metadata(photo: Photo, segments: list[Block], xmp_packet: bytes) -> Photo:
    exif_payloads = [clean_exif(exif) for exif in find_payloads(segments, APP1, EXIF_HEADER)]
    other_segments = [segment for segment in segments if _is_copied_verbatim(segment)]
    other_segments += [Block(APP1, EXIF_HEADER + exif) for exif in exif_payloads[1:]]
    return photo.with_metadata(
        exif=exif_payloads[0] if exif_payloads else b"",
        xmp=clean_xmp(xmp_packet),
        photoshop=clean_resources(b"".join(find_payloads(segments, APP13, PHOTOSHOP_HEADER))),
        comments=tuple(find_payloads(segments, COMMENT)),
        other_blocks=tuple(other_segments),
    )


def _is_copied_verbatim(segment: Block) -> bool:
    is_application_segment = is_metadata_segment(segment) and segment.identifier != COMMENT
    return is_application_segment and not segment.payload.startswith(PARSED_HEADERS + STALE_HEADERS)


def _make_metadata_segments(
    metadata: Metadata, encoder_segments: list[Block], fingerprint: bytes, container_packet: bytes
) -> list[Block]:
    """Return the segments in file order. Readers expect one JFIF segment first, and then EXIF."""
    verbatim_segments = [*filter(is_metadata_segment, metadata.other_blocks), *encoder_segments]
    segments = [segment for segment in verbatim_segments if is_jfif(segment)][:1]
    if metadata.exif:
        segments.append(Block(APP1, EXIF_HEADER + metadata.exif))
    if fingerprint:
        segments.append(Block(APP15, fingerprint))
    segments += make_xmp_segments(metadata.xmp, container_packet)
    segments += split_into_segments(APP13, PHOTOSHOP_HEADER, metadata.photoshop)
    for comment in metadata.comments:
        segments += split_into_segments(COMMENT, b"", comment)
    segments += [segment for segment in verbatim_segments if not is_jfif(segment)]
    return segments


def is_jfif(segment: Block) -> bool:
    """Return True for the JFIF segment."""
    return segment.identifier == APP0 and segment.payload.startswith(JFIF_HEADER)

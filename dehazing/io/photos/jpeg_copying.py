"""Writes a JPEG's coded pixels with new metadata, without decoding them."""

from pathlib import Path

from dehazing.io.photos import codec, jpeg, ultra_hdr, vips
from dehazing.io.photos.exif import set_exif_orientation
from dehazing.io.photos.jpeg_decoding import SEGMENT_MARKER_PATTERN, append_end_marker
from dehazing.io.photos.jpeg_segments import (
    APP2,
    END_OF_IMAGE,
    ICC_HEADER,
    START_OF_SCAN,
    find_segment_end,
    is_metadata_segment,
    parse_segments,
    serialize_segments,
    split_into_segments,
)
from dehazing.io.photos.photo import Block, Photo

ADOBE_HEADER = b"Adobe"
ADOBE_FIELD_BYTES = 12
JFIF_FIELD_BYTES = 12  # Up to the thumbnail's width and height.
NO_THUMBNAIL = bytes(2)
SINGLE_ICC_SEGMENT_HEADER = ICC_HEADER + b"\0\1\1"  # Segment 1 of 1.


def copy_file(path: Path, photo: Photo, fingerprint: bytes) -> codec.FileContent:
    """Return the coded pixels and gain map of the file at `path`, with the metadata of `photo`."""
    content = path.read_bytes()
    segments, _ = parse_segments(content)
    coding_segments, scans = _extract_coded_image(content)
    coding_segments += _get_profile_segments(segments, photo)

    gain_map = ultra_hdr.EncodedGainMap()
    if photo.gain_map:
        map_segments, map_scans = _extract_coded_image(ultra_hdr.find_gain_map(content, segments))
        coded_map = serialize_segments(map_segments) + map_scans
        gain_map = ultra_hdr.wrap_gain_map(photo.gain_map, coded_map)

    # The pixels are not rotated, so the orientation is needed even if all other EXIF is stripped.
    header = vips.open_image("jpegload", content, fail_on="none", unlimited=True)
    exif = set_exif_orientation(photo.metadata.exif, vips.get_orientation(header))
    metadata = photo.with_metadata(exif=jpeg.fit_exif(exif)).metadata
    return jpeg.assemble_file(metadata, coding_segments, [scans], gain_map, fingerprint)


def _extract_coded_image(content: bytes) -> tuple[list[Block], bytes]:
    """Return the header segments that decoding needs, and the data from the first scan on."""
    segments, scan_offset = parse_segments(content)
    coding_segments = []
    for segment in segments:
        # JFIF's and Adobe's segments determine whether the components are YCbCr or RGB.
        if not is_metadata_segment(segment):
            coding_segments.append(segment)
        elif jpeg.is_jfif(segment):
            payload = segment.payload[:JFIF_FIELD_BYTES] + NO_THUMBNAIL
            coding_segments.append(segment._replace(payload=payload))
        elif segment.payload.startswith(ADOBE_HEADER):
            coding_segments.append(segment._replace(payload=segment.payload[:ADOBE_FIELD_BYTES]))
    if content.rfind(END_OF_IMAGE, scan_offset) < 0:
        content = append_end_marker(content)
    return coding_segments, _extract_scans(content, scan_offset)


def _extract_scans(content: bytes, offset: int) -> bytes:
    """Return the scans and their tables up to the end marker, without metadata among them."""
    buffers = []
    while (marker := SEGMENT_MARKER_PATTERN.search(content, offset)) and marker[0] != END_OF_IMAGE:
        offset = find_segment_end(content, marker.start())
        if marker[1] == START_OF_SCAN:
            next_marker = SEGMENT_MARKER_PATTERN.search(content, offset)
            offset = next_marker.start() if next_marker else len(content)
        if not is_metadata_segment(Block(marker[1], b"")):
            buffers.append(content[marker.start() : offset])
    return b"".join([*buffers, END_OF_IMAGE])


def _get_profile_segments(segments: list[Block], photo: Photo) -> list[Block]:
    """Return the file's ICC profile, or else the one that was derived from its EXIF, if any."""
    profile_segments = [segment for segment in segments if segment.payload.startswith(ICC_HEADER)]
    return profile_segments or split_into_segments(
        APP2, SINGLE_ICC_SEGMENT_HEADER, photo.metadata.icc
    )

"""Copies a photo file's compressed pixels, so that an unchanged photo is not encoded again."""

import struct
from collections.abc import Iterator
from pathlib import Path

from dehazing.io import fingerprints
from dehazing.io.paths import write_atomically
from dehazing.io.photos import jpeg_copying, vips, webp
from dehazing.io.photos.attachments import CONTENT_CREDENTIALS, MOTION_CLIPS
from dehazing.io.photos.boxes import iterate_payloads, make_box
from dehazing.io.photos.codec import FileContent
from dehazing.io.photos.exif import set_exif_orientation
from dehazing.io.photos.heif_stripping import strip_heif
from dehazing.io.photos.photo import Photo

# They are located from the file's end, or sign its bytes, so adding a fingerprint invalidates them.
FRAGILE_ATTACHMENTS = (MOTION_CLIPS, CONTENT_CREDENTIALS)

WEBP_HEADER_BYTES = 12
CHUNK_HEADER = struct.Struct("<4sI")
WEBP_FEATURES_CHUNK = b"VP8X"
WEBP_IMAGE_CHUNKS = (WEBP_FEATURES_CHUNK, b"ICCP", b"ALPH", b"VP8 ", b"VP8L", b"ANIM", b"ANMF")
WEBP_EXIF_FLAG = 0x08
WEBP_XMP_FLAG = 0x04

JXL_CODESTREAM_SIGNATURE = b"\xff\x0a"
JXL_CONTAINER_HEAD = make_box(b"JXL ", b"\r\n\x87\n") + make_box(b"ftyp", b"jxl \0\0\0\0jxl ")
JXL_IMAGE_BOXES = (b"JXL ", b"ftyp", b"jxll", b"jxli", b"jxlc", b"jxlp")


def copy_photo(
    source: Path, photo: Photo, target: Path, strip_metadata: bool, fingerprint: bytes
) -> tuple[str, ...]:
    """Write the compressed pixels of `source` to `target` atomically, in the same format.

    Args:
        source: A JPEG, WebP, JPEG XL, HEIC or AVIF file or, without `strip_metadata`, a TIFF.
        photo: The result of reading `source`, with its metadata stripped if `strip_metadata`.
        target: The output file.
        strip_metadata: Whether to keep only the colour space and the orientation.
        fingerprint: Bytes to embed for `has_fingerprint`.

    Returns:
        The names in `photo.dropped` of the features that `target` lacks.
    """
    content: FileContent
    if photo.source_format == "jpeg":
        content = jpeg_copying.copy_file(source, photo, fingerprint)
    elif photo.source_format == "tiff":
        assert not strip_metadata
        content = [source.read_bytes(), fingerprint]
    elif photo.source_format == "webp":
        content = _copy_webp(source.read_bytes(), strip_metadata, fingerprint)
    elif photo.source_format == "jxl":
        content = _copy_jxl(source.read_bytes(), strip_metadata, fingerprint)
    else:
        content = _copy_heif(source.read_bytes(), strip_metadata, fingerprint)
    with write_atomically(target) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(content)
    if strip_metadata or photo.source_format == "jpeg":
        return photo.dropped
    return tuple(name for name in photo.dropped if name in FRAGILE_ATTACHMENTS)


def _copy_heif(content: bytes, strip_metadata: bool, fingerprint: bytes) -> FileContent:
    if strip_metadata:
        content = strip_heif(content)
    return [content, fingerprints.wrap_fingerprint(fingerprint, "heic")]


def _copy_jxl(content: bytes, strip_metadata: bool, fingerprint: bytes) -> FileContent:
    if content.startswith(JXL_CODESTREAM_SIGNATURE):
        boxes = [JXL_CONTAINER_HEAD, make_box(b"jxlc", content)]
    else:
        boxes = [
            make_box(box_type, payload)
            for box_type, payload in iterate_payloads(content)
            if box_type in JXL_IMAGE_BOXES or not strip_metadata
        ]
    return [*boxes, fingerprints.wrap_fingerprint(fingerprint, "jxl")]


def _copy_webp(content: bytes, strip_metadata: bool, fingerprint: bytes) -> FileContent:
    chunks = list(_iterate_chunks(content))
    if strip_metadata:
        exif = set_exif_orientation(b"", vips.get_orientation(vips.open_image("webpload", content)))
        chunks = list(_strip_chunks(chunks, exif))
    copy = bytearray(content[:WEBP_HEADER_BYTES])
    for chunk_type, payload in chunks:
        copy += CHUNK_HEADER.pack(chunk_type, len(payload)) + payload + bytes(len(payload) % 2)
    return [webp.append_fingerprint(copy, fingerprint)]


def _iterate_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the payload of each chunk of the WebP file `content`."""
    _, riff_bytes = CHUNK_HEADER.unpack_from(content)
    end = min(len(content), CHUNK_HEADER.size + riff_bytes)
    offset = WEBP_HEADER_BYTES
    while offset + CHUNK_HEADER.size <= end:
        chunk_type, byte_count = CHUNK_HEADER.unpack_from(content, offset)
        offset += CHUNK_HEADER.size
        yield chunk_type, content[offset : offset + byte_count]
        offset += byte_count + byte_count % 2


def _strip_chunks(chunks: list[tuple[bytes, bytes]], exif: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the WEBP_IMAGE_CHUNKS among `chunks`, and a chunk with `exif` unless it is empty."""
    removed_flags = WEBP_XMP_FLAG if exif else WEBP_XMP_FLAG | WEBP_EXIF_FLAG
    for chunk_type, payload in chunks:
        if chunk_type == WEBP_FEATURES_CHUNK:
            yield chunk_type, bytes([payload[0] & ~removed_flags]) + payload[1:]
        elif chunk_type in WEBP_IMAGE_CHUNKS:
            yield chunk_type, payload
    if exif:
        yield b"EXIF", exif

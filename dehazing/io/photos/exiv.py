"""Rebuilds EXIF with Exiv2, to extract it from a TIFF or RAW file or to fit it in a JPEG."""

import contextlib
import os
import re
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import exiv2

from dehazing.errors import DehazingError
from dehazing.io.photos import tiff_structure
from dehazing.io.photos.exif import EXIF_HEADER, ORIENTATION_TAG, clean_exif
from dehazing.io.photos.jpeg_segments import APP1, find_payloads, parse_segments
from dehazing.io.photos.orientation import UPRIGHT

exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
_LOCK = threading.Lock()  # Exiv2's XMP toolkit is not thread-safe.
if hasattr(os, "register_at_fork"):
    # Otherwise a child process could inherit the lock while it is held, and never acquire it.
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )

# Exiv2's groups for the tags of thumbnails, previews and sensor data.
SECONDARY_IMAGE_GROUPS = re.compile(r"Thumbnail|Image\d|SubImage|SubThumb|PanasonicRaw|.*Preview")
DNG_CAMERA_TAGS = {
    0xC614,  # UniqueCameraModel.
    0xC615,  # LocalizedCameraModel.
    0xC62F,  # CameraSerialNumber.
    0xC630,  # LensInfo.
    0xC660,  # AliasLayerMetadata, which is not a DNG tag.
    0xC69C,  # RPCCoefficient, which is a GeoTIFF tag.
}
# The other DNG tags describe the sensor data, and do not apply to developed pixels.
DNG_SENSOR_TAGS = set(range(0xC612, 0xCD4A)) - DNG_CAMERA_TAGS
MAX_JPEG_VALUE_BYTES = 48_000  # Leaves room for the directories in a 64 kB segment.


class Tags(NamedTuple):
    """A file's cleaned EXIF, its uncleaned XMP, and the names of metadata that was not read."""

    exif: bytes = b""
    xmp: bytes = b""
    dropped: tuple[str, ...] = ()


UNREADABLE_TAGS = Tags(dropped=("unreadable EXIF",))


def read_tags(path: Path) -> Tags:
    """Return the tags of a TIFF or RAW file, or UNREADABLE_TAGS if Exiv2 does not support it."""
    content = path.read_bytes()  # On Windows, Exiv2 cannot open every file name.
    with contextlib.suppress(DehazingError), _open_image(content) as image:
        tags = _select_copyable_tags(image)
        # A TIFF has no size limit, but Exiv2 omits the resolution when it writes one.
        if sum(tag.size() for tag in tags) < MAX_JPEG_VALUE_BYTES:
            exif = _serialize_in_jpeg(tags, image.byteOrder())
        else:
            exif = _serialize_in_tiff(tags, image.byteOrder())
        return Tags(clean_exif(exif), image.xmpPacket().encode(errors="surrogateescape"))
    return UNREADABLE_TAGS


def shrink_exif(exif: bytes) -> bytes:
    """Rebuild `exif` without its largest tags, so that it fits in a JPEG segment."""
    with _open_image(exif) as image:
        return _serialize_in_jpeg(_select_copyable_tags(image), image.byteOrder())


@contextlib.contextmanager
def _open_image(content: bytes) -> Iterator[exiv2.Image]:
    """Yield the parsed `content` while holding the lock, and translate Exiv2's errors."""
    try:
        with _LOCK:
            yield _read_metadata(content)
    except exiv2.Exiv2Error as error:
        raise DehazingError(f"Exiv2 cannot copy its metadata: {error.args[-1]}") from error


def _read_metadata(content: bytes) -> exiv2.Image:
    try:
        image = exiv2.ImageFactory.open(content)
        image.readMetadata()
    except RuntimeError as error:  # The binding's type for C++ exceptions such as overflow_error.
        raise DehazingError(f"Exiv2 cannot read its metadata: {error}") from error
    return image


def _select_copyable_tags(image: exiv2.Image) -> list[exiv2.Exifdatum]:
    return [tag for tag in image.exifData() if _is_copyable(tag)]


def _is_copyable(tag: exiv2.Exifdatum) -> bool:
    if tag.groupName() == "Image":
        return tag.tag() not in tiff_structure.STORAGE_TAGS and tag.tag() not in DNG_SENSOR_TAGS
    return not SECONDARY_IMAGE_GROUPS.match(tag.groupName())


def _serialize_in_jpeg(tags: list[exiv2.Exifdatum], byte_order: exiv2.ByteOrder) -> bytes:
    """Write `tags` to a blank JPEG, and return the TIFF structure of its EXIF segment."""
    image = exiv2.ImageFactory.create(exiv2.ImageType.jpeg)
    if byte_order != exiv2.ByteOrder.invalidByteOrder:
        image.setByteOrder(byte_order)
    segments, _ = parse_segments(_write_tags(image, tags))
    return b"".join(find_payloads(segments, APP1, EXIF_HEADER))


def _serialize_in_tiff(tags: list[exiv2.Exifdatum], byte_order: exiv2.ByteOrder) -> bytes:
    """Write `tags` to a minimal TIFF structure that has only an orientation, and return it."""
    order: tiff_structure.ByteOrder = ">" if byte_order == exiv2.ByteOrder.bigEndian else "<"
    entry = struct.pack(f"{order}HHIH2x", ORIENTATION_TAG, tiff_structure.SHORT, 1, UPRIGHT)
    content = tiff_structure.make_header(order, tiff_structure.HEADER_BYTES)
    content += tiff_structure.make_directory(order, [entry])
    return _write_tags(exiv2.ImageFactory.open(content), tags)


def _write_tags(image: exiv2.Image, tags: list[exiv2.Exifdatum]) -> bytes:
    for tag in tags:
        image.exifData().add(tag)
    image.writeMetadata()
    return bytes(image.data())

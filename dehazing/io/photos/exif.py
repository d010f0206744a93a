"""Edits EXIF in place, because a MakerNote contains offsets that rewriting would invalidate."""

import contextlib
import struct

from dehazing.imaging.geometry import Size
from dehazing.io.photos.orientation import TRANSPOSING_ORIENTATIONS, UPRIGHT
from dehazing.io.photos.tiff_structure import (
    ENTRY_BYTES,
    ENTRY_TYPE_OFFSET,
    HEADER_BYTES,
    LONG,
    POINTER_BYTES,
    SHORT,
    Directory,
    TiffReader,
    make_directory,
    make_header,
)

EXIF_HEADER = b"Exif\0\0"  # Precedes the TIFF structure in JPEG and HEIF.

INTEROP_INDEX_TAG = 0x0001
IMAGE_WIDTH_TAG = 0x0100
IMAGE_HEIGHT_TAG = 0x0101
ORIENTATION_TAG = 0x0112
THUMBNAIL_OFFSET_TAG = 0x0201
THUMBNAIL_LENGTH_TAG = 0x0202
EXIF_IFD_TAG = 0x8769
COLOUR_SPACE_TAG = 0xA001
WIDTH_TAG = 0xA002
HEIGHT_TAG = 0xA003
INTEROP_IFD_TAG = 0xA005
FOCAL_PLANE_X_RESOLUTION_TAG = 0xA20E
FOCAL_PLANE_Y_RESOLUTION_TAG = 0xA20F

RATIONAL = 5  # The field type of two 32-bit integers.
MAX_RATIONAL_TERM = 2**32 - 1

SRGB_COLOUR_SPACE = 1
ADOBE_RGB_INTEROP_INDEX = b"R03"


def clean_exif(exif: bytes) -> bytes:
    """Return `exif` for upright pixels, without EXIF_HEADER, and with its thumbnail erased.

    A step is skipped if its tags are absent or truncated, since no reader would find them either.
    """
    content = bytearray(exif.removeprefix(EXIF_HEADER))
    try:
        directory = TiffReader(content).read_directory()
        orientation = _replace_orientation(content, directory, UPRIGHT)
    except struct.error:
        return bytes(content)
    with contextlib.suppress(struct.error, KeyError):
        _erase_thumbnail(content, directory)
    if orientation >= TRANSPOSING_ORIENTATIONS.start:
        with contextlib.suppress(struct.error, KeyError):
            _swap_dimensions(content, directory)
    return bytes(content)


def set_exif_orientation(exif: bytes, orientation: int) -> bytes:
    """Return cleaned or empty `exif` for pixels that are stored in `orientation`."""
    if orientation == UPRIGHT:
        return exif
    content = bytearray(exif)
    with contextlib.suppress(struct.error):
        directory = TiffReader(content).read_directory()
        if ORIENTATION_TAG in directory.entry_offsets:
            _replace_orientation(content, directory, orientation)
            if orientation in TRANSPOSING_ORIENTATIONS:
                with contextlib.suppress(struct.error, KeyError):
                    _swap_dimensions(content, directory)
            return bytes(content)
    entry = struct.pack("<HHIH2x", ORIENTATION_TAG, SHORT, 1, orientation)
    return make_header("<", HEADER_BYTES) + make_directory("<", [entry])


def set_exif_size(exif: bytes, old_size: Size, new_size: Size) -> bytes:
    """Return `exif` for an image that was scaled down. Absent or truncated tags are skipped."""
    content = bytearray(exif)
    reader = TiffReader(content)
    with contextlib.suppress(struct.error, KeyError):
        directory = reader.read_directory()
        _replace_integer(content, directory, IMAGE_WIDTH_TAG, new_size.width)
        _replace_integer(content, directory, IMAGE_HEIGHT_TAG, new_size.height)
        directory = reader.read_directory(directory.get_value_offset(EXIF_IFD_TAG))
        _replace_integer(content, directory, WIDTH_TAG, new_size.width)
        _replace_integer(content, directory, HEIGHT_TAG, new_size.height)
        # Photogrammetry divides the image's size by these to obtain the sensor's.
        for tag_code in (FOCAL_PLANE_X_RESOLUTION_TAG, FOCAL_PLANE_Y_RESOLUTION_TAG):
            _scale_rational(content, directory, tag_code, max(new_size) / max(old_size))
    return bytes(content)


def declares_adobe_rgb(exif: bytes) -> bool:
    """Return True if `exif` declares Adobe RGB, as cameras do instead of embedding a profile."""
    reader = TiffReader(exif)
    try:
        first_directory = reader.read_directory()
        exif_directory = reader.read_directory(first_directory.get_value_offset(EXIF_IFD_TAG))
        interop_directory = reader.read_directory(exif_directory.get_value_offset(INTEROP_IFD_TAG))
        index_offset = interop_directory.get_value_offset(INTEROP_INDEX_TAG)
        colour_space = reader.read_uint16(exif_directory.get_value_offset(COLOUR_SPACE_TAG))
    except struct.error, KeyError:
        return False
    has_adobe_index = exif.startswith(ADOBE_RGB_INTEROP_INDEX, index_offset)
    return colour_space != SRGB_COLOUR_SPACE and has_adobe_index


def _replace_orientation(content: bytearray, first_directory: Directory, new_value: int) -> int:
    """Set the orientation to `new_value` if the tag exists, and return its previous value."""
    if ORIENTATION_TAG not in first_directory.entry_offsets:
        return UPRIGHT
    reader = TiffReader(content)
    offset = first_directory.get_value_offset(ORIENTATION_TAG)
    orientation = reader.read_uint16(offset)
    struct.pack_into(f"{reader.byte_order}H", content, offset, new_value)
    return orientation


def _erase_thumbnail(content: bytearray, first_directory: Directory) -> None:
    """Unlink the second directory, even if it is damaged, and zero its JPEG thumbnail."""
    reader = TiffReader(content)
    pointer_offset = first_directory.next_pointer_offset
    if not reader.read_uint32(pointer_offset):
        return
    try:
        directory = reader.read_directory(pointer_offset)
    finally:
        content[pointer_offset : pointer_offset + POINTER_BYTES] = bytes(POINTER_BYTES)
    start = reader.read_uint32(directory.get_value_offset(THUMBNAIL_OFFSET_TAG))
    end = start + reader.read_uint32(directory.get_value_offset(THUMBNAIL_LENGTH_TAG))
    content[start:end] = bytes(len(content[start:end]))  # `end` may be past the end of `content`.


def _swap_dimensions(content: bytearray, first_directory: Directory) -> None:
    """Swap the width and the height together with their field types, which may differ."""
    directory = TiffReader(content).read_directory(first_directory.get_value_offset(EXIF_IFD_TAG))
    width_offset = directory.entry_offsets[WIDTH_TAG]
    height_offset = directory.entry_offsets[HEIGHT_TAG]
    width = slice(width_offset + ENTRY_TYPE_OFFSET, width_offset + ENTRY_BYTES)
    height = slice(height_offset + ENTRY_TYPE_OFFSET, height_offset + ENTRY_BYTES)
    content[width], content[height] = content[height], content[width]


def _replace_integer(content: bytearray, directory: Directory, tag_code: int, value: int) -> None:
    if tag_code in directory.entry_offsets:
        offset = directory.entry_offsets[tag_code] + ENTRY_TYPE_OFFSET
        struct.pack_into(f"{TiffReader(content).byte_order}HII", content, offset, LONG, 1, value)


def _scale_rational(content: bytearray, directory: Directory, tag_code: int, scale: float) -> None:
    """Multiply the tag's rational value by `scale`, which is at most 1."""
    reader = TiffReader(content)
    if reader.read_uint16(directory.entry_offsets[tag_code] + ENTRY_TYPE_OFFSET) != RATIONAL:
        return
    offset = reader.read_uint32(directory.get_value_offset(tag_code))
    field_format = f"{reader.byte_order}II"
    numerator, denominator = struct.unpack_from(field_format, content, offset)
    if denominator:
        value = scale * numerator / denominator
        denominator = MAX_RATIONAL_TERM // (int(value) + 1)
        struct.pack_into(field_format, content, offset, round(value * denominator), denominator)

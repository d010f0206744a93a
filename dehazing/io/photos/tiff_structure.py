"""Reads the image file directories (IFDs) of a TIFF structure, which EXIF, MPF and DNG use."""

import struct
from typing import Literal, NamedTuple

LITTLE_ENDIAN_MARK = b"II"
BIG_ENDIAN_MARK = b"MM"
TIFF_MAGIC = 42
HEADER_BYTES = 8
FIRST_POINTER_OFFSET = 4  # Of the header's pointer to the first directory.
POINTER_BYTES = 4
ENTRY_COUNT_BYTES = 2

# An entry is a tag code, a field type, a count, and the value or a pointer to it.
ENTRY_BYTES = 12
ENTRY_TYPE_OFFSET = 2
ENTRY_COUNT_OFFSET = 4
ENTRY_VALUE_OFFSET = 8

# Field types.
BYTE = 1
ASCII = 2
SHORT = 3
LONG = 4
UNDEFINED = 7
DOUBLE = 12

# Tags of the first directory that are not copied as EXIF. They describe how the source's pixels
# are stored, or they contain metadata that has a separate field in `Metadata`.
STORAGE_TAGS = {
    *range(0x00FE, 0x010B),  # From NewSubfileType to FillOrder.
    0x0111,  # StripOffsets.
    *range(0x0115, 0x011A),  # From SamplesPerPixel to MaxSampleValue.
    0x011C,  # PlanarConfiguration.
    0x0129,  # PageNumber.
    0x013D,  # Predictor.
    *range(0x0140, 0x0146),  # From ColorMap to TileByteCounts.
    *range(0x014A, 0x0156),  # From SubIFDs to SMaxSampleValue.
    0x015B,  # JPEGTables.
    *range(0x0200, 0x0213),  # From JPEGProc to YCbCrSubSampling.
    0x0214,  # ReferenceBlackWhite.
    0x02BC,  # XMP.
    0x828D,  # CFARepeatPatternDim.
    0x828E,  # CFAPattern.
    0x8290,  # KodakIFD.
    0x83BB,  # IPTC.
    0x8649,  # Photoshop's image resources.
    0x8773,  # The ICC profile.
    0x888A,  # LeafSubIFD.
    0x935C,  # ImageSourceData, which contains Photoshop's layers.
    0xA480,  # GDAL_METADATA.
    0xA481,  # GDAL_NODATA.
    0xC5F2,  # LercParameters.
}

type ByteOrder = Literal["<", ">"]


class Directory(NamedTuple):
    """The layout of an IFD.

    Attributes:
        entry_offsets: The offset of each entry, by tag code.
        next_pointer_offset: The offset of the pointer to the next IFD.
    """

    entry_offsets: dict[int, int]
    next_pointer_offset: int

    def get_value_offset(self, tag_code: int) -> int:
        """Return the offset of the tag's value field. Raise KeyError if the tag is absent."""
        return self.entry_offsets[tag_code] + ENTRY_VALUE_OFFSET


class TiffReader:
    """Reads a TIFF structure without copying it. Reading past its end raises struct.error."""

    def __init__(self, content: bytes | bytearray | memoryview) -> None:
        self._content = content
        self.byte_order: ByteOrder = "<" if content[:2] == LITTLE_ENDIAN_MARK else ">"

    def read_uint16(self, offset: int) -> int:
        """Return the 16-bit integer at `offset`."""
        return self._read_integer("H", offset)

    def read_uint32(self, offset: int) -> int:
        """Return the 32-bit integer at `offset`."""
        return self._read_integer("I", offset)

    def read_uint64(self, offset: int) -> int:
        """Return the 64-bit integer at `offset`."""
        return self._read_integer("Q", offset)

    def read_directory(self, pointer_offset: int = FIRST_POINTER_OFFSET) -> Directory:
        """Return the directory that the pointer at `pointer_offset` refers to."""
        directory_offset = self.read_uint32(pointer_offset)
        start = directory_offset + ENTRY_COUNT_BYTES
        end = start + ENTRY_BYTES * self.read_uint16(directory_offset)
        offsets = range(start, end, ENTRY_BYTES)
        return Directory({self.read_uint16(offset): offset for offset in offsets}, end)

    def read_entries(self) -> dict[int, bytes]:
        """Return the encoded entries of the first directory, by tag code."""
        return {
            tag_code: bytes(self._content[offset : offset + ENTRY_BYTES])
            for tag_code, offset in self.read_directory().entry_offsets.items()
        }

    def _read_integer(self, type_code: str, offset: int) -> int:
        return int(struct.unpack_from(self.byte_order + type_code, self._content, offset)[0])


def make_header(byte_order: ByteOrder, directory_offset: int) -> bytes:
    """Return a TIFF header that points to a first directory at `directory_offset`."""
    mark = LITTLE_ENDIAN_MARK if byte_order == "<" else BIG_ENDIAN_MARK
    return struct.pack(f"{byte_order}2sHI", mark, TIFF_MAGIC, directory_offset)


def make_directory(byte_order: ByteOrder, entries: list[bytes], next_offset: int = 0) -> bytes:
    """Return a directory of encoded `entries`, which must be sorted by tag code.

    `next_offset` is the offset of the next directory, or 0 if this is the last.
    """
    entry_count = struct.pack(f"{byte_order}H", len(entries))
    return entry_count + b"".join(entries) + struct.pack(f"{byte_order}I", next_offset)

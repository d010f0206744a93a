"""The parts of DNG that LibRaw omits: lens shading, the default crop and JPEG XL compression."""

import io
import math
import struct
from typing import NamedTuple

import numpy as np
import rawpy
import tifffile

from dehazing.errors import DehazingError
from dehazing.imaging.threads import process_strips
from dehazing.io.photos.dng_opcodes import (
    ShadingCorrection,
    parse_opcodes,
    parse_shading_corrections,
)
from dehazing.io.photos.library_errors import translate_decoder_errors
from dehazing.io.photos.limits import check_image_size
from dehazing.io.photos.tiff_pages import RAW_PHOTOMETRICS, iterate_subpages
from dehazing.io.photos.tiff_structure import TiffReader

TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
# Tag codes.
DNG_VERSION = 50706
LINEARIZATION_TABLE = 50712
WHITE_LEVEL = 50717
DEFAULT_CROP_ORIGIN = 50719
DEFAULT_CROP_SIZE = 50720
ACTIVE_AREA = 50829
ROW_INTERLEAVE_FACTOR = 50975
OPCODE_LIST_2 = 51009  # Applies to linear values, before demosaicing.
OPCODE_LIST_3 = 51022  # Applies to linear values, after demosaicing.
COLUMN_INTERLEAVE_FACTOR = 52547

TONE_CURVE_OPCODES = (7, 8)  # MapTable and MapPolynomial.
RATIONAL_TYPES = (tifffile.DATATYPE.RATIONAL, tifffile.DATATYPE.SRATIONAL)
DECODED_BITS = 16
LIBRAW_COLOUR_COUNT = 4
LIBRAW_FIRST_GREEN = 1
LIBRAW_SECOND_GREEN = 3


class Area(NamedTuple):
    """A rectangle, in pixels of the stored raw image."""

    top: int
    left: int
    bottom: int
    right: int


class Dng(NamedTuple):
    """A parsed DNG file.

    Attributes:
        content: The file in a form that LibRaw decodes.
        active_area: The sensor's image area, without masked pixels.
        default_crop: The part of `active_area` that is displayed.
        sample_corrections: Gains whose planes are the stored samples of a pixel.
        colour_corrections: Gains whose planes are the colours after demosaicing.
    """

    content: bytes
    active_area: Area
    default_crop: Area
    sample_corrections: list[ShadingCorrection]
    colour_corrections: list[ShadingCorrection]


def parse_dng(content: bytes) -> Dng | None:
    """Parse a camera RAW file's `content`. Return None if it is not a DNG with a raw image."""
    if not _has_dng_version(content):
        return None
    buffer = io.BytesIO(content)
    page = _find_raw_page(buffer)
    if page is None:
        return None
    active_area = _read_active_area(page)
    sample_opcodes = parse_opcodes(_read_bytes(page, OPCODE_LIST_2))
    colour_opcodes = parse_opcodes(_read_bytes(page, OPCODE_LIST_3))
    if page.compression == tifffile.COMPRESSION.JPEGXL_DNG:
        if any(opcode.identifier in TONE_CURVE_OPCODES for opcode in sample_opcodes):
            raise DehazingError("JPEG XL DNGs with a tone curve in OpcodeList2 are not supported")
        _decompress_jpeg_xl(page, buffer)
    return Dng(
        buffer.getvalue(),
        active_area,
        _read_default_crop(page, active_area),
        list(parse_shading_corrections(sample_opcodes)),
        list(parse_shading_corrections(colour_opcodes)),
    )


def correct_shading(raw: rawpy.RawPy, dng: Dng) -> None:
    """Multiply the unpacked values of `raw` by the gains of `dng`, in place.

    Shading varies slowly, so a gain for demosaiced values is applied to the mosaic as well.
    """
    if not (dng.sample_corrections or dng.colour_corrections):
        return
    top, left, bottom, right = dng.active_area
    samples = np.atleast_3d(raw.raw_image)[top:bottom, left:right]
    colours = _get_colour_indices(raw)[top:bottom, left:right]
    colour_planes = np.arange(LIBRAW_COLOUR_COUNT)
    if raw.num_colors < LIBRAW_COLOUR_COUNT:
        colour_planes[LIBRAW_SECOND_GREEN] = LIBRAW_FIRST_GREEN
    black_levels = np.array(raw.black_level_per_channel, np.float32)
    white_level = raw.white_level

    def compute_gains(
        corrections: list[ShadingCorrection], rows: slice, plane_count: int
    ) -> np.ndarray:
        gains = np.ones((*samples[rows].shape[:2], plane_count), np.float32)
        for correction in corrections:
            correction.multiply_gains(gains, rows.start, len(samples))
        return gains

    def correct_strip(rows: slice) -> None:
        gains = compute_gains(dng.sample_corrections, rows, samples.shape[2])
        if dng.colour_corrections:
            colour_gains = compute_gains(dng.colour_corrections, rows, LIBRAW_COLOUR_COUNT)
            gains *= np.take_along_axis(colour_gains, colour_planes[colours[rows]], axis=2)
        black = black_levels[colours[rows]]
        samples[rows] = np.clip(np.rint(black + (samples[rows] - black) * gains), 0, white_level)

    process_strips(correct_strip, samples)


def _get_colour_indices(raw: rawpy.RawPy) -> np.ndarray:
    """Return LibRaw's colour index, from 0 to 3, for each of the H×W×samples raw values."""
    shape = np.atleast_3d(raw.raw_image).shape
    if raw.raw_type == rawpy.RawType.Stack or raw.num_colors == 1:
        return np.broadcast_to(np.arange(shape[2]), shape)
    message = "the DNG's colour filter pattern is not supported"
    try:
        colours = raw.raw_colors
    except NotImplementedError as error:
        raise DehazingError(message) from error
    if colours.max() >= LIBRAW_COLOUR_COUNT:
        raise DehazingError(message)
    return colours[..., None]


def _has_dng_version(content: bytes) -> bool:
    """Test without tifffile, which cannot parse every camera's variant of TIFF."""
    if not content.startswith(TIFF_SIGNATURES):
        return False
    try:
        return DNG_VERSION in TiffReader(content).read_directory().entry_offsets
    except struct.error:  # The directory is truncated, which LibRaw reports.
        return False


def _find_raw_page(buffer: io.BytesIO) -> tifffile.TiffPage | None:
    """Return the full-resolution raw image: the first page, or one of its SubIFDs."""
    with translate_decoder_errors():
        first_page = tifffile.TiffFile(buffer).pages.first
        for page in [first_page, *iterate_subpages(first_page)]:
            if page.photometric in RAW_PHOTOMETRICS and not page.subfiletype:
                return page
    return None


def _read_active_area(page: tifffile.TiffPage) -> Area:
    """Validate the size of `page`, and return its ActiveArea, which defaults to the whole image."""
    (width,) = _read_integers(page, "ImageWidth", 1) or (0,)
    (height,) = _read_integers(page, "ImageLength", 1) or (0,)
    check_image_size(width, height)
    area = Area(*_read_integers(page, ACTIVE_AREA, 4) or (0, 0, height, width))
    has_valid_rows = 0 <= area.top < area.bottom <= height
    has_valid_columns = 0 <= area.left < area.right <= width
    if not (has_valid_rows and has_valid_columns):
        raise DehazingError(f"the DNG's ActiveArea {tuple(area)} exceeds {width}×{height}")
    return area


def _read_default_crop(page: tifffile.TiffPage, active_area: Area) -> Area:
    """Return the crop, or `active_area` if the crop is absent or lies outside it."""
    left, top = _read_integers(page, DEFAULT_CROP_ORIGIN, 2) or (0, 0)
    width, height = _read_integers(page, DEFAULT_CROP_SIZE, 2) or (0, 0)
    top += active_area.top
    left += active_area.left
    crop = Area(
        max(top, active_area.top),
        max(left, active_area.left),
        min(top + height, active_area.bottom),
        min(left + width, active_area.right),
    )
    return crop if crop.top < crop.bottom and crop.left < crop.right else active_area


def _read_integers(page: tifffile.TiffPage, tag_key: int | str, count: int) -> tuple[int, ...]:
    """Return the tag's `count` values, rounded, or an empty tuple if it is absent."""
    tag = page.tags.get(tag_key)
    if tag is None:
        return ()
    with translate_decoder_errors(), np.errstate(all="ignore"):
        values = np.array(tag.value, float).ravel()
        if tag.dtype in RATIONAL_TYPES:
            values = values[::2] / values[1::2]
    if len(values) != count or not np.isfinite(values).all():
        raise DehazingError(f"the DNG's {tag.name} is not {count} finite numbers")
    return tuple(round(value) for value in values.tolist())


def _read_bytes(page: tifffile.TiffPage, tag_code: int) -> bytes:
    with translate_decoder_errors():
        value = page.tags.valueof(tag_code, b"")
    if not isinstance(value, bytes):
        raise DehazingError(f"the DNG's tag {tag_code} is not a byte string")
    return value


def _decompress_jpeg_xl(page: tifffile.TiffPage, buffer: io.BytesIO) -> None:
    """Append the decoded samples to `buffer` as one segment, and point the `page`'s tags to it."""
    _check_jpeg_xl_layout(page, buffer.seek(0, io.SEEK_END))
    with translate_decoder_errors():
        samples = page.asarray()
    if samples.max() >= 2**page.bitspersample:
        raise DehazingError(f"the DNG's JPEG XL data exceeds its {page.bitspersample} bits")
    offset = buffer.seek(0, io.SEEK_END)
    byte_count = buffer.write(samples.astype(f"{page.parent.byteorder}u2").data)
    if page.is_tiled:
        layout = {
            "TileOffsets": offset,
            "TileByteCounts": byte_count,
            "TileWidth": page.imagewidth,
            "TileLength": page.imagelength,
        }
    else:
        layout = {
            "StripOffsets": offset,
            "StripByteCounts": byte_count,
            "RowsPerStrip": page.imagelength,
        }
    for name, value in layout.items():
        if name in page.tags:
            page.tags[name].overwrite(value, dtype=tifffile.DATATYPE.LONG)
    page.tags["BitsPerSample"].overwrite((DECODED_BITS,) * page.samplesperpixel)
    page.tags["Compression"].overwrite(tifffile.COMPRESSION.NONE)


def _check_jpeg_xl_layout(page: tifffile.TiffPage, file_size: int) -> None:
    """Reject a `page` that would decode to wrong or blank pixels without an error."""
    if page.dtype not in (np.uint8, np.uint16):
        raise DehazingError(f"JPEG XL DNGs with {page.dtype} samples are not supported")
    interleave_tags = (ROW_INTERLEAVE_FACTOR, COLUMN_INTERLEAVE_FACTOR)
    is_interleaved = any(_read_integers(page, tag, 1) not in ((), (1,)) for tag in interleave_tags)
    if is_interleaved or page.planarconfig != tifffile.PLANARCONFIG.CONTIG:
        raise DehazingError("JPEG XL DNGs with interleaved fields or planes are not supported")
    # The default white level follows from BitsPerSample, which decompression changes.
    has_white_level = WHITE_LEVEL in page.tags or LINEARIZATION_TABLE in page.tags
    if page.bitspersample != DECODED_BITS and not has_white_level:
        raise DehazingError(
            f"JPEG XL DNGs with {page.bitspersample} bits and no WhiteLevel are not supported"
        )
    with translate_decoder_errors():
        expected_count = math.prod(page.chunked)
        segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    are_within_file = all(
        offset > 0 and byte_count > 0 and offset + byte_count <= file_size
        for offset, byte_count in segments
    )
    if len(segments) != expected_count or not are_within_file:
        raise DehazingError("the DNG's JPEG XL data is truncated")

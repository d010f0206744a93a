"""TIFF, through tifffile and imagecodecs."""

import contextlib
import dataclasses
import io
import struct
from pathlib import Path

import tifffile

from dehazing.errors import DehazingError
from dehazing.io.photos import codec, exiv, photoshop, tiff_structure, vips
from dehazing.io.photos.exif import clean_exif
from dehazing.io.photos.library_errors import (
    UnreadableImageError,
    translate_decoder_errors,
    translate_encoder_errors,
)
from dehazing.io.photos.photo import MM_PER_INCH, Metadata, Photo
from dehazing.io.photos.tiff_decoding import decode_image
from dehazing.io.photos.tiff_encoding import write_pages
from dehazing.io.photos.tiff_layout import list_levels
from dehazing.io.photos.tiff_pages import (
    RAW_PHOTOMETRICS,
    list_pages,
    open_tiff,
    read_tag_bytes,
    select_main_page,
)
from dehazing.io.photos.tiff_structure import STORAGE_TAGS, ByteOrder, TiffReader
from dehazing.io.photos.xmp import clean_xmp

SUPPORTED_FEATURES = frozenset({codec.IPTC, codec.HDR})
XMP_TAG = 700
IPTC_TAG = 33723
PHOTOSHOP_TAG = 34377
LAYERS_TAG = 37724  # ImageSourceData.
COG_LAYOUT = "cloud-optimized layouts (--cog keeps them)"
MAX_FILE_BYTES = 2**32 - 1
MM_PER_UNIT: dict[int, float] = {
    tifffile.RESUNIT.INCH: MM_PER_INCH,
    tifffile.RESUNIT.CENTIMETER: 10.0,
}
BIGTIFF_HEADER_BYTES = 16
BIGTIFF_FIRST_POINTER_OFFSET = 8


def read_file(path: Path) -> Photo:
    """Decode the main page to a Photo with uint8, uint16 or float32 pixels, or develop RAW data."""
    with open_tiff(path) as file:
        pages, subpages = list_pages(file)
        if any(page.photometric in RAW_PHOTOMETRICS for page in (*pages, *subpages)):
            return codec.load_codec("raw").read_file(path)
        main_page = select_main_page(pages)
        resources = photoshop.clean_resources(read_tag_bytes(main_page, PHOTOSHOP_TAG))
        photo = decode_image(list_levels(main_page, pages)).with_metadata(
            xmp=clean_xmp(read_tag_bytes(main_page, XMP_TAG)),
            photoshop=photoshop.replace_iptc(resources, read_tag_bytes(main_page, IPTC_TAG)),
            pixels_per_mm=_read_resolution(main_page),
        )
    tags = _read_bigtiff_tags(path) if file.is_bigtiff else exiv.read_tags(path)
    dropped = tags.dropped
    has_photoshop_layers = any(LAYERS_TAG in page.tags for page in pages)
    if has_photoshop_layers or not all(subpage.is_reduced for subpage in subpages):
        dropped += ("layers",)
    if photo.raster and photo.raster.storage.is_cog:
        dropped += (COG_LAYOUT,)
    return dataclasses.replace(photo.with_metadata(exif=tags.exif), dropped=dropped)


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo` in its dtype, with Deflate or as its raster was stored. `quality` is ignored.

    EXIF is itself a TIFF structure, so the file starts with it, and its offsets remain valid.
    tifffile appends the image, and a new first directory then merges the entries of both.
    """
    exif = photo.metadata.exif
    byte_order = TiffReader(exif).byte_order if exif else "<"
    header = tiff_structure.make_header(byte_order, directory_offset=0)
    buffer = io.BytesIO(header + exif[len(header) :])
    _append_image(buffer, photo, byte_order)
    entries, next_offset = _read_first_directory(buffer)
    entries |= _read_copyable_entries(exif)

    byte_count = buffer.seek(0, io.SEEK_END)
    if byte_count >= MAX_FILE_BYTES:
        raise DehazingError(f"could not be written (its {byte_count:,} bytes exceed TIFF's 4 GB)")
    padding = bytes(byte_count % 2)  # A directory must start at an even offset.
    buffer.seek(0)
    buffer.write(tiff_structure.make_header(byte_order, byte_count + len(padding)))
    sorted_entries = [entries[tag_code] for tag_code in sorted(entries)]
    directory = tiff_structure.make_directory(byte_order, sorted_entries, next_offset)
    return [buffer.getvalue(), padding, directory, fingerprint]


def _append_image(buffer: io.BytesIO, photo: Photo, byte_order: ByteOrder) -> None:
    """Append the pages of `photo`, with all its metadata except EXIF."""
    metadata = photo.metadata
    blobs = [
        (XMP_TAG, tiff_structure.BYTE, metadata.xmp),
        (PHOTOSHOP_TAG, tiff_structure.BYTE, metadata.photoshop),
        (IPTC_TAG, tiff_structure.UNDEFINED, photoshop.extract_iptc(metadata.photoshop)),
    ]
    extra_tags = [(code, field_type, None, blob, True) for code, field_type, blob in blobs if blob]
    x_resolution, y_resolution = metadata.pixels_per_mm
    options = {
        "resolution": (MM_PER_INCH * x_resolution, MM_PER_INCH * y_resolution),
        "iccprofile": metadata.icc or None,
    }
    with translate_encoder_errors():
        writer = tifffile.TiffWriter(buffer, append="force", byteorder=byte_order)
    with writer:
        write_pages(writer, photo, extra_tags, options)


def _read_first_directory(buffer: io.BytesIO) -> tuple[dict[int, bytes], int]:
    """Return the first directory's entries by tag code, and the offset of the next or 0."""
    reader = TiffReader(buffer.getbuffer())
    return reader.read_entries(), reader.read_uint32(reader.read_directory().next_pointer_offset)


def _read_copyable_entries(exif: bytes) -> dict[int, bytes]:
    """Return the first directory's entries except STORAGE_TAGS, or none if it is truncated."""
    try:
        entries = TiffReader(exif).read_entries()
    except struct.error:
        return {}
    return {code: entry for code, entry in entries.items() if code not in STORAGE_TAGS}


def _read_resolution(page: tifffile.TiffPage) -> tuple[float, float]:
    """Return the horizontal and vertical pixels per millimetre, or the default if invalid."""
    try:
        with translate_decoder_errors():
            resolution = page.get_resolution()
            unit = page.resolutionunit
    except UnreadableImageError:
        return Metadata.pixels_per_mm
    has_valid_unit = unit in list(MM_PER_UNIT)  # A damaged tag's value may be unhashable.
    if not ("XResolution" in page.tags and has_valid_unit and min(resolution) > 0):
        return Metadata.pixels_per_mm
    x, y = (min(value / MM_PER_UNIT[unit], vips.MAX_PIXELS_PER_MM) for value in resolution)
    return x, y


def _read_bigtiff_tags(path: Path) -> exiv.Tags:
    """Rebuild the EXIF of a BigTIFF, such as a large orthophoto, which Exiv2 does not support."""
    from PIL import ExifTags, Image  # Slow to import, and only BigTIFF needs it.

    source_tags = Image.Exif()
    copied_tags = Image.Exif()
    with path.open("rb") as file, contextlib.suppress(UnreadableImageError):
        header = TiffReader(file.read(BIGTIFF_HEADER_BYTES))
        source_tags.endian = header.byte_order
        source_tags.bigtiff = True
        with translate_decoder_errors():
            source_tags.load_from_fp(file, header.read_uint64(BIGTIFF_FIRST_POINTER_OFFSET))
            for code in source_tags.keys() - STORAGE_TAGS:
                is_directory = code in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo)
                copied_tags[code] = source_tags.get_ifd(code) if is_directory else source_tags[code]
            exif = copied_tags.tobytes()
        return exiv.Tags(clean_exif(exif))
    return exiv.UNREADABLE_TAGS

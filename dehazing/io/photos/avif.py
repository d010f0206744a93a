"""AVIF. libvips codes the pixels, and pillow-heif reads the metadata as it does for HEIC."""

import struct
from pathlib import Path

from dehazing.imaging import colour
from dehazing.io.fingerprints import wrap_fingerprint
from dehazing.io.photos import boxes, codec, heic, icc, vips
from dehazing.io.photos.photo import Photo

SUPPORTED_FEATURES = frozenset({codec.HDR})
EFFORT = 2  # From 0 to 9.
FULL_RANGE_FLAG = 0x80


def read_file(path: Path) -> Photo:
    """Decode the file's primary image to a Photo with uint8 or uint16 pixels."""
    return heic.read_heif(path, lambda _: _decode_primary_image(path))


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo` with 8, 10 or 12 bits per sample."""
    hdr_cicp = photo.metadata.hdr_cicp
    if hdr_cicp:
        # libvips cannot tag HDR, so this profile reserves a colour box that is rewritten below.
        # It is RGB even for a grey photo, because libvips encodes RGB and omits a grey profile.
        photo = photo.with_metadata(icc=icc.write_profile(colour.SRGB, "Reserved"))
    content = vips.encode_with_metadata(
        photo, ".avif", Q=quality, bitdepth=heic.choose_bit_depth(photo), effort=EFFORT
    )
    if hdr_cicp:
        _replace_profile_with_cicp(content, *hdr_cicp)
    return [content, wrap_fingerprint(fingerprint, "avif")]


def _decode_primary_image(path: Path) -> Photo:
    # The file has passed libheif's default limits. libvips's lower ones reject ordinary grids.
    return vips.decode_image(vips.open_image("heifload", path, unlimited=True))


def _replace_profile_with_cicp(content: bytearray, primaries: int, transfer: int) -> None:
    """Replace the ICC `colr` box with an `nclx` one, in place.

    A `free` box after the last property takes up the difference in size, so that the indices of
    properties and the offsets of items remain valid.
    """
    old_start = content.index(b"colr", content.index(b"ipco")) - boxes.SIZE_BYTES
    old_end = old_start + int.from_bytes(content[old_start : old_start + boxes.SIZE_BYTES])
    properties_end = content.index(b"ipma", old_end) - boxes.SIZE_BYTES
    nclx = struct.pack(">4s3HB", b"nclx", primaries, transfer, heic.BT601_MATRIX, FULL_RANGE_FLAG)
    new_box = boxes.make_box(b"colr", nclx)
    padding_bytes = old_end - old_start - len(new_box) - boxes.HEADER_BYTES
    free_box = boxes.make_box(b"free", bytes(padding_bytes))
    content[old_start:properties_end] = new_box + content[old_end:properties_end] + free_box

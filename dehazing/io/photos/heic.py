"""HEIC through pillow-heif, because libvips's wheel lacks HEVC, and the HEIF metadata of AVIF."""

import dataclasses
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pillow_heif

from dehazing.imaging.colour import BT2020
from dehazing.io.fingerprints import wrap_fingerprint
from dehazing.io.photos import attachments, codec, vips
from dehazing.io.photos.boxes import list_boxes
from dehazing.io.photos.exif import EXIF_HEADER, clean_exif
from dehazing.io.photos.heif_items import check_item_extents
from dehazing.io.photos.library_errors import translate_decoder_errors, translate_encoder_errors
from dehazing.io.photos.limits import check_image_size, reject_multiple_frames
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.xmp import clean_xmp

SUPPORTED_FEATURES = frozenset({codec.HDR})
BIT_DEPTHS = (8, 10, 12)
MAJOR_BRAND_FIELD = slice(8, 12)
SEQUENCE_BRANDS = (b"avis", b"hevc", b"hevx", b"msf1")
SEQUENCE_BOX = b"moov"
MOTION_CLIP_BOX = b"mpvd"
# Codes of matrix coefficients in ITU-T H.273.
BT601_MATRIX = 6
BT2020_MATRIX = 9
TILE_SIZE = 1024  # Pixels. The encoder needs memory for only one tile at a time.
MODES_BY_CHANNEL_COUNT = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def read_file(path: Path) -> Photo:
    """Decode the file's primary image to a Photo with uint8 or uint16 pixels."""
    return read_heif(path, _decode_primary_image)


def read_heif(path: Path, decode_pixels: Callable[[pillow_heif.HeifFile], Photo]) -> Photo:
    """Validate a HEIF file, and return the result of `decode_pixels` with the file's metadata."""
    content = path.read_bytes()
    box_types = {box.box_type for box in list_boxes(content)}
    if SEQUENCE_BOX in box_types and content[MAJOR_BRAND_FIELD] in SEQUENCE_BRANDS:
        reject_multiple_frames()
    check_item_extents(content)
    with translate_decoder_errors():
        heif = pillow_heif.open_heif(content, convert_hdr_to_8bit=False)
        width, height = heif.size
        info = heif.info
    check_image_size(width, height)

    photo = decode_pixels(heif)
    if heif.premultiplied_alpha:
        photo = photo.with_straight_alpha()

    profile = info.get("icc_profile") or b""
    nclx = info.get("nclx_profile")
    photo = photo.with_profile(profile).with_metadata(
        exif=clean_exif(info.get("exif") or b""), xmp=clean_xmp(info.get("xmp") or b"")
    )
    if nclx and not profile:
        photo = photo.with_cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    dropped = _list_attachments(heif, content, box_types)
    return dataclasses.replace(photo, bits=info["bit_depth"], dropped=dropped)


def choose_bit_depth(photo: Photo) -> int:
    """Return the lowest of BIT_DEPTHS that is at least `photo.bits`, or else the highest."""
    return next((bits for bits in BIT_DEPTHS if bits >= photo.bits), BIT_DEPTHS[-1])


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo` as a grid of tiles, with 8, 10 or 12 bits per sample."""
    image = vips.to_image(photo)
    mode = MODES_BY_CHANNEL_COUNT[image.bands]
    if photo.bits > 8:
        mode += ";16"
    heif = pillow_heif.from_bytes(mode, (image.width, image.height), image.write_to_memory())

    metadata = photo.metadata
    nclx_options = {}
    if metadata.hdr_cicp:
        primaries, transfer = metadata.hdr_cicp
        nclx_options = {
            "color_primaries": primaries,
            "transfer_characteristics": transfer,
            "matrix_coefficients": BT2020_MATRIX if primaries == BT2020 else BT601_MATRIX,
        }
    elif metadata.icc:
        heif.info["icc_profile"] = metadata.icc

    buffer = io.BytesIO()
    with translate_encoder_errors():
        heif.save(
            buffer,
            quality=quality,
            exif=EXIF_HEADER + metadata.exif if metadata.exif else None,
            xmp=metadata.xmp or None,
            bit_depth=choose_bit_depth(photo),
            enc_params={"preset": "ultrafast"},
            tile_size=TILE_SIZE,
            **nclx_options,
        )
    return [buffer.getvalue(), wrap_fingerprint(fingerprint, "heic")]


def _decode_primary_image(heif: pillow_heif.HeifFile) -> Photo:
    with translate_decoder_errors():
        heif[heif.primary_index].load()
    return Photo.from_channels(np.atleast_3d(np.array(heif)))


def _list_attachments(
    heif: pillow_heif.HeifFile, content: bytes, box_types: set[bytes]
) -> tuple[str, ...]:
    """Return the names of what the file contains besides its primary image."""
    is_present = attachments.detect_attachments(content, heif.info.get("xmp") or b"")
    if MOTION_CLIP_BOX in box_types or SEQUENCE_BOX in box_types:
        is_present[attachments.MOTION_CLIPS] = True
    if heif.info.get("depth_images"):
        is_present[attachments.DEPTH_MAPS] = True
    auxiliary_types = filter(None, heif.info.get("aux", ()))
    is_present["HEIF gain maps"] = any("gainmap" in name for name in auxiliary_types)
    is_present[attachments.ADDITIONAL_IMAGES] = len(heif) > 1  # As in a stereo pair.
    return tuple(name for name in is_present if is_present[name])

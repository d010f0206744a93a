"""JPEG XL. libjxl codes the pixels and their colour space; EXIF and XMP are in separate boxes."""

import dataclasses
from pathlib import Path
from typing import TypedDict, cast

import cv2
import imagecodecs
import numpy as np
from imagecodecs import JPEGXL

from dehazing.errors import DehazingError
from dehazing.imaging import colour
from dehazing.imaging.pixels import get_white_level
from dehazing.io.fingerprints import wrap_fingerprint
from dehazing.io.photos import codec, icc, vips
from dehazing.io.photos.attachments import CONTENT_CREDENTIALS
from dehazing.io.photos.boxes import TYPE_BYTES, list_boxes, make_box
from dehazing.io.photos.exif import clean_exif
from dehazing.io.photos.library_errors import (
    TRUNCATED,
    UnreadableImageError,
    translate_decoder_errors,
    translate_encoder_errors,
)
from dehazing.io.photos.limits import (
    MAX_EXPANDED_BYTES,
    MAX_EXPANDED_MEGABYTES,
    check_expanded_size,
    check_frame_count,
    check_image_size,
)
from dehazing.io.photos.photo import Metadata, Photo
from dehazing.io.photos.samples import expand_bit_depth
from dehazing.io.photos.xmp import clean_xmp

SUPPORTED_FEATURES = frozenset({codec.HDR})
CODESTREAM_SIGNATURE = b"\xff\x0a"
CODESTREAM_BOXES = (b"jxlc", b"jxlp")
EXIF_BOX = b"Exif"
XMP_BOX = b"xml "
COMPRESSED_BOX = b"brob"
DROPPED_BOXES = {b"jhgm": "JPEG XL gain maps", b"jumb": CONTENT_CREDENTIALS}
EXIF_OFFSET_BYTES = 4  # The EXIF box starts with the offset of its TIFF header.
MAX_EXTRA_CHANNELS = 4
EFFORT = 3  # From 1 to 10. Higher ones take several times as long for slightly smaller files.
# The H.273 primaries that JPEG XL can name, all with a D65 white point.
PRIMARIES: dict[int, int] = {
    colour.BT709: JPEGXL.PRIMARIES.SRGB,
    colour.BT2020: JPEGXL.PRIMARIES.BT2100,
    colour.DISPLAY_P3: JPEGXL.PRIMARIES.P3,
}


class ImageInfo(TypedDict):
    """The items of `imagecodecs.jpegxl_info` that this module uses."""

    frames: int
    shape: tuple[int, ...]
    planar: bool
    dtype: np.dtype
    bitspersample: int
    extrachannels: tuple[int, ...]
    xyb: bool  # Whether the pixels are coded in the XYB colour space, as lossy files are.
    colorspace: int
    transfer: int
    primaries: int
    whitepoint: int
    iccprofile: bytes | None


class OutputColours(TypedDict, total=False):
    """The decoder's arguments for the colour space of its output."""

    transfer: int
    primaries: int


class EncoderOptions(TypedDict, total=False):
    """The encoder's arguments that depend on the photo and the quality."""

    lossless: bool
    level: int
    bitspersample: int
    transfer: int
    primaries: int
    iccprofile: bytes


def read_file(path: Path) -> Photo:
    """Decode the file to a Photo with H×W×3 uint8, uint16 or float32 pixels."""
    content = path.read_bytes()
    payloads = _read_metadata_boxes(content)
    info = _read_info(content, {})
    _check_header(info)
    output_colours = _choose_output_colours(info)
    if output_colours:
        info = _read_info(content, output_colours)
    with translate_decoder_errors():
        samples = imagecodecs.jpegxl_decode(
            content, planar=False, numthreads=cv2.getNumThreads(), **output_colours
        )
    photo = _make_photo(np.atleast_3d(samples), info)
    photo = _attach_colour_space(photo, info)

    exif_payload = payloads.get(EXIF_BOX, b"")
    tiff_offset = EXIF_OFFSET_BYTES + int.from_bytes(exif_payload[:EXIF_OFFSET_BYTES])
    photo = photo.with_metadata(
        exif=clean_exif(exif_payload[tiff_offset:]), xmp=clean_xmp(payloads.get(XMP_BOX, b""))
    )
    dropped = [name for box_type, name in DROPPED_BOXES.items() if box_type in payloads]
    alpha_channel_count = 0 if photo.alpha is None else 1
    if len(info["extrachannels"]) > alpha_channel_count:
        dropped.append("extra channels")
    return dataclasses.replace(photo, dropped=tuple(dropped))


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo` with its precision of `photo.bits`. A `quality` of 100 is lossless."""
    content = _encode_pixels(photo, quality)
    # The metadata precedes the codestream, so that truncation cannot remove it unnoticed.
    boxes = list_boxes(content)
    index = next(index for index, box in enumerate(boxes) if box.box_type in CODESTREAM_BOXES)
    codestream_offset = boxes[index - 1].end
    return [
        content[:codestream_offset],
        *_make_metadata_boxes(photo.metadata),
        content[codestream_offset:],
        wrap_fingerprint(fingerprint, "jxl"),
    ]


def _encode_pixels(photo: Photo, quality: int) -> bytes:
    """Return a container with the samples and the colour space of `photo`."""
    samples = vips.stack_channels(photo)
    options = _get_colour_options(photo)
    if quality == codec.MAX_QUALITY:
        options["lossless"] = True
    else:
        options["level"] = quality
    if samples.dtype == np.uint16 and photo.bits < 16:
        scale = np.float32((2**photo.bits - 1) / get_white_level(samples.dtype))
        samples = np.rint(samples * scale).astype(np.uint16)
        options["bitspersample"] = photo.bits
    with translate_encoder_errors():
        content = imagecodecs.jpegxl_encode(
            samples,
            photometric="gray" if photo.grey else "rgb",
            hasalpha=photo.alpha is not None,
            frames=False,
            effort=EFFORT,
            usecontainer=True,
            numthreads=cv2.getNumThreads(),
            **options,
        )
    return bytes(content)


def _get_colour_options(photo: Photo) -> EncoderOptions:
    metadata = photo.metadata
    if metadata.hdr_cicp:
        primaries, transfer = metadata.hdr_cicp
        if primaries not in PRIMARIES:
            raise DehazingError(f"JPEG XL does not support HDR with H.273 primaries {primaries}")
        return {"primaries": PRIMARIES[primaries], "transfer": transfer}
    if icc.matches_channels(metadata.icc, photo.grey):
        return {"iccprofile": metadata.icc}
    return {}


def _make_metadata_boxes(metadata: Metadata) -> list[bytes]:
    boxes = []
    if metadata.exif:
        boxes.append(make_box(EXIF_BOX, bytes(EXIF_OFFSET_BYTES) + metadata.exif))
    if metadata.xmp:
        boxes.append(make_box(XMP_BOX, metadata.xmp))
    return boxes


def _read_info(content: bytes, output_colours: OutputColours) -> ImageInfo:
    with translate_decoder_errors():
        return cast(ImageInfo, imagecodecs.jpegxl_info(content, **output_colours))


def _read_metadata_boxes(content: bytes) -> dict[bytes, bytes]:
    """Return the first payload of each box type: decompressed for EXIF and XMP, otherwise empty."""
    if content.startswith(CODESTREAM_SIGNATURE):
        return {}
    payloads: dict[bytes, bytes] = {}
    expanded_bytes = 0
    for box_type, start, end in list_boxes(content):
        if end > len(content):
            raise UnreadableImageError(TRUNCATED)
        is_compressed = box_type == COMPRESSED_BOX
        if is_compressed:
            box_type = content[start : start + TYPE_BYTES]
            start += TYPE_BYTES
        if box_type in payloads:
            continue
        payloads[box_type] = content[start:end] if box_type in (EXIF_BOX, XMP_BOX) else b""
        if is_compressed and payloads[box_type]:
            payloads[box_type] = _decompress_brotli(payloads[box_type])
            expanded_bytes += len(payloads[box_type])
            check_expanded_size(expanded_bytes)
    return payloads


def _decompress_brotli(data: bytes) -> bytes:
    try:
        return bytes(imagecodecs.brotli_decode(data, out=MAX_EXPANDED_BYTES))
    except imagecodecs.BrotliError as error:
        limit = f"the limit of {MAX_EXPANDED_MEGABYTES} MB"
        raise DehazingError(f"its compressed metadata is damaged, or over {limit}") from error


def _check_header(info: ImageInfo) -> None:
    check_frame_count(info["frames"])
    height, width = info["shape"][1:3] if info["planar"] else info["shape"][:2]
    check_image_size(width, height)
    if JPEGXL.CHANNEL.BLACK in info["extrachannels"]:
        raise DehazingError("CMYK JPEG XL is not supported")
    channel_count = len(info["extrachannels"])
    if channel_count > MAX_EXTRA_CHANNELS:
        raise DehazingError(
            f"{channel_count} extra channels are over the limit of {MAX_EXTRA_CHANNELS}"
        )


def _choose_output_colours(info: ImageInfo) -> OutputColours:
    """Return the decoder's colour arguments.

    libjxl decodes a lossy file whose ICC profile it cannot name to linear sRGB. As integers, that
    would clip wide gamuts and posterize shadows.
    """
    is_linear = info["transfer"] == JPEGXL.TRANSFER_FUNCTION.LINEAR
    if not (info["xyb"] and is_linear and info["dtype"].kind == "u"):
        return {}
    options: OutputColours = {"transfer": JPEGXL.TRANSFER_FUNCTION.SRGB}
    if info["colorspace"] != JPEGXL.COLOR_SPACE.GRAY:
        options["primaries"] = JPEGXL.PRIMARIES.BT2100
    return options


def _make_photo(samples: np.ndarray, info: ImageInfo) -> Photo:
    """Select the colour channels and the first alpha channel of H×W×C `samples`."""
    extra_channels = info["extrachannels"]
    colour_count = samples.shape[2] - len(extra_channels)
    channel_indices = list(range(colour_count))
    if JPEGXL.CHANNEL.ALPHA in extra_channels:
        channel_indices.append(colour_count + extra_channels.index(JPEGXL.CHANNEL.ALPHA))
    if len(channel_indices) < samples.shape[2]:
        samples = samples.take(channel_indices, axis=2)
    if samples.dtype.kind == "f":
        samples = samples.astype(np.float32, copy=False)
    photo = Photo.from_channels(expand_bit_depth(samples, info["bitspersample"]))
    return dataclasses.replace(photo, bits=info["bitspersample"])


def _attach_colour_space(photo: Photo, info: ImageInfo) -> Photo:
    """Tag `photo` with the colour space of the decoded samples. Integer sRGB needs no tag."""
    if info["transfer"] in colour.HDR_TRANSFERS:
        codes = {primaries: code for code, primaries in PRIMARIES.items()}
        if not photo.grey and info["primaries"] not in codes:
            raise DehazingError("HDR JPEG XL with custom primaries is not supported")
        return photo.with_cicp(codes.get(info["primaries"], colour.BT709), int(info["transfer"]))
    is_srgb = (
        info["transfer"] == JPEGXL.TRANSFER_FUNCTION.SRGB
        and info["whitepoint"] == JPEGXL.WHITE_POINT.D65
        and (photo.grey or info["primaries"] == JPEGXL.PRIMARIES.SRGB)
    )
    if is_srgb and photo.pixels.dtype.kind == "u":
        return photo
    return photo.with_profile(info["iccprofile"] or b"")

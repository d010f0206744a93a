"""PNG. libvips codes the pixels, and Pillow reads and writes the ancillary chunks."""

import contextlib
import io
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import PngImagePlugin

from dehazing.imaging import colour
from dehazing.io.photos import codec, photoshop, png_text, vips
from dehazing.io.photos.exif import clean_exif
from dehazing.io.photos.library_errors import translate_encoder_errors
from dehazing.io.photos.limits import check_block_count, reject_multiple_frames
from dehazing.io.photos.photo import Block, Metadata, Photo
from dehazing.io.photos.xmp import clean_xmp

SUPPORTED_FEATURES = frozenset({codec.IPTC, codec.COMMENTS, codec.HDR})
COMPRESSION_LEVEL = 3  # From 0 to 9.
SIGNATURE_BYTES = 8
HEADER_BYTES = 33  # The signature and the IHDR chunk.
CHUNK_HEADER_BYTES = 8
CRC_BYTES = 4

COLOUR_CHUNK_TYPES = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"mDCV")
# These remain valid when the pixels change, although their safe-to-copy bit is not set.
PIXEL_INDEPENDENT_CHUNK_TYPES = (b"tIME", b"sPLT", b"sCAL")
FINGERPRINT_CHUNK_TYPE = b"deHz"
XMP_KEYWORD = b"XML:com.adobe.xmp"
COMMENT_KEYWORD = b"Comment"
IPTC_WRAPPER_SEARCH_BYTES = 20  # Some writers wrap a raw IPTC profile in Photoshop's resources.

CICP_IDENTITY_MATRIX = 0
CICP_FULL_RANGE = 1
FIXED_POINT_SCALE = 100_000  # Of the values in gAMA and cHRM.
VALID_GAMMA_RANGE = range(FIXED_POINT_SCALE // 100, FIXED_POINT_SCALE * 100)
SRGB_GAMMA_RANGE = range(45_000, 46_000)  # Around 1 / 2.2.
CHROMATICITY_BYTES = 32


def read_file(path: Path) -> Photo:
    """Decode the file to a Photo with uint8 or uint16 pixels. An animation is rejected."""
    chunks = list(_read_ancillary_chunks(path))
    payloads = dict(chunks)
    if b"acTL" in payloads:
        reject_multiple_frames()
    # Text is checked first, because libvips decompresses it without a limit.
    text_entries = png_text.read_text_chunks(chunks)
    photo = vips.decode_image(vips.open_image("pngload", path, unlimited=True))
    photo = _attach_metadata(photo, chunks, text_entries)
    return _attach_colour_space(photo, payloads)


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo` losslessly, with 8 or 16 bits per sample. `quality` is ignored."""
    metadata = photo.metadata
    image = vips.to_image(photo)
    with translate_encoder_errors():
        content = image.pngsave_buffer(
            compression=COMPRESSION_LEVEL,
            filter="paeth",
            keep="none" if metadata.colour_blocks else "icc",
        )
    encoder_chunks, data_offset = _read_chunks_before_data(content)
    copied_types = {chunk.identifier for chunk in metadata.other_blocks}
    chunks = _make_metadata_chunks(metadata, fingerprint)
    chunks += [chunk for chunk in encoder_chunks if chunk.identifier not in copied_types]
    chunks += metadata.other_blocks

    head = io.BytesIO()
    head.write(content[:HEADER_BYTES])
    for chunk in chunks:
        PngImagePlugin.putchunk(head, chunk.identifier, chunk.payload)
    return [head.getvalue(), memoryview(content)[data_offset:]]


def describe_block(block: Block) -> str | None:
    """Return the name of a chunk, or None for pHYs, whose resolution is copied separately."""
    if block.identifier == b"pHYs":
        return None
    if block.identifier in png_text.TEXT_CHUNK_TYPES:
        return "PNG's text"
    return f"PNG's {block.identifier.decode()} chunk"


def _read_ancillary_chunks(path: Path) -> Iterator[Block]:
    """Yield the ancillary chunks, up to any damage, which the decoder reports if it matters."""
    with path.open("rb") as file, contextlib.suppress(struct.error, SyntaxError):
        file_size = path.stat().st_size
        file.seek(SIGNATURE_BYTES)
        stream = PngImagePlugin.ChunkStream(file)
        chunk_count = 0
        while True:
            chunk_type, start, length = stream.read()
            if chunk_type == b"IEND" or start + length > file_size:
                return
            is_ancillary = chunk_type[:1].islower()
            if is_ancillary:
                chunk_count += 1
                check_block_count(chunk_count, "ancillary PNG chunks")
                yield Block(chunk_type, file.read(length))
            file.seek(start + length + CRC_BYTES)


def _attach_metadata(
    photo: Photo, chunks: list[Block], text_entries: dict[Block, png_text.TextEntry]
) -> Photo:
    """Return `photo` with its metadata. Standard chunks take precedence over raw profiles."""
    raw_profiles = {}
    xmp = b""
    comments = []
    parsed_chunks = set()
    for chunk, (keyword, text) in text_entries.items():
        if keyword.startswith(png_text.RAW_PROFILE_PREFIX):
            name = keyword.removeprefix(png_text.RAW_PROFILE_PREFIX).lower()
            raw_profiles[name] = png_text.decode_raw_profile(text)
        elif keyword == XMP_KEYWORD:
            xmp = text
        elif keyword == COMMENT_KEYWORD:
            comments.append(text)
        else:
            continue
        parsed_chunks.add(chunk)

    exif = dict(chunks).get(b"eXIf") or raw_profiles.get(b"exif") or raw_profiles.get(b"app1", b"")
    other_chunks = [chunk for chunk in chunks if _is_copyable(chunk) and chunk not in parsed_chunks]
    return photo.with_metadata(
        exif=clean_exif(exif),
        xmp=clean_xmp(xmp or raw_profiles.get(b"xmp", b"")),
        photoshop=_build_photoshop_resources(raw_profiles),
        comments=tuple(comments),
        colour_blocks=tuple(chunk for chunk in chunks if chunk.identifier in COLOUR_CHUNK_TYPES),
        other_blocks=tuple(other_chunks),
    )


def _build_photoshop_resources(raw_profiles: dict[bytes, bytes]) -> bytes:
    iptc = raw_profiles.get(b"iptc", b"")
    wrapper_offset = iptc.find(photoshop.RESOURCE_SIGNATURE, 0, IPTC_WRAPPER_SEARCH_BYTES)
    if wrapper_offset >= 0:
        iptc = photoshop.extract_iptc(iptc[wrapper_offset:])
    resources = photoshop.clean_resources(raw_profiles.get(b"8bim", b""))
    return photoshop.replace_iptc(resources, iptc)


def _is_copyable(chunk: Block) -> bool:
    """Return True if `chunk` can be copied verbatim to a PNG with different pixels."""
    if chunk.identifier in (b"eXIf", FINGERPRINT_CHUNK_TYPE):
        return False
    if chunk.identifier == b"bKGD":
        return len(chunk.payload) > 1  # A single byte is an index into the source's palette.
    is_safe_to_copy = chunk.identifier[3:].islower()
    return is_safe_to_copy or chunk.identifier in PIXEL_INDEPENDENT_CHUNK_TYPES


def _attach_colour_space(photo: Photo, payloads: dict[bytes, bytes]) -> Photo:
    """Tag `photo` in PNG's order of precedence: cICP, then iCCP or sRGB, then gAMA and cHRM."""
    cicp = payloads.get(b"cICP", b"")
    if len(cicp) >= 2:
        return photo.with_cicp(primaries=cicp[0], transfer=cicp[1])
    if photo.metadata.icc or b"sRGB" in payloads:
        return photo

    space = colour.SRGB
    gamma = int.from_bytes(payloads.get(b"gAMA", b""))
    if gamma in VALID_GAMMA_RANGE and gamma not in SRGB_GAMMA_RANGE:
        space = space._replace(transfer=colour.make_gamma_transfer(FIXED_POINT_SCALE / gamma))
    if len(payloads.get(b"cHRM", b"")) == CHROMATICITY_BYTES:
        white_first = np.frombuffer(payloads[b"cHRM"], ">u4").reshape(4, 2) / FIXED_POINT_SCALE
        chromaticities = np.roll(white_first, -1, axis=0)
        with contextlib.suppress(np.linalg.LinAlgError):  # Viewers ignore degenerate primaries.
            if chromaticities[:, 1].all():
                space = colour.ColourSpace.from_chromaticities(space.transfer, chromaticities)
    return photo.with_colour_space(space, "From PNG's gamma and chromaticities")


def _make_metadata_chunks(metadata: Metadata, fingerprint: bytes) -> list[Block]:
    chunks = []
    if fingerprint:
        chunks.append(Block(FINGERPRINT_CHUNK_TYPE, fingerprint))
    if metadata.colour_blocks:
        chunks += metadata.colour_blocks
    elif metadata.hdr_cicp:
        cicp = bytes([*metadata.hdr_cicp, CICP_IDENTITY_MATRIX, CICP_FULL_RANGE])
        chunks.append(Block(b"cICP", cicp))
    if metadata.exif:
        chunks.append(Block(b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append(png_text.make_text_chunk(XMP_KEYWORD, metadata.xmp))
    for comment in filter(None, metadata.comments):
        chunks.append(png_text.make_text_chunk(COMMENT_KEYWORD, comment))
    if metadata.photoshop:
        chunks.append(png_text.make_raw_profile_chunk("8bim", metadata.photoshop))
    return chunks


def _read_chunks_before_data(content: bytes) -> tuple[list[Block], int]:
    """Return the chunks between IHDR and the first IDAT of a valid PNG, and that IDAT's offset."""
    file = io.BytesIO(content)
    file.seek(HEADER_BYTES)
    stream = PngImagePlugin.ChunkStream(file)
    chunks: list[Block] = []
    while True:
        chunk_type, start, length = stream.read()
        if chunk_type == b"IDAT":
            return chunks, start - CHUNK_HEADER_BYTES
        chunks.append(Block(chunk_type, file.read(length)))
        file.seek(CRC_BYTES, io.SEEK_CUR)

"""WebP, through libvips."""

from pathlib import Path

from dehazing.io.fingerprints import wrap_fingerprint
from dehazing.io.photos import codec, vips
from dehazing.io.photos.limits import check_frame_count
from dehazing.io.photos.photo import Photo

SUPPORTED_FEATURES: frozenset[str] = frozenset()
EFFORT = 2  # From 0 to 6.
RIFF_HEADER_BYTES = 8
RIFF_SIZE_FIELD = slice(4, RIFF_HEADER_BYTES)


def read_file(path: Path) -> Photo:
    """Decode the file to a Photo with uint8 pixels. An animation is rejected."""
    image = vips.open_image("webpload", path)
    check_frame_count(vips.get_field(image, "n-pages", 1))
    return vips.decode_image(image)


def encode_photo(photo: Photo, quality: int, fingerprint: bytes) -> codec.FileContent:
    """Encode `photo` with 8 bits per sample. A `quality` of 100 is lossless."""
    is_lossless = quality == codec.MAX_QUALITY
    content = vips.encode_with_metadata(
        photo, ".webp", Q=quality, lossless=is_lossless, effort=EFFORT
    )
    return [append_fingerprint(content, fingerprint)]


def append_fingerprint(content: bytearray, fingerprint: bytes) -> bytearray:
    """Append `fingerprint` to the file `content` in place, update its size field, and return it."""
    content += wrap_fingerprint(fingerprint, "webp")
    content[RIFF_SIZE_FIELD] = (len(content) - RIFF_HEADER_BYTES).to_bytes(4, "little")
    return content

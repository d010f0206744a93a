"""Detects a photo's format and decodes it. Errors name the file."""

import contextlib
import dataclasses
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dehazing.errors import DehazingError, prefix_errors
from dehazing.imaging import colour
from dehazing.io.paths import RAW_SUFFIXES
from dehazing.io.photos.codec import load_codec
from dehazing.io.photos.exif import declares_adobe_rgb
from dehazing.io.photos.file_objects import PathOrFile, get_file_name, is_path
from dehazing.io.photos.library_errors import UnreadableImageError
from dehazing.io.photos.photo import Photo

# By format. The first match wins, because an AVIF file may also have the generic HEIF brand.
SIGNATURE_PATTERNS = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "webp": rb"RIFF....WEBP",
    "avif": rb"....ftyp(....){0,8}avi[fs]",
    "heic": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "jxl": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
}
FORMAT_NAMES = "JPEG, PNG, TIFF, WebP, AVIF, HEIC, JPEG XL or camera RAW"
SIGNATURE_BYTES = 48
# The CIE xy of red, green, blue and white.
ADOBE_RGB = ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06), colour.D65)
ADOBE_RGB_GAMMA = 563 / 256


def read_rgb(path: PathOrFile) -> np.ndarray:
    """Return a photo's upright pixels as H×W×3 uint8 or uint16 sRGB, over the dtype's range."""
    return read_photo(path).displayed()


def read_photo(path: PathOrFile) -> Photo:
    """Decode a photo and its metadata. The format is detected by `detect_format`.

    `path` may be a binary file object, which is read from its position to its end.

    Raises:
        DehazingError: The file is missing, unreadable, damaged, unsupported or over a limit.
    """
    if is_path(path):
        with _translate_file_errors(Path(path)):
            return _decode_file(Path(path))
    name = get_file_name(path, "read")
    # Several codec libraries open only paths. The directory is private to this user.
    with _translate_file_errors(name), tempfile.TemporaryDirectory() as directory:
        is_raw = name.suffix.lower() in RAW_SUFFIXES
        copy_path = Path(directory, "photo").with_suffix(name.suffix if is_raw else "")
        with copy_path.open("wb") as copy:
            shutil.copyfileobj(path, copy)
        return _decode_file(copy_path)


def detect_format(path: Path) -> str:
    """Return the name of the file's format, from its signature and, for RAW, its suffix."""
    with _translate_file_errors(path):
        return _read_format(path)


def _decode_file(path: Path) -> Photo:
    file_format = _read_format(path)
    photo = load_codec(file_format).read_file(path)
    if not (photo.metadata.icc or photo.grey) and declares_adobe_rgb(photo.metadata.exif):
        space = colour.ColourSpace.from_chromaticities(
            colour.make_gamma_transfer(ADOBE_RGB_GAMMA), ADOBE_RGB
        )
        photo = photo.with_colour_space(space, "Compatible with Adobe RGB (1998)")
    return dataclasses.replace(photo, source_format=photo.source_format or file_format)


def _read_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
    file_format = _match_signature(head)
    if file_format in ("tiff", None) and path.suffix.lower() in RAW_SUFFIXES:
        return "raw"
    if file_format is None:
        raise UnreadableImageError(f"expected {FORMAT_NAMES}")
    return file_format


def _match_signature(head: bytes) -> str | None:
    for file_format, pattern in SIGNATURE_PATTERNS.items():
        if re.match(pattern, head, re.DOTALL):
            return file_format
    return None


@contextlib.contextmanager
def _translate_file_errors(path: Path) -> Iterator[None]:
    """Raise DehazingError with `path` in its message for bad content or a failed system call."""
    try:
        with prefix_errors(path):
            yield
    except OSError as error:
        if error.errno is None:  # No system call failed, so the file is not the cause.
            raise
        raise DehazingError(f"{path}: {error.strerror}") from error

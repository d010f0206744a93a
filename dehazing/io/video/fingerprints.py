"""Stores a fingerprint in a finished video. Importing this does not load FFmpeg."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO

from dehazing.io.fingerprints import wrap_fingerprint

DAMAGE_PREFIX = b"damaged:"
MAX_Y4M_HEADER_BYTES = 96  # With the newline. FFmpeg 5.1 refuses a file with a longer header.
# These repeat the C parameter or state a default, so they are removed if the header is too long.
REDUNDANT_Y4M_PARAMETERS = (b"XYSCSS=", b"A0:0", b"XCOLORRANGE=LIMITED")
COPY_BLOCK_BYTES = 1 << 24


def compute_damage_marker(fingerprint: bytes) -> bytes:
    """Return what is stored in the output of a damaged source instead of `fingerprint`.

    Such an output does not count as up to date, but the same job can recognize and replace it.
    """
    digest = hashlib.sha256(fingerprint).hexdigest().encode()
    return (DAMAGE_PREFIX + digest)[: len(fingerprint)]


def write_fingerprint(path: Path, container_format: str, fingerprint: bytes) -> None:
    """Add `fingerprint` to a finished file, where readers of `container_format` skip it."""
    if not fingerprint:
        return
    with path.open("r+b") as file:
        if container_format == "yuv4mpegpipe":
            _write_y4m_parameter(file, b"X" + fingerprint)
        else:
            file.seek(0, os.SEEK_END)
            file.write(wrap_fingerprint(fingerprint, container_format))


def _write_y4m_parameter(file: BinaryIO, parameter: bytes) -> None:
    """Add `parameter` to the header if it fits there, and otherwise to the end of the file."""
    old_header = file.readline()
    parameters = [*old_header.split(), parameter]
    for prefix in REDUNDANT_Y4M_PARAMETERS:
        if len(b" ".join(parameters)) >= MAX_Y4M_HEADER_BYTES:
            parameters = [other for other in parameters if not other.startswith(prefix)]
    header = b" ".join(parameters) + b"\n"
    if len(old_header) <= len(header) <= MAX_Y4M_HEADER_BYTES:
        _shift_content(file, len(header) - len(old_header))
        file.seek(0)
        file.write(header)
    else:
        # A parameter of a real frame would break seeking, which assumes frames of equal size.
        # FFmpeg treats an unterminated frame header as the end of the file.
        file.seek(0, os.SEEK_END)
        file.write(b"FRAME " + parameter)


def _shift_content(file: BinaryIO, byte_count: int) -> None:
    """Move the content `byte_count` bytes towards the end, without a second copy on disk."""
    size = file.seek(0, os.SEEK_END)
    for offset in reversed(range(0, size, COPY_BLOCK_BYTES)):
        file.seek(offset)
        block = file.read(min(COPY_BLOCK_BYTES, size - offset))
        file.seek(offset + byte_count)
        file.write(block)

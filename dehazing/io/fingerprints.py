"""Fingerprints: digests of an output's inputs and settings, stored where readers skip them."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

PREFIX = b"dehazing:"
DIGEST_CHARACTERS = 31  # With PREFIX, the length is even, as RIFF chunks require.
# A fingerprint is stored among a file's headers, or at its end.
HEAD_BYTES = 1 << 17
TAIL_BYTES = 256
READ_BUFFER_BYTES = 1 << 24
EBML_VOID_ID = 0xEC
EBML_ONE_BYTE_SIZE_MARKER = 0x80
TS_NULL_PACKET_HEADER = b"\x47\x1f\xff\x10"
TS_PACKET_BYTES = 188
BOX_HEADER_BYTES = 8


def compute_file_digest(path: Path) -> str:
    """Return the file's SHA-256, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        # Reads are large, because every read waits for the GIL while another thread loads a model.
        while chunk := file.read(READ_BUFFER_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def combine_digests(digests: Iterable[str]) -> str:
    """Return one hexadecimal digest that depends on all `digests`, and on their order."""
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def compute_fingerprint(record: Mapping[str, object]) -> bytes:
    """Return 40 opaque ASCII bytes that identify `record`, whose values are JSON types."""
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
    return PREFIX + digest[:DIGEST_CHARACTERS].encode()


def has_fingerprint(path: Path, fingerprint: bytes) -> bool:
    """Return True if `fingerprint` is in the file's first HEAD_BYTES or last TAIL_BYTES."""
    with path.open("rb") as file:
        if fingerprint in file.read(HEAD_BYTES):
            return True
        file_size = file.seek(0, os.SEEK_END)
        file.seek(max(0, file_size - TAIL_BYTES))
        return fingerprint in file.read()


def wrap_fingerprint(fingerprint: bytes, container: str) -> bytes:
    """Return `fingerprint` in the padding element of `container`, or b"" if it is empty.

    `container` is a value of PHOTO_FORMATS or VIDEO_FORMATS. The default element is the `free` box
    of the ISO base media file format.
    """
    if not fingerprint:
        return b""
    if container in ("matroska", "webm"):
        return bytes([EBML_VOID_ID, EBML_ONE_BYTE_SIZE_MARKER | len(fingerprint)]) + fingerprint
    if container == "mpegts":
        return (TS_NULL_PACKET_HEADER + fingerprint).ljust(TS_PACKET_BYTES, b"\xff")
    if container in ("avi", "webp"):
        return b"JUNK" + len(fingerprint).to_bytes(4, "little") + fingerprint
    return (BOX_HEADER_BYTES + len(fingerprint)).to_bytes(4) + b"free" + fingerprint

"""PNG's text chunks, and the hexadecimal "raw profiles" that GIMP and ImageMagick store in them."""

import contextlib
import re
import string
import zlib
from typing import NamedTuple

from dehazing.io.photos.limits import check_expanded_size
from dehazing.io.photos.photo import Block

TEXT_CHUNK_TYPES = (b"tEXt", b"zTXt", b"iTXt")
# After an iTXt keyword: its terminator, no compression, no language and no translated keyword.
UNCOMPRESSED_ITXT_FIELDS = bytes(5)
INFLATE_STEP_BYTES = 1 << 16
RAW_PROFILE_PREFIX = b"Raw profile type "
# After the line with the profile's name.
RAW_PROFILE_PATTERN = re.compile(rb"\s*+(?P<byte_count>\d{1,10})\s(?P<digits>[0-9a-fA-F\s]*+)")
RAW_PROFILE_BYTES_PER_LINE = 36


class TextEntry(NamedTuple):
    """A text chunk's keyword, and its decompressed text in UTF-8."""

    keyword: bytes
    text: bytes


def read_text_chunks(chunks: list[Block]) -> dict[Block, TextEntry]:
    """Decode the text chunks among `chunks`, within the limit on decompressed metadata.

    The ICC profile is not returned, but it has the layout of zTXt and counts towards the limit.
    """
    entries = {}
    expanded_bytes = 0
    for chunk in chunks:
        if chunk.identifier not in (*TEXT_CHUNK_TYPES, b"iCCP"):
            continue
        keyword, text, is_compressed = _split_text_chunk(chunk)
        if is_compressed:
            text = _inflate_text(text, expanded_bytes)
            expanded_bytes += len(text)
        if chunk.identifier == b"iTXt":
            entries[chunk] = TextEntry(keyword, text)
        elif chunk.identifier in TEXT_CHUNK_TYPES:
            entries[chunk] = TextEntry(keyword, text.decode("latin-1").encode())
    return entries


def make_text_chunk(keyword: bytes, text: bytes) -> Block:
    """Return an uncompressed iTXt chunk for the UTF-8 `text`."""
    return Block(b"iTXt", keyword + UNCOMPRESSED_ITXT_FIELDS + text)


def decode_raw_profile(text: bytes) -> bytes:
    """Return the data in the `text` of a raw profile, or b"" if it is malformed."""
    _, _, body = text.lstrip().partition(b"\n")
    match = RAW_PROFILE_PATTERN.match(body)
    if match is None:
        return b""
    digits = match["digits"].translate(None, string.whitespace.encode())
    byte_count = min(int(match["byte_count"]), len(digits) // 2)
    return bytes.fromhex(digits[: 2 * byte_count].decode())


def make_raw_profile_chunk(name: str, data: bytes) -> Block:
    """Return a text chunk that stores `data` as the raw profile `name`."""
    digits = data.hex("\n", -RAW_PROFILE_BYTES_PER_LINE)  # Negative, to count from the start.
    text = f"\n{name}\n{len(data):8}\n{digits}\n"
    return make_text_chunk(RAW_PROFILE_PREFIX + name.encode(), text.encode())


def _split_text_chunk(chunk: Block) -> tuple[bytes, bytes, bool]:
    """Return the keyword, the stored text, and whether that text is compressed."""
    keyword, _, fields = chunk.payload.partition(b"\0")
    if chunk.identifier == b"tEXt":
        return keyword, fields, False
    if chunk.identifier == b"iTXt":
        # A compression flag, a compression method, a language and a translated keyword come first.
        is_compressed = fields[:1] not in (b"", b"\0")
        *_, text = fields[2:].split(b"\0", maxsplit=2)
        return keyword, text, is_compressed
    return keyword, fields[1:], True  # The compression method comes first.


def _inflate_text(data: bytes, previous_bytes: int) -> bytes:
    """Decompress `data`. The `previous_bytes` of other chunks count towards the size limit."""
    decompressor = zlib.decompressobj()
    text = bytearray()
    with contextlib.suppress(zlib.error):  # Damaged text does not affect the pixels.
        while not decompressor.eof:
            output = decompressor.decompress(data, INFLATE_STEP_BYTES)
            if not output:
                break
            text += output
            check_expanded_size(previous_bytes + len(text))
            data = decompressor.unconsumed_tail
    return bytes(text)

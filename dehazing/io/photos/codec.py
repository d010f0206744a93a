"""The interface of the format modules, and their lazy import."""

import importlib
from collections.abc import Buffer, Sequence
from pathlib import Path
from typing import Protocol, cast

from dehazing.io.photos.photo import Block, Photo

# Features that only some formats support, as messages name them.
IPTC = "IPTC"
COMMENTS = "comments"
HDR = "HDR"
MAX_QUALITY = 100  # Lossless in WebP and JPEG XL.

# A file's content, in consecutive buffers. Concatenating them would copy the pixel data.
type FileContent = Sequence[Buffer]


class Codec(Protocol):
    """A module of this package that is named after a file format. `raw` has only `read_file`."""

    SUPPORTED_FEATURES: frozenset[str]

    def read_file(self, path: Path) -> Photo:
        """Decode the file, or raise DehazingError."""

    def encode_photo(self, photo: Photo, quality: int, fingerprint: bytes) -> FileContent:
        """Encode a normalized `photo` at a `quality` from 1 to 100. `fingerprint` may be empty."""

    def describe_block(self, block: Block) -> str | None:
        """Return the name of `block` for messages, or None if omitting it loses no information.

        Only `jpeg` and `png` have this function, because only they produce blocks.
        """


def load_codec(file_format: str) -> Codec:
    """Import the module for `file_format`. Importing all codec libraries would slow startup."""
    return cast(Codec, importlib.import_module(f"dehazing.io.photos.{file_format}"))

"""Reads the list of --files_from: one path on each line."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from dehazing.app.arguments import BYTE_ORDER_MARK, expand_input_paths
from dehazing.errors import DehazingError

STANDARD_INPUT = Path("-")
COMMENT_PREFIX = "#"
QUOTES = ('"', "'")
MAX_LINE_BYTES = 1 << 17  # More than any system's longest path.


def read_path_list(path: Path) -> Iterator[Path]:
    """Yield the paths in the UTF-8 file `path`, or on standard input for "-", as they are read.

    Raises:
        DehazingError: The content is not text with one path on each line.
    """
    is_pipe = path == STANDARD_INPUT
    with contextlib.nullcontext(sys.stdin.buffer) if is_pipe else path.open("rb") as file:
        while line := file.readline(MAX_LINE_BYTES):
            if b"\0" in line or len(line) == MAX_LINE_BYTES:
                raise DehazingError(
                    f"--files_from={path} is not UTF-8 text with one path on each line; "
                    "save it as UTF-8, not UTF-16, and use find without -print0"
                )
            # This is UTF-8 that also keeps the bytes of file names in any other encoding.
            for text in os.fsdecode(line).split("\r"):
                yield from _parse_line(text.removeprefix(BYTE_ORDER_MARK).removesuffix("\n"))


def _parse_line(line: str) -> list[Path]:
    """Return the paths on `line`. It is literal if it exists, as an argument is."""
    if os.path.lexists(line):
        return [Path(line)]
    text = line.strip()
    if not os.path.lexists(text):
        if text.startswith(COMMENT_PREFIX):
            return []
        if text.startswith(QUOTES) and text.endswith(text[0]):  # As "Copy as path" writes it.
            text = text[1:-1]
    return expand_input_paths([text]) if text else []

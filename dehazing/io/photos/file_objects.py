"""Distinguishes paths from binary file objects, and names the latter in messages."""

import io
import os
from pathlib import Path
from typing import BinaryIO, Literal, TypeIs

from dehazing.errors import DehazingError

type PathOrFile = str | os.PathLike[str] | BinaryIO

UNNAMED_FILE = "the file object"


def is_path(path: PathOrFile) -> TypeIs[str | os.PathLike[str]]:
    """Return True for a path, and False for anything else."""
    return isinstance(path, str | os.PathLike)


def get_file_name(file: BinaryIO, method_name: Literal["read", "write"]) -> Path:
    """Return the name of `file`, or raise DehazingError unless it is binary and has the method."""
    if not hasattr(file, method_name) or isinstance(file, io.TextIOBase):
        raise DehazingError(f"expected a path or a binary file object, not {type(file).__name__}")
    # An upload in Flask, FastAPI or Django has the client's name in one of these attributes.
    name = getattr(file, "filename", None) or getattr(file, "name", None)
    return Path(name if isinstance(name, str) else UNNAMED_FILE)

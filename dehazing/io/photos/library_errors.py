"""Translates codec libraries' exceptions to DehazingError, but not programming errors."""

import contextlib
import struct
import traceback
from collections.abc import Callable, Iterator

import pyvips

from dehazing.errors import DehazingError

# tifffile, Pillow and pillow-heif report bad data with built-in exceptions.
LIBRARY_ERRORS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    pyvips.Error,
)
TRUNCATED = "it is truncated"


class UnreadableImageError(DehazingError):
    """The file's content cannot be decoded."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"not a readable image ({reason})")


def translate_decoder_errors() -> contextlib.AbstractContextManager[None]:
    """Raise UnreadableImageError if a library fails. Wrap only the calls that parse the file."""
    return _translate_errors(UnreadableImageError, "its data is damaged or truncated")


def translate_encoder_errors() -> contextlib.AbstractContextManager[None]:
    """Raise DehazingError if a library fails. Wrap only the call that encodes."""
    return _translate_errors(
        lambda reason: DehazingError(f"could not be written ({reason})"), "the encoder failed"
    )


@contextlib.contextmanager
def _translate_errors(
    make_error: Callable[[str], DehazingError], libvips_reason: str
) -> Iterator[None]:
    """Raise `make_error(reason)` for a library's exception. `libvips_reason` replaces libvips's."""
    try:
        yield
    except LIBRARY_ERRORS as error:
        if _is_raised_by_this_package(error):
            raise
        # All threads share libvips's error buffer, so its text may describe another file.
        is_libvips = isinstance(error, pyvips.Error)
        reason = libvips_reason if is_libvips else " ".join(str(error).split())
        raise make_error(reason or type(error).__name__) from error


def _is_raised_by_this_package(error: BaseException) -> bool:
    *_, (innermost_frame, _) = traceback.walk_tb(error.__traceback__)
    return bool(innermost_frame.f_globals.get("__name__", "").startswith("dehazing."))

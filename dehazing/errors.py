"""The exception that callers are expected to handle, and the formatting of error messages."""

import contextlib
import re
from collections.abc import Iterator

# Matches a URL's user information, and secrets in its query or path, where some cameras take them.
CREDENTIALS_PATTERN = re.compile(
    r"(?<=://)\S*@|(?<=[?&;_/])(pass\w*|pwd|token|key|auth\w*)=[^&\s]*", re.IGNORECASE
)


class DehazingError(ValueError):
    """Invalid input or settings. The message is one line that names the cause."""


@contextlib.contextmanager
def prefix_errors(path: object) -> Iterator[None]:
    """Prepend `path` to the message of a DehazingError. Other exceptions propagate unchanged."""
    try:
        yield
    except DehazingError as error:
        raise DehazingError(f"{path}: {error}") from error


def format_error(error: Exception) -> str:
    """Return a one-line message for `error`, with the file name of an OSError."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return redact_credentials(" ".join(str(error).splitlines()))


def redact_credentials(text: str) -> str:
    """Return `text` without the user names, passwords and tokens of any URLs in it."""
    if "://" not in text:
        return text
    return CREDENTIALS_PATTERN.sub("", text)

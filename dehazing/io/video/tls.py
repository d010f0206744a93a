"""Verifies servers' certificates, and distinguishes a certificate failure from other I/O errors."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import av
import av.logging

from dehazing.errors import DehazingError
from dehazing.io.video.options import redact_location

TLS_SCHEMES = ("https://", "rtsps://", "rtmps://")


class CertificateError(DehazingError):
    """A server's certificate was not accepted."""


def get_tls_options() -> dict[str, str]:
    """Return FFmpeg's options for any URL, since a plain one may redirect to TLS."""
    return {"tls_verify": "1", "ca_file": _get_ca_file()}


@contextlib.contextmanager
def detect_certificate_failure(url: str) -> Iterator[None]:
    """Raise CertificateError if the block's connection to `url` fails verification.

    FFmpeg returns EIO for that, and gives the cause only in its log. The log is captured for this
    thread alone, and affects only the error message.
    """
    ca_file = _get_ca_file()
    if url.lower().startswith(TLS_SCHEMES) and not Path(ca_file).is_file():
        raise CertificateError(f"SSL_CERT_FILE names {ca_file}, which is not a certificate file")
    previous_level = av.logging.get_level()
    previous_skip_repeated = av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as records:
            yield
    except av.FFmpegError as error:
        for _, logger, message in records:
            if logger == "tls" and "certificate" in message:
                raise CertificateError(
                    f"the TLS certificate of {redact_location(url)} was refused "
                    f"({message.strip()}); it must be current, name the host, and be signed by a "
                    f"CA in {ca_file}; SSL_CERT_FILE selects another CA file"
                ) from error
        raise
    finally:
        av.logging.set_level(previous_level)
        av.logging.set_skip_repeated(previous_skip_repeated)


def _get_ca_file() -> str:
    """Return a CA bundle, because the default path in PyAV's FFmpeg is that of its build host."""
    import certifi  # Only URLs need it.

    return os.environ.get("SSL_CERT_FILE") or certifi.where()

"""Starts Ray or connects to it, without any traffic to hosts outside the cluster."""

import contextlib
import importlib.util
import logging
import os
import re
import secrets
import signal
import socket
import sys
from collections.abc import Iterator
from unittest import mock

from dehazing.errors import DehazingError, format_error
from dehazing.imaging.threads import count_available_cpus

LOCAL_ADDRESS = "local"
ADDRESS_PATTERN = re.compile(
    rf"{LOCAL_ADDRESS}|auto|(?P<host>\[[\da-fA-F:.]+\]|[\w.-]+):(?P<port>\d+)"
)
# Ray reads these when it is imported, and its processes inherit them.
RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, it applies on every system. With 0, Ray takes the loopback address as this
    # machine's, instead of finding one by connecting a socket to 8.8.8.8. A driver that joins a
    # cluster takes the address of its node.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # It would upload the working directory, with its photos.
}
OBJECT_STORE_BYTES = 256 << 20  # It holds only the settings. The default is 30% of the memory.
TOKEN_BYTES = 32
CONNECT_TIMEOUT_SECONDS = 10
MAX_PORT = 65535


def check_ray_address(address: str) -> None:
    """Raise DehazingError if `address` is malformed or unreachable, or if Ray is not installed."""
    match = ADDRESS_PATTERN.fullmatch(address)
    if not match or int(match["port"] or 0) > MAX_PORT:
        raise DehazingError(f"--cluster must be local, auto or HOST:PORT, not {address!r}")
    if importlib.util.find_spec("ray") is None:
        raise DehazingError("--cluster needs the ray extra: pip install 'dehazing[ray]'")
    if match["host"]:  # Ray itself would retry a mistyped address for a quarter of an hour.
        endpoint = (match["host"].strip("[]"), int(match["port"]))
        try:
            socket.create_connection(endpoint, CONNECT_TIMEOUT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise DehazingError(f"--cluster={address}: cannot connect ({error})") from error


@contextlib.contextmanager
def configure_ray() -> Iterator[None]:
    """Keep Ray on this machine or within its cluster. It must not have been imported before."""
    # A head node starts the dashboard's process even with include_dashboard=False, and that queries
    # the metadata services of three clouds even with usage reporting off. No setting prevents it.
    with (
        mock.patch.dict(os.environ, RAY_ENVIRONMENT),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextlib.contextmanager
def open_ray_session(address: str) -> Iterator[None]:
    """Connect to the cluster at `address` for the block, or run one on loopback for "local"."""
    # Ray prints a worker's death to standard output, which is for results.
    with configure_ray(), contextlib.redirect_stdout(sys.stderr):
        import ray

        termination_handler = signal.getsignal(signal.SIGTERM)
        try:
            _initialize_ray(address)
            signal.signal(signal.SIGTERM, termination_handler)  # Ray replaces it.
            yield
        finally:
            ray.shutdown()


def _initialize_ray(address: str) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    is_local = address == LOCAL_ADDRESS
    if is_local:  # Other users can reach loopback. This token is never written to a file.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(TOKEN_BYTES))
    try:
        ray.init(
            address,
            num_cpus=count_available_cpus() if is_local else None,
            object_store_memory=OBJECT_STORE_BYTES if is_local else None,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    except AuthenticationError as error:  # `redact_credentials` would garble Ray's advice.
        raise DehazingError(
            f"--cluster={address}: authentication failed; set RAY_AUTH_TOKEN to the cluster's "
            "token, or set RAY_AUTH_MODE=disabled if it has none"
        ) from error
    except Exception as error:  # Ray raises this very class if a node takes too long to start.
        raise DehazingError(f"--cluster={address}: {format_error(error)}") from error

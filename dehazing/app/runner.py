"""Runs a command: parses its flags, and reports a failure as one line and an exit status."""

import contextlib
import io
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from absl import flags

from dehazing.app.arguments import parse_flags
from dehazing.errors import DehazingError, format_error, redact_credentials
from dehazing.version import VERSION

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as shells report it.
MMAP_THRESHOLD_BYTES = 30 << 20  # Below glibc's maximum of 32 MiB.
HELP_WIDTH_COLUMNS = 100
HELP_INDENT = " " * 6
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

type MainFunction = Callable[[list[str]], int | None]


def run_command(main: MainFunction, flag_values: flags.FlagValues, usage: str | None) -> NoReturn:
    """Parse `sys.argv`, call `main`, and exit the process.

    Args:
        main: Takes the positional arguments, and returns the exit status, or None for success.
        flag_values: The command's flags. They are separate from absl's global registry, so that
            --help lists no other library's flags.
        usage: The text that --help prints before the flags.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not be valid Unicode.
    flags.DEFINE_bool("help", False, "Show this help.", flag_values, short_name="h")
    flags.DEFINE_bool("version", False, "Show the version.", flag_values)
    try:
        arguments = parse_flags(flag_values, sys.argv)
    except flags.Error as error:
        _exit_with_message(f"error: {error} (see --help)", EXIT_USAGE_ERROR)
    if flag_values.version:
        print(f"dehazing {VERSION}")
        sys.exit(EXIT_SUCCESS)
    if flag_values.help:
        _print_help(flag_values, usage)
        sys.exit(EXIT_SUCCESS)

    _raise_mmap_threshold()
    try:
        sys.exit(main(arguments))
    except (DehazingError, OSError) as error:
        _exit_with_message(f"error: {format_error(error)}", EXIT_FAILURE)
    except KeyboardInterrupt as interrupt:
        message = f"stopped: {interrupt}" if interrupt.args else "stopped"
        _exit_with_message(message, EXIT_INTERRUPTED)


@contextlib.contextmanager
def capture_stop_signals() -> Iterator[threading.Event]:
    """Yield an event that SIGINT and SIGTERM set, so that a loop can stop between iterations."""
    stop_event = threading.Event()
    previous_handlers = {
        stop_signal: signal.signal(stop_signal, lambda *_: stop_event.set())
        for stop_signal in STOP_SIGNALS
    }
    try:
        yield stop_event
    finally:
        for stop_signal, handler in previous_handlers.items():
            signal.signal(stop_signal, handler)


def _raise_mmap_threshold() -> None:
    """Make glibc reuse freed blocks of up to `MMAP_THRESHOLD_BYTES`.

    Freeing a mapped block raises the dynamic threshold to its size (see mallopt(3)). Otherwise
    every video frame's arrays are mapped anew, which takes a quarter of the time per frame.
    """
    bytes(MMAP_THRESHOLD_BYTES)


def _print_help(flag_values: flags.FlagValues, usage: str | None) -> None:
    print(usage)
    # A flag with a short name is registered under both names.
    unique_flags = dict.fromkeys(flag_values[name] for name in flag_values)
    for flag in unique_flags:
        print(_format_flag_help(flag))
    print(f"  --flagfile\n{HELP_INDENT}Read more flags from this UTF-8 file.")


def _format_flag_help(flag: flags.Flag) -> str:
    short_name = f", -{flag.short_name}" if flag.short_name else ""
    default = "" if flag.default in (None, "", []) else f" (default: {flag.default})"
    description = flags.text_wrap(flag.help, HELP_WIDTH_COLUMNS, HELP_INDENT)
    return f"  --{flag.name}{short_name}{default}\n{description}"


def _exit_with_message(message: str, exit_status: int) -> NoReturn:
    print(redact_credentials(message), file=sys.stderr)
    sys.exit(exit_status)

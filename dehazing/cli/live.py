"""Runs `dehaze` when its input or its output is a pipe or a URL."""

import contextlib
import os
import sys
import threading
from pathlib import Path

from av.container import InputContainer

from dehazing.app import runner
from dehazing.errors import DehazingError
from dehazing.io.paths import write_atomically
from dehazing.io.video import containers, transcoding
from dehazing.io.video.demuxing import Demuxer
from dehazing.io.video.live_demuxing import NETWORK_TIMEOUT_SECONDS, LiveDemuxer
from dehazing.io.video.options import PIPE, VideoOptions, is_stream, is_url, redact_location
from dehazing.io.video.video_track import TransformFactory

CONTAINER_FORMATS_BY_SCHEME = {"rtsp": "rtsp", "rtsps": "rtsp", "rtmp": "flv", "rtmps": "flv"}
URL_SCHEMES = (*CONTAINER_FORMATS_BY_SCHEME, "tcp", "udp", "http", "https")
STDIN_DESCRIPTOR = 0


def run_live_stream(
    source: str,
    target: str,
    create_transform: TransformFactory,
    options: VideoOptions,
    *,
    raw: bool,
    live: bool | None,
    reconnect_timeout_seconds: float,
) -> int:
    """Dehaze `source` into `target`, print a summary, and return the exit status.

    Args:
        source: A path, PIPE or a URL.
        target: A path, PIPE or a URL.
        create_transform: Returns the transform of one video track's frames.
        options: How to encode. `low_delay` and `is_recording` are set here.
        raw: Whether a pipe or a URL is sent Y4M instead of compressed video.
        live: Whether to drop frames to keep up with the source, and to reconnect. With None, every
            URL is live, except HTTP with a known duration.
        reconnect_timeout_seconds: How many seconds to try to reconnect to a live URL.

    Raises:
        KeyboardInterrupt: After the output is complete, if a signal stopped the recording.
    """
    _check_locations(source, target)
    container_format = _choose_container_format(target, raw)
    source_name = redact_location(source)
    with contextlib.ExitStack() as stack:
        stack.enter_context(transcoding.translate_errors(source_name, redact_location(target)))
        reader = stack.enter_context(_open_source(source))
        is_live = _is_live_source(source, reader) if live is None else live
        is_mjpeg_camera = is_url(source) and reader.format.name == "mpjpeg"
        is_real_time = is_live or is_mjpeg_camera  # The camera is so even with --nolive.
        # These sources cannot be read again, so a signal finishes the output and does not abort it.
        is_recording = is_real_time or source == PIPE
        if is_recording:
            interrupt_event = stack.enter_context(runner.capture_stop_signals())
        else:
            interrupt_event = threading.Event()
        demuxer: Demuxer
        if is_live:
            timeout_seconds = reconnect_timeout_seconds if is_url(source) else 0
            demuxer = LiveDemuxer(reader, interrupt_event, source, timeout_seconds, _print_note)
        else:
            demuxer = Demuxer(reader, interrupt_event, is_real_time)
        output = stack.enter_context(_prepare_output(target, is_recording))
        low_delay = is_live or is_stream(target)
        options = options._replace(low_delay=low_delay, is_recording=is_recording)
        transcoder = transcoding.Transcoder(demuxer, options, restores_boxes=False)
        report = transcoder.transcode(output, container_format, create_transform)
    _print_report(report, demuxer)
    if interrupt_event.is_set():
        raise KeyboardInterrupt
    if isinstance(demuxer, LiveDemuxer) and demuxer.has_timed_out:
        cause = f": {demuxer.certificate_error}" if demuxer.certificate_error else ""
        raise DehazingError(f"{source_name}: no connection for {timeout_seconds:g} s{cause}")
    if report.is_damaged and not is_real_time:
        raise DehazingError(
            f"{source_name} is damaged or truncated; the decodable frames were written"
        )
    return 0


def _check_locations(source: str, target: str) -> None:
    for location in (source, target):
        if is_url(location) and _get_scheme(location) not in URL_SCHEMES:
            raise DehazingError(f"a URL must start with one of {', '.join(URL_SCHEMES)}")
    if target == PIPE and sys.stdout.isatty():
        raise DehazingError("standard output is a terminal; redirect it to a player or a file")


def _choose_container_format(target: str, raw: bool) -> str:
    if not is_stream(target):
        return containers.get_container_format(Path(target))
    if raw:
        return containers.Y4M_FORMAT
    return CONTAINER_FORMATS_BY_SCHEME.get(_get_scheme(target), "mpegts")


def _open_source(source: str) -> InputContainer:
    if is_url(source):
        return containers.open_input(source, NETWORK_TIMEOUT_SECONDS)
    return containers.open_input(source if source == PIPE else Path(source))


def _is_live_source(source: str, reader: InputContainer) -> bool:
    is_http_file = _get_scheme(source).startswith("http") and bool(reader.duration)
    return is_url(source) and not is_http_file


def _prepare_output(
    target: str, is_recording: bool
) -> contextlib.AbstractContextManager[containers.Location]:
    """Return a context that yields the location to write to.

    A recording is written directly to its final path, so that it survives an error or a kill.
    """
    if is_stream(target):
        return contextlib.nullcontext(target)
    path = Path(target)
    if not is_recording:
        return write_atomically(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and os.path.samestat(path.stat(), os.fstat(STDIN_DESCRIPTOR)):
        raise DehazingError(f"{path}: an input is never overwritten")
    return contextlib.nullcontext(path)


def _print_report(report: transcoding.TranscodingReport, demuxer: Demuxer) -> None:
    for note in report.notes:
        _print_note(note)
    dropped_count = report.dropped_frame_count
    if isinstance(demuxer, LiveDemuxer):
        dropped_count += demuxer.discarded_frame_count
    print(f"{report.written_frame_count} frames dehazed, {dropped_count} dropped", file=sys.stderr)


def _get_scheme(url: str) -> str:
    return url.partition("://")[0].lower()


def _print_note(note: str) -> None:
    print(f"note: {note}", file=sys.stderr)

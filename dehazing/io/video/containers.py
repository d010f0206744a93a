"""Opens video files, pipes and URLs, and tests which streams a container format supports."""

import contextlib
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from dehazing.errors import DehazingError
from dehazing.imaging.pixels import check_pixel_count
from dehazing.io.paths import VIDEO_FORMATS
from dehazing.io.video import tls
from dehazing.io.video.options import PIPE, is_url

MAX_FRAME_PIXELS = 40_000_000  # Enough for 8K and for 360° cameras.
MP4_FORMATS = ("mp4", "mov")
Y4M_FORMAT = "yuv4mpegpipe"
# Allowlists, so that a playlist with a video's extension cannot make FFmpeg open other resources.
FILE_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,h264,hevc,mpegvideo,flv,asf,mxf,dhav,dv,ogg,yuv4mpegpipe"
)
LIVE_DEMUXERS = "rtsp,sdp,rtp,mpjpeg,mjpeg,jpeg_pipe,live_flv"
NETWORK_PROTOCOLS = "tcp,udp,rtp,tls,http,https,rtmp,rtmps"
STREAMING_INPUT_OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "2000000",  # Microseconds.
    "fpsprobesize": "0",  # Frames.
}
STREAMING_OUTPUT_OPTIONS = {
    "flush_packets": "1",
    "max_interleave_delta": "100000",  # Microseconds.
    "omit_video_pes_length": "0",
    "rtsp_transport": "tcp",
    "pkt_size": "1316",  # Bytes: seven MPEG-TS packets, which fit an Ethernet frame.
    "rw_timeout": "10000000",  # Microseconds.
}
# Each protocol uses only some of these options, so PyAV's warning about the rest is expected.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=r"dehazing\.")

type Location = Path | str  # A file's path, or as a string PIPE or a URL.


def get_container_format(path: Path) -> str:
    """Return FFmpeg's name of the container format that the extension of `path` stands for."""
    container_format = VIDEO_FORMATS.get(path.suffix.lower())
    if container_format is None:
        raise DehazingError(f"{path}: a video's extension must be {', '.join(VIDEO_FORMATS)}")
    return container_format


def open_input(source: Location, timeout_seconds: float | None = None) -> InputContainer:
    """Open a file, standard input or a URL, with only the allowed demuxers and protocols."""
    if isinstance(source, Path):
        container_options = {"format_whitelist": FILE_DEMUXERS, "protocol_whitelist": "file"}
    else:
        container_options = {
            "format_whitelist": f"{FILE_DEMUXERS},{LIVE_DEMUXERS}",
            "protocol_whitelist": "pipe" if source == PIPE else NETWORK_PROTOCOLS,
            **STREAMING_INPUT_OPTIONS,
        }
    with _detect_certificate_failure(source):
        return av.open(
            _get_ffmpeg_url(source, pipe_url="pipe:0"),
            "r",
            # FFmpeg decodes some frames to probe the input; this stops it for oversized ones.
            options={"max_pixels": str(MAX_FRAME_PIXELS)},
            container_options=container_options | _get_tls_options(source),
            timeout=timeout_seconds,
        )


def open_output(
    target: Location, container_format: str, muxer_options: dict[str, str]
) -> OutputContainer:
    """Create the muxer of a file, standard output or a URL. `write_header` starts it."""
    container_options = muxer_options | _get_tls_options(target)
    if isinstance(target, str):
        container_options |= STREAMING_OUTPUT_OPTIONS
    if container_format == Y4M_FORMAT:
        container_options["strict"] = "-1"  # Allows more than 8 bits.
    url = _get_ffmpeg_url(target, pipe_url="pipe:1")
    return av.open(url, "w", format=container_format, container_options=container_options)


def write_header(writer: OutputContainer, target: Location) -> None:
    """Start the output, which must have all its streams. This is what connects to a URL."""
    with _detect_certificate_failure(target):
        writer.start_encoding()


def get_recording_options(container_format: str, movflags: str) -> dict[str, str]:
    """Return muxer options with which an unfinished file plays up to its last second.

    `movflags` are the other flags for MP4 and MOV, which the result extends.
    """
    options = {"flush_packets": "1"}
    if container_format in MP4_FORMATS:
        options["movflags"] = f"{movflags}+hybrid_fragmented+delay_moov"
        options["frag_duration"] = "1000000"  # Microseconds.
    elif container_format in ("matroska", "webm"):
        options["cluster_time_limit"] = "1000"  # Milliseconds.
    return options


def check_frame_size(width: int, height: int) -> None:
    """Raise DehazingError if a frame has more than MAX_FRAME_PIXELS."""
    check_pixel_count(width, height, MAX_FRAME_PIXELS, "video's limit")


def supports_stream(container_format: str, add_stream: Callable[[OutputContainer], Stream]) -> bool:
    """Return True if `container_format` accepts the stream that `add_stream` adds.

    Muxers validate their streams only when they write the header, so one is written to memory.
    """
    if container_format == "rtsp":  # Writing its header needs a server.
        return True
    try:
        with av.open(io.BytesIO(), "w", format=container_format) as writer:
            add_stream(writer)
            writer.start_encoding()
    except av.FFmpegError, ValueError:
        return False
    return True


def is_cover_art(stream: Stream) -> bool:
    """Return True if `stream` is an attached still image."""
    return bool(stream.disposition & Disposition.attached_pic)


def _get_ffmpeg_url(location: Location, pipe_url: str) -> str:
    if isinstance(location, Path):
        return os.fspath(location.absolute())  # FFmpeg cannot mistake an absolute path for a URL.
    return pipe_url if location == PIPE else location


def _get_tls_options(location: Location) -> dict[str, str]:
    return tls.get_tls_options() if isinstance(location, str) and is_url(location) else {}


def _detect_certificate_failure(location: Location) -> contextlib.AbstractContextManager[None]:
    if isinstance(location, str) and is_url(location):
        return tls.detect_certificate_failure(location)
    return contextlib.nullcontext()

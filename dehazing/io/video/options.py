"""Options for writing video, and tests for pipes and URLs. Importing this does not load FFmpeg."""

from typing import NamedTuple

from dehazing.errors import redact_credentials

ENCODERS = {
    "h264": "libx264",
    "hevc": "libx265",
    "prores": "prores_ks",
    "ffv1": "ffv1",
    "vp9": "libvpx-vp9",
}
# The default extensions for the codecs that few containers support.
CODEC_SUFFIXES = {"prores": ".mov", "ffv1": ".mkv", "vp9": ".webm"}
PIPE = "-"  # Standard input or standard output.
PRESETS = "ultrafast superfast veryfast faster fast medium slow slower veryslow".split()


class VideoOptions(NamedTuple):
    """How a video is encoded and muxed.

    Attributes:
        codec: A key of ENCODERS. None selects the container's usual codec for the source's alpha
            channel or HDR.
        preset: One of PRESETS.
        quality: From 1 to 100.
        keep_tags: Whether tags, chapters, and tracks other than video and audio are copied.
        max_size: A limit on the longer side of the frames, in pixels.
        low_delay: Whether each frame is written as soon as possible, at a cost in throughput.
        is_recording: Whether the output must stay playable if the process is killed.
    """

    codec: str | None = None
    preset: str = "faster"
    quality: int = 95
    keep_tags: bool = True
    max_size: int | None = None
    low_delay: bool = False
    is_recording: bool = False


def is_url(location: str) -> bool:
    """Return True if `location` has a URL scheme."""
    return "://" in location


def is_stream(location: str) -> bool:
    """Return True if `location` is a pipe or a URL, and not a file's path."""
    return location == PIPE or is_url(location)


def redact_location(location: str) -> str:
    """Return a URL's scheme and host alone, since cameras take passwords in any other part.

    A path or a pipe is returned unchanged.
    """
    if not is_url(location):
        return location
    url_without_query = redact_credentials(location).partition("?")[0]
    return "/".join(url_without_query.split("/")[:3])  # "scheme:", "" and the host.

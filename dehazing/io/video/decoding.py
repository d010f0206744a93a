"""Decodes one video track to progressive frames with timestamps, skipping corrupt packets."""

import collections
import struct
from collections.abc import Iterator
from typing import cast

import av
import av.filter

from dehazing.io.video.arrival_times import DEFAULT_FRAME_RATE, UNTIMED_FORMATS
from dehazing.io.video.containers import check_frame_size
from dehazing.io.video.packets import Packet, Rational

MAX_FRAME_RATE = 1000  # Frames per second. FFmpeg reports the clock's rate if it finds no other.
MAX_MEASURED_RATE_DENOMINATOR = 100
MAX_FLUSH_ERRORS = 64  # Each decoding thread may have an error left to report.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's native ones ignore alpha.


class Decoder:
    """Decodes one video track to progressive frames with strictly increasing timestamps.

    Args:
        stream: The track.
        low_delay: Whether to use slice threading only, since frame threading delays the output.
        crops: Whether frames are cropped to the container's clean aperture.

    Attributes:
        rate: The output's frames per second. It is final once a frame has been decoded.
        time_base: The unit of the output's timestamps, in seconds. It is final at the same time.
        is_damaged: Whether a frame was corrupt, or failed to decode after the first one.
    """

    def __init__(self, stream: av.VideoStream, low_delay: bool, crops: bool) -> None:
        stream_context = stream.codec_context
        check_frame_size(stream_context.width, stream_context.height)
        self.rate: Rational = stream.guessed_rate or DEFAULT_FRAME_RATE
        if self.rate > MAX_FRAME_RATE:
            self.rate = DEFAULT_FRAME_RATE
        self.time_base: Rational = stream.time_base
        self.is_damaged = False
        self._coded_size = (stream_context.width, stream_context.height)
        self._cropping = stream_context.coded_side_data.get("frame_cropping") if crops else None
        self._context = _select_codec_context(stream)
        if not self._context.is_open:
            self._context.thread_type = "SLICE" if low_delay else "AUTO"
        self._source_time_base: Rational = stream.time_base
        self._frame_duration_ticks = max(1, round(1 / (self.rate * stream.time_base)))
        self._is_untimed = stream.container.format.name in UNTIMED_FORMATS
        # AVI stores no PTS, so the frames get the packets' DTS values, in order.
        self._is_avi = stream.container.format.name == "avi"
        self._unassigned_dts: collections.deque[int] = collections.deque()
        self._last_pts: int | None = None
        self._deinterlacer: av.filter.Graph | None = None

    @property
    def deinterlaces(self) -> bool:
        """Whether the first frame was interlaced, so that each field becomes a frame."""
        return self._deinterlacer is not None

    def decode(self, packet: Packet) -> Iterator[av.VideoFrame]:
        """Yield the frames that `packet` completes. A corrupt packet yields none."""
        if self._is_untimed and self._last_pts is None and packet.duration:
            # The stream has FFmpeg's default rate; `assign_arrival_times` may have measured one.
            self.time_base = packet.time_base
            self._source_time_base = packet.time_base
            measured_rate = 1 / (packet.duration * packet.time_base)
            self.rate = measured_rate.limit_denominator(MAX_MEASURED_RATE_DENOMINATOR)
        if self._is_avi:
            packet.pts = packet.dts
            if packet.dts is not None:
                self._unassigned_dts.append(packet.dts)
        for frame in self._try_decode(packet) or ():
            yield from self._process_frame(frame)

    def flush(self) -> Iterator[av.VideoFrame]:
        """Yield the frames that the codec and the deinterlacer have buffered."""
        for _ in range(MAX_FLUSH_ERRORS):
            frames = self._try_decode(None)
            if frames is not None:
                for frame in frames:
                    yield from self._process_frame(frame)
                break
        if self._deinterlacer:
            yield from map(self._crop_frame, _filter_frame(self._deinterlacer, None))

    def _try_decode(self, packet: Packet | None) -> list[av.VideoFrame] | None:
        """Return the decoded frames, or None on an error. A `packet` of None flushes the codec."""
        try:
            return self._context.decode(packet)
        except av.EOFError:
            return []
        except av.FFmpegError:
            # Errors before the first frame only mean that the recording starts between keyframes.
            if self._last_pts is not None:
                self.is_damaged = True
            return None

    def _process_frame(self, frame: av.VideoFrame) -> Iterator[av.VideoFrame]:
        """Check, time, deinterlace and crop a frame from the codec."""
        check_frame_size(frame.width, frame.height)
        if frame.is_corrupt:
            self.is_damaged = True
        if self._last_pts is None and frame.interlaced_frame:
            self._deinterlacer = _create_deinterlacer(frame, self.time_base)
            self.rate = 2 * self.rate
            self.time_base = self.time_base / 2
        self._assign_pts(frame)
        if self._deinterlacer:
            yield from map(self._crop_frame, _filter_frame(self._deinterlacer, frame))
        else:
            yield self._crop_frame(frame)

    def _assign_pts(self, frame: av.VideoFrame) -> None:
        """Give `frame` a PTS that is greater than the previous frame's."""
        pts = self._pop_avi_timestamp(frame) if self._is_avi else frame.pts
        if self._last_pts is None:
            pts = pts or 0
        elif pts is None:
            pts = self._last_pts + self._frame_duration_ticks
        else:
            pts = max(pts, self._last_pts + 1)
        frame.pts = pts
        frame.time_base = self._source_time_base
        self._last_pts = pts

    def _pop_avi_timestamp(self, frame: av.VideoFrame) -> int | None:
        timestamps = self._unassigned_dts
        if self._last_pts is None and frame.pts is not None:
            # The packets before the first keyframe have produced no frames.
            while len(timestamps) > 1 and timestamps[0] < frame.pts:
                timestamps.popleft()
        return timestamps.popleft() if timestamps else None

    def _crop_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self._cropping and (frame.width, frame.height) == self._coded_size:
            margins = struct.unpack("<4I", self._cropping)
            frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = margins
            frame.apply_cropping(unaligned=True)
        return frame


def _select_codec_context(stream: av.VideoStream) -> av.VideoCodecContext:
    """Return the stream's decoder, or a new one from ALPHA_DECODERS for WebM with alpha."""
    codec = stream.codec_context.name
    if codec in ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
        return cast(av.VideoCodecContext, av.CodecContext.create(ALPHA_DECODERS[codec], "r"))
    return stream.codec_context


def _create_deinterlacer(first_frame: av.VideoFrame, time_base: Rational) -> av.filter.Graph:
    """Return a filter graph that outputs one frame per field, in half of `time_base`."""
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=first_frame.width,
        height=first_frame.height,
        format=first_frame.format,
        time_base=time_base,
    )
    graph.link_nodes(source, graph.add("bwdif", "mode=send_field"), graph.add("buffersink"))
    graph.configure()
    return graph


def _filter_frame(graph: av.filter.Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    """Push `frame`, or None at the end of the track, and yield the frames that are then ready."""
    graph.vpush(frame)
    while True:
        try:
            filtered_frame = graph.vpull()
        except av.BlockingIOError, av.EOFError:
            return
        yield filtered_frame

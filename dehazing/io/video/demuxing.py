"""Reads a container's packets on one continuous timeline, and detects damage and truncation."""

import threading
from collections.abc import Generator, Iterator
from fractions import Fraction

import av
from av.container import InputContainer

from dehazing.io.video.arrival_times import UNTIMED_FORMATS, assign_arrival_times
from dehazing.io.video.containers import Y4M_FORMAT
from dehazing.io.video.packets import Packet, get_stream, shift_timestamps

# The timestamps of these formats jump when a recorder's clock restarts, or when files are joined.
DISCONTINUOUS_FORMATS = ("mpegts", "mpeg")
MAX_BACKWARD_JUMP_SECONDS = 0.5  # A larger jump is a discontinuity, and is removed.
MAX_FORWARD_JUMP_SECONDS = 10
DURATION_TOLERANCE_SECONDS = 0.25
MAX_Y4M_FRAME_HEADER_BYTES = 80


class Demuxer:
    """An iterable of the non-empty packets of `reader`.

    Args:
        reader: The open input.
        stop_event: Ends the iteration when it is set.
        is_real_time: Whether the source sends each frame when it is captured.

    Attributes:
        is_damaged: Whether the input is corrupt or truncated. It is final after the iteration.
        uses_arrival_times: Whether the packets' timestamps are their arrival times.
    """

    def __init__(
        self,
        reader: InputContainer,
        stop_event: threading.Event | None = None,
        is_real_time: bool = False,
    ) -> None:
        self.reader = reader
        self.is_damaged = False
        self.uses_arrival_times = is_real_time and reader.format.name in UNTIMED_FORMATS
        self._stop_event = stop_event or threading.Event()
        self._is_real_time = is_real_time
        self._is_discontinuous = reader.format.name in DISCONTINUOUS_FORMATS
        self._initial_offset_seconds = Fraction(-(reader.start_time or 0), av.time_base)
        # Both by stream index.
        self._offset_seconds: dict[int, Fraction] = {}
        self._expected_dts_seconds: dict[int, Fraction] = {}

    def __iter__(self) -> Generator[Packet]:
        packets = self._read_checked_packets()
        return assign_arrival_times(packets) if self.uses_arrival_times else packets

    def is_behind(self) -> bool:
        """Return True if the current frame should be dropped, which is never so for a file."""
        return False

    def _read_checked_packets(self) -> Generator[Packet]:
        end_seconds = Fraction(0)
        end_byte_offset = 0
        for packet in self._read_packets():
            if self._stop_event.is_set():
                return
            if packet.is_corrupt:
                self.is_damaged = True
            if not packet.size:
                continue
            self._remove_discontinuity(packet)
            start_ticks = packet.dts if packet.pts is None else packet.pts
            end_ticks = (start_ticks or 0) + (packet.duration or 0)
            end_seconds = max(end_seconds, end_ticks * packet.time_base)
            end_byte_offset = (packet.pos or 0) + packet.size
            yield packet
        if self._is_truncated(end_seconds, end_byte_offset):
            self.is_damaged = True

    def _read_packets(self) -> Iterator[Packet]:
        try:
            yield from self.reader.demux()
        # PyAV raises IndexError for a packet of a stream that the header did not declare.
        except av.InvalidDataError, av.EOFError, IndexError:
            self.is_damaged = True
        except av.FFmpegError:
            if not self._is_real_time:  # A timeout or a reset is the normal end of a live source.
                raise

    def _remove_discontinuity(self, packet: Packet) -> None:
        """Shift the packet so that its stream starts near 0 and continues across clock restarts."""
        if not self._is_discontinuous or packet.dts is None:
            return
        stream = get_stream(packet)
        offset_seconds = self._offset_seconds.get(stream.index, self._initial_offset_seconds)
        dts_seconds = packet.dts * packet.time_base + offset_seconds
        jump_seconds = dts_seconds - self._expected_dts_seconds.get(stream.index, dts_seconds)
        is_continuous = -MAX_BACKWARD_JUMP_SECONDS < jump_seconds < MAX_FORWARD_JUMP_SECONDS
        if stream.type in ("video", "audio") and not is_continuous:
            offset_seconds -= jump_seconds
        shift_timestamps(packet, offset_seconds)
        self._offset_seconds[stream.index] = offset_seconds
        end_ticks = packet.dts + (packet.duration or 0)
        self._expected_dts_seconds[stream.index] = end_ticks * packet.time_base

    def _is_truncated(self, end_seconds: Fraction, end_byte_offset: int) -> bool:
        """Return True if the input was cut, given where its last packet ends.

        FFmpeg reports no error for a file that is cut between two packets, or within a Y4M frame.
        """
        if end_seconds < self._get_minimum_duration_seconds() - DURATION_TOLERANCE_SECONDS:
            return True
        if self.reader.format.name != Y4M_FORMAT:
            return False
        unread_bytes = (self.reader.size or 0) - end_byte_offset
        return unread_bytes > MAX_Y4M_FRAME_HEADER_BYTES

    def _get_minimum_duration_seconds(self) -> float:
        """Return the header's duration minus one frame, or 0 if the format declares none."""
        container_format = self.reader.format
        if self._is_discontinuous or container_format.flags & av.format.Flags.no_timestamps.value:
            return 0.0
        video = self.reader.streams.video[0]
        if container_format.name == "avi":
            declared_seconds = float(video.frames * video.time_base)
        else:
            declared_seconds = (self.reader.duration or 0) / av.time_base
        return declared_seconds - 1 / float(video.guessed_rate or 1)

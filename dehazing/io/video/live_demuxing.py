"""Reads a live source on a background thread, and reconnects when the connection ends."""

import collections
import gc
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
from av.container import InputContainer

from dehazing.io.video.arrival_times import MAX_MEASURED_FRAMES
from dehazing.io.video.containers import open_input
from dehazing.io.video.demuxing import Demuxer
from dehazing.io.video.packets import Packet, get_decoding_timestamp, get_stream, shift_timestamps
from dehazing.io.video.tls import CertificateError

NETWORK_TIMEOUT_SECONDS = 10
INITIAL_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 8
POLL_INTERVAL_SECONDS = 0.1
# With a longer queue even decoding is too slow, so packets are discarded up to a keyframe.
MAX_QUEUED_FRAMES = 60
# Measuring an MJPEG camera's rate delays its first frames, and the queue takes this long to drain.
STARTUP_FRAMES = 2 * MAX_MEASURED_FRAMES


class LiveDemuxer(Demuxer):
    """An iterable of a live source's packets, on one timeline across connections.

    Args:
        reader: The first connection.
        interrupt_event: Ends the iteration when it is set.
        url: The source, for reconnecting.
        reconnect_timeout_seconds: How long to try to reconnect. With 0, the first connection's
            end is the normal end of the iteration.
        log_warning: Is called, on the background thread, with a message for the user.

    Attributes:
        has_timed_out: Whether the iteration ended because reconnecting timed out.
        certificate_error: The latest reconnection attempt's error, if it was of this type.
        discarded_frame_count: How many video packets were discarded without being decoded.
    """

    def __init__(
        self,
        reader: InputContainer,
        interrupt_event: threading.Event,
        url: str,
        reconnect_timeout_seconds: float,
        log_warning: Callable[[str], None],
    ) -> None:
        super().__init__(reader, is_real_time=True)
        self.has_timed_out = False
        self.certificate_error: CertificateError | None = None
        self.discarded_frame_count = 0
        self._interrupt_event = interrupt_event
        self._url = url
        self._reconnect_timeout_seconds = reconnect_timeout_seconds
        self._log_warning = log_warning
        self._stream_types = _get_stream_types(reader)
        self._queue: collections.deque[Packet] = collections.deque()
        self._queue_semaphore = threading.Semaphore(0)
        # Two counters need no lock, because only one thread writes to either.
        self._enqueued_frame_count = 0
        self._dequeued_frame_count = 0
        self._timeline_end_seconds = Fraction(0)
        self._last_arrival_seconds = time.monotonic()

    def __iter__(self) -> Generator[Packet]:
        # Leaving the block joins the thread: FFmpeg must not be reading when its input is closed.
        with ThreadPoolExecutor(1) as executor:
            producer = executor.submit(self._read_connections)
            try:
                while not self._interrupt_event.is_set() and (not producer.done() or self._queue):
                    if self._queue_semaphore.acquire(timeout=POLL_INTERVAL_SECONDS):
                        yield self._dequeue_packet()
            finally:
                self._stop_event.set()
        producer.result()  # Raises the thread's exception, which would look like a normal end.

    def is_behind(self) -> bool:
        """Return True if newer frames are queued, so that the current one should be dropped."""
        if self.uses_arrival_times and self._dequeued_frame_count <= STARTUP_FRAMES:
            return False
        return self._count_queued_frames() > self._stream_types.count("video")

    def _count_queued_frames(self) -> int:
        return self._enqueued_frame_count - self._dequeued_frame_count

    def _dequeue_packet(self) -> Packet:
        packet = self._queue.popleft()
        if get_stream(packet).type == "video":
            self._dequeued_frame_count += 1
        return packet

    def _read_connections(self) -> None:
        reader: InputContainer | None = self.reader
        while reader is not None:
            self._enqueue_packets(reader)
            reader = self._reconnect()
            gc.collect()  # Closes earlier connections, which form cycles with their streams.

    def _enqueue_packets(self, reader: InputContainer) -> None:
        """Queue the packets of one connection, until it ends."""
        offset_seconds: Fraction | None = None
        is_discarding = False
        for packet in Demuxer(reader, self._stop_event, is_real_time=True):
            if offset_seconds is None:
                offset_seconds = self._compute_connection_offset(packet)
            self._append_to_timeline(packet, offset_seconds or Fraction(0))
            if get_stream(packet).type == "video":
                is_queue_full = self._count_queued_frames() > MAX_QUEUED_FRAMES
                is_discarding = is_queue_full or (is_discarding and not packet.is_keyframe)
                if is_discarding:
                    self.discarded_frame_count += 1
                    continue
                self._enqueued_frame_count += 1
            self._queue.append(packet)
            self._queue_semaphore.release()

    def _compute_connection_offset(self, first_packet: Packet) -> Fraction | None:
        """Return the seconds that put a connection after the previous one and the outage.

        The result is None if `first_packet` has no timestamp.
        """
        timestamp = get_decoding_timestamp(first_packet)
        if timestamp is None:
            return None
        start_seconds = self._timeline_end_seconds
        if start_seconds:
            start_seconds += Fraction(time.monotonic() - self._last_arrival_seconds)
        return start_seconds - timestamp * first_packet.time_base

    def _append_to_timeline(self, packet: Packet, offset_seconds: Fraction) -> None:
        shift_timestamps(packet, offset_seconds)
        end_ticks = (packet.pts or 0) + (packet.duration or 1)
        self._timeline_end_seconds = max(self._timeline_end_seconds, end_ticks * packet.time_base)
        self._last_arrival_seconds = time.monotonic()

    def _reconnect(self) -> InputContainer | None:
        """Connect with exponential backoff. Return None on a timeout, or if stopped."""
        if not self._reconnect_timeout_seconds or self._stop_event.is_set():
            return None
        self._log_warning("the connection has ended; reconnecting")
        deadline = time.monotonic() + self._reconnect_timeout_seconds
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while not self._stop_event.wait(backoff_seconds):
            reader = self._try_connect()
            if reader is not None:
                return reader
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0:
                self.has_timed_out = not self._stop_event.is_set()
                break
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS, remaining_seconds)
        return None

    def _try_connect(self) -> InputContainer | None:
        """Return a new connection, or None if it fails or has other streams than the first."""
        self.certificate_error = None
        try:
            reader = open_input(self._url, NETWORK_TIMEOUT_SECONDS)
            if _get_stream_types(reader) == self._stream_types:
                return reader
            reader.close()
        except CertificateError as error:
            self.certificate_error = error
        except av.FFmpegError:
            pass
        return None


def _get_stream_types(reader: InputContainer) -> list[str]:
    return [stream.type for stream in reader.streams]

"""Times the frames of an MJPEG camera by their arrival, because the format has no timestamps."""

import itertools
import statistics
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction

from dehazing.io.video.packets import Packet

UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe")
TIME_BASE = Fraction(1, 90_000)  # Seconds.
DEFAULT_FRAME_RATE = Fraction(25)  # Frames per second.
MAX_DELAYED_FRAMES = 128  # FFmpeg buffers up to 50 while it opens a connection.
MAX_MEASURED_FRAMES = 16
MAX_MEASURED_SECONDS = 1.0
MIN_INTERVAL_SECONDS = 0.004  # A frame that follows sooner was read from a buffer.
LONG_INTERVAL_SECONDS = 0.3  # From this interval up, an integer frame rate is too coarse.


def assign_arrival_times(
    packets: Iterable[Packet], get_time: Callable[[], float] = time.monotonic
) -> Generator[Packet]:
    """Yield `packets` with timestamps in TIME_BASE. `get_time` returns seconds.

    An output's header needs a frame rate, so the first packets are delayed while it is measured.
    They are spaced evenly, since some were buffered while the connection was opened. Each packet's
    duration is one frame at that nominal rate.
    """
    arrivals = ((packet, get_time()) for packet in packets)
    first_packets, measured_seconds = _read_first_packets(arrivals)
    duration = round(1 / (_estimate_frame_rate(measured_seconds) * TIME_BASE))
    pts = 0
    for index, packet in enumerate(first_packets):
        pts = index * duration
        yield _set_timing(packet, pts, duration)
    last_measured_pts = pts
    for packet, arrival_seconds in arrivals:
        elapsed_ticks = round((arrival_seconds - measured_seconds[-1]) / TIME_BASE)
        pts = max(last_measured_pts + elapsed_ticks, pts + 1)
        yield _set_timing(packet, pts, duration)


def _read_first_packets(
    arrivals: Iterator[tuple[Packet, float]],
) -> tuple[list[Packet], list[float]]:
    """Return the packets to delay, and the arrival times from the last buffered packet on."""
    packets: list[Packet] = []
    times: list[float] = []
    for packet, seconds in itertools.islice(arrivals, MAX_DELAYED_FRAMES):
        packets.append(packet)
        if len(times) == 1 and seconds - times[0] < MIN_INTERVAL_SECONDS:
            times.clear()
        times.append(seconds)
        if len(times) == MAX_MEASURED_FRAMES or seconds - times[0] >= MAX_MEASURED_SECONDS:
            break
    return packets, times


def _estimate_frame_rate(arrival_seconds: list[float]) -> Fraction:
    """Return an integer frame rate or, for a slow camera, one whose interval is n × 0.1 s."""
    intervals = [end - start for start, end in itertools.pairwise(arrival_seconds)]
    if not intervals:
        return DEFAULT_FRAME_RATE
    # The first interval began while the buffer was being read, so it is too short.
    mean_interval = max(statistics.mean(intervals[1:] or intervals), MIN_INTERVAL_SECONDS)
    if mean_interval < LONG_INTERVAL_SECONDS:
        return Fraction(round(1 / mean_interval))
    return Fraction(10, round(10 * mean_interval))


def _set_timing(packet: Packet, pts: int, duration: int) -> Packet:
    packet.time_base = TIME_BASE
    packet.pts = pts
    packet.dts = pts
    packet.duration = duration
    return packet

"""The frames of an MJPEG camera are timed by their arrival."""

import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from dehazing.io.video.arrival_times import TIME_BASE, assign_arrival_times


def compute_timing(arrival_seconds):
    """Return the timestamps in seconds and the nominal frame rate for these arrival times."""
    packets = [av.Packet(1) for _ in arrival_seconds]
    timed_packets = list(assign_arrival_times(packets, iter(arrival_seconds).__next__))
    nominal_rate = 1 / (timed_packets[0].duration * TIME_BASE)
    return [float(packet.pts * TIME_BASE) for packet in timed_packets], nominal_rate


@pytest.mark.parametrize("buffered_count", [0, 3, 25])
@pytest.mark.parametrize("rate", [Fraction(1, 5), Fraction(5, 2), 5, 12, 30, 60])
def test_arrival_times_determine_frame_rate_and_timestamps(rate, buffered_count):
    capture_seconds = np.arange(70) / float(rate)
    capture_seconds[50:] += 3  # The camera stalls.
    arrival_seconds = np.maximum(capture_seconds, float(buffered_count / rate))
    timestamps, nominal_rate = compute_timing(arrival_seconds)
    assert nominal_rate == rate
    assert timestamps == pytest.approx(capture_seconds, abs=1e-3)


@pytest.mark.parametrize("frame_count", [1, 200])
def test_simultaneous_arrivals_get_strictly_increasing_timestamps(frame_count):
    timestamps, nominal_rate = compute_timing([7.0] * frame_count)
    assert nominal_rate == 25
    assert len(set(timestamps)) == frame_count
    assert timestamps == sorted(timestamps)


@pytest.mark.parametrize(("suffix", "flag"), [("mp4", "--reconnect=0"), ("y4m", "--nolive")])
def test_mjpeg_recording_has_the_real_duration(
    tmp_path, hazy, dehaze, start_http_server, suffix, flag
):
    jpeg = cv2.imencode(".jpg", hazy[:80, :120])[1].tobytes()
    send_times = []

    def send_frames(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        handler.end_headers()
        for _ in range(10):
            send_times.append(time.monotonic())
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            handler.wfile.write(header.encode() + jpeg + b"\r\n")
            time.sleep(0.2)
        handler.wfile.write(b"--frame--\r\n")

    target = tmp_path / f"out.{suffix}"
    port = start_http_server(send_frames)
    status, _, messages = dehaze(f"http://127.0.0.1:{port}/video", "-o", target, flag)
    assert status == 0
    assert messages == ["10 frames dehazed, 0 dropped"]
    with av.open(target) as container:
        assert len(list(container.decode(video=0))) == 10
        expected_seconds = 10 * np.diff(send_times).mean()
        assert container.duration / av.time_base == pytest.approx(expected_seconds, rel=0.3)

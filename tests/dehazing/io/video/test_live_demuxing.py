"""Live sources and network outputs, against loopback servers that the tests start."""

import contextlib
import http.server
import itertools
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

import dehazing
from dehazing.io.video.live_demuxing import LiveDemuxer

DEHAZE_COMMAND = [sys.executable, "-m", "dehazing.cli.dehaze"]
SIGINT_EXIT_STATUS = 130
CHUNK_BYTES = 1316  # Seven MPEG-TS packets.
MEDIAMTX_CONFIG = """\
rtmp: no
hls: no
webrtc: no
srt: no
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
paths:
  all:
"""


def parse_frame_counts(output):
    """Return the numbers of written and dropped frames from the command's summary."""
    match = re.search(r"(\d+) frames dehazed, (\d+) dropped", output)
    return int(match[1]), int(match[2])


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_camera(clip, duration_seconds, connection_count=1):
    """Start a TCP server, and return its URL, which contains a password.

    It sends `clip` over `duration_seconds` to each of `connection_count` clients, and then closes.
    """
    chunks = [clip[offset : offset + CHUNK_BYTES] for offset in range(0, len(clip), CHUNK_BYTES)]
    server = socket.create_server(("127.0.0.1", 0))

    def serve_clients():
        with server, contextlib.suppress(OSError):
            for _ in range(connection_count):
                with server.accept()[0] as connection:
                    for chunk in chunks:
                        connection.sendall(chunk)
                        time.sleep(duration_seconds / len(chunks))

    threading.Thread(target=serve_clients, daemon=True).start()
    return f"tcp://me:secret@127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def start_process(tmp_path):
    """A function that starts a command in `tmp_path`. The process is killed after the test."""
    with contextlib.ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            stack.callback(process.kill)
            return process

        yield start


def test_source_is_reconnected_and_its_password_is_redacted(
    tmp_path, dehaze, encode_clip, decode_clip, assert_clip_is_dehazed
):
    target = tmp_path / "out.mp4"
    url = start_camera(encode_clip(25), duration_seconds=0.5, connection_count=3)
    status, _, messages = dehaze(url, "-o", target, "--reconnect=1")
    output = "\n".join(messages)
    assert status == 1
    assert output.count("reconnecting") == 3
    assert "no connection" in messages[-1]
    assert "secret" not in output
    written_count, dropped_count = parse_frame_counts(output)
    frames = decode_clip(target.read_bytes())
    assert len(frames) == written_count
    assert written_count + dropped_count == 75
    assert frames[-1].time > 3
    assert_clip_is_dehazed(frames)


@pytest.mark.parametrize(
    "url_template",
    [
        "rtsp://me:se@cret@{}/a",
        "http://{}/v?user=me&pwd=secret",
        "rtsp://{}/user=me_password=secret",
    ],
)
def test_refused_connection_is_reported_without_the_password(
    tmp_path, dehaze, closed_port, url_template
):
    url = url_template.format(f"127.0.0.1:{closed_port}")
    status, _, (message,) = dehaze(url, "-o", tmp_path / "out.mp4")
    assert status == 1
    assert "cret" not in message
    assert "127.0.0.1" in message
    assert not list(tmp_path.iterdir())


def test_frames_are_dropped_and_counted_if_dehazing_is_too_slow(
    tmp_path, dehaze, encode_clip, monkeypatch
):
    def return_frame_slowly(stream, frame):
        time.sleep(0.05)
        return frame

    monkeypatch.setattr(dehazing.Stream, "__call__", return_frame_slowly)
    url = start_camera(encode_clip(200), duration_seconds=1)
    status, _, messages = dehaze(url, "-o", tmp_path / "out.mkv", "--reconnect=0")
    written_count, dropped_count = parse_frame_counts(messages[-1])
    assert status == 0
    assert written_count + dropped_count == 200
    assert written_count > 0
    assert dropped_count > written_count


def test_sigint_finishes_the_recording(tmp_path, encode_clip, decode_clip):
    target = tmp_path / "out.mp4"
    url = start_camera(encode_clip(1500), duration_seconds=60)
    process = subprocess.Popen([*DEHAZE_COMMAND, url, "-o", target], stderr=subprocess.PIPE)
    while process.poll() is None and not list(tmp_path.iterdir()):
        time.sleep(0.1)
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    _, output = process.communicate(timeout=30)
    assert process.returncode == SIGINT_EXIT_STATUS
    assert list(tmp_path.iterdir()) == [target]
    written_count, _ = parse_frame_counts(output.decode())
    assert written_count > 0
    assert len(decode_clip(target.read_bytes())) == written_count


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_error_during_a_recording_keeps_the_written_frames(
    tmp_path, dehaze, encode_clip, decode_clip, monkeypatch, suffix
):
    frame_indices = itertools.count()
    dehaze_frame = dehazing.Stream.__call__

    def fail_after_ten_frames(stream, frame):
        if next(frame_indices) == 10:
            raise dehazing.DehazingError("broken")
        return dehaze_frame(stream, frame)

    monkeypatch.setattr(dehazing.Stream, "__call__", fail_after_ten_frames)
    target = tmp_path / f"out.{suffix}"
    url = start_camera(encode_clip(200), duration_seconds=8)
    status, _, messages = dehaze(url, "-o", target)
    assert status == 1
    assert "broken" in messages[-1]
    assert len(decode_clip(target.read_bytes())) == 10


def test_programming_error_in_the_reading_thread_is_raised(
    tmp_path, dehaze, encode_clip, monkeypatch
):
    monkeypatch.setattr(LiveDemuxer, "_reconnect", lambda _: 1 / 0)
    url = start_camera(encode_clip(5), duration_seconds=0)
    with pytest.raises(ZeroDivisionError):
        dehaze(url, "-o", tmp_path / "out.mp4", "--live")


def test_http_file_is_sent_to_tcp_without_dropped_frames(
    tmp_path, dehaze, encode_clip, decode_clip
):
    (tmp_path / "clip.mkv").write_bytes(encode_clip(30, "matroska"))
    received_clips = []

    def create_handler(*arguments):
        return http.server.SimpleHTTPRequestHandler(*arguments, directory=tmp_path)

    def receive_clip():
        connection, _ = tcp_server.accept()
        received_clips.append(connection.makefile("rb").read())

    with (
        http.server.HTTPServer(("127.0.0.1", 0), create_handler) as http_server,
        socket.create_server(("127.0.0.1", 0)) as tcp_server,
    ):
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        receiver = threading.Thread(target=receive_clip, daemon=True)
        receiver.start()
        source = f"http://127.0.0.1:{http_server.server_port}/clip.mkv"
        status, _, _ = dehaze(source, "-o", f"tcp://127.0.0.1:{tcp_server.getsockname()[1]}")
        assert status == 0
        receiver.join(30)
        http_server.shutdown()
    assert len(decode_clip(received_clips[0])) == 30


def test_output_is_posted_to_an_http_url(
    tmp_path, dehaze, encode_clip, decode_clip, start_http_server
):
    source = tmp_path / "clip.mkv"
    source.write_bytes(encode_clip(10, "matroska"))
    chunks = []
    received_event = threading.Event()

    def receive_chunked_body(handler):
        assert handler.command == "POST"
        while chunk_size := int(handler.rfile.readline(), 16):
            chunks.append(handler.rfile.read(chunk_size))
            handler.rfile.readline()  # The CRLF that ends the chunk.
        received_event.set()
        handler.send_response(204)
        handler.end_headers()

    port = start_http_server(receive_chunked_body)
    status, _, _ = dehaze(source, "-o", f"http://127.0.0.1:{port}/in")
    assert status == 0
    assert received_event.wait(30)
    assert len(decode_clip(b"".join(chunks))) == 10


@pytest.mark.parametrize("protocol", ["udp", "rtsp"])
def test_live_output_is_readable_by_a_second_process(
    tmp_path, encode_clip, decode_clip, assert_clip_is_dehazed, start_process, protocol
):
    port = find_free_port()
    if protocol == "udp":
        url = f"udp://127.0.0.1:{port}?localaddr=127.0.0.1"
    else:
        if not shutil.which("mediamtx"):
            pytest.skip("mediamtx is not installed")
        (tmp_path / "server.yml").write_text(MEDIAMTX_CONFIG.format(port=port))
        start_process("mediamtx", "server.yml")
        url = f"rtsp://127.0.0.1:{port}/camera"
        time.sleep(1)
    camera_url = start_camera(encode_clip(1500), duration_seconds=60)
    start_process(*DEHAZE_COMMAND, camera_url, "-o", url)
    target = tmp_path / "out.ts"
    receiver = None
    for _ in range(300):  # The receiver fails, and is restarted, until the sender has started.
        if receiver is None or receiver.poll() is not None:
            receiver = start_process(*DEHAZE_COMMAND, url, "-o", target, "--strength=0")
        if target.exists():
            break
        time.sleep(0.1)
    time.sleep(2)
    receiver.send_signal(signal.SIGINT)
    assert receiver.wait(30) == SIGINT_EXIT_STATUS
    assert_clip_is_dehazed(decode_clip(target.read_bytes()))

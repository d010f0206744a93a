"""Short videos and loopback servers for the tests of pipes and URLs."""

import contextlib
import http.server
import io
import socket
import threading

import av
import cv2
import numpy as np
import pytest

CLIP_FRAME_RATE = 25
SHUTDOWN_POLL_SECONDS = 0.02


@pytest.fixture(scope="session")
def clip_image(hazy):
    """The content of every frame of `encode_clip`: uint8 RGB of shape (80, 120, 3)."""
    return cv2.GaussianBlur(hazy[:80, :120], (0, 0), 1.5)


@pytest.fixture(scope="session")
def encode_clip(clip_image):
    """A function that returns the bytes of a video of `clip_image`."""

    def encode(frame_count, container_format="mpegts"):
        if container_format == "yuv4mpegpipe":
            codec, options = "rawvideo", {}
        else:
            codec, options = "libx264", {"g": "5", "tune": "zerolatency", "preset": "ultrafast"}
        height, width = clip_image.shape[:2]
        buffer = io.BytesIO()
        with av.open(buffer, "w", format=container_format) as container:
            stream = container.add_stream(
                codec, CLIP_FRAME_RATE, options, width=width, height=height
            )
            for _ in range(frame_count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(clip_image, "rgb24")))
            container.mux(stream.encode())
        return buffer.getvalue()

    return encode


@pytest.fixture(scope="session")
def decode_clip():
    """A function that returns the frames of a video's bytes."""

    def decode(content):
        with av.open(io.BytesIO(content)) as container:
            return list(container.decode(video=0))

    return decode


@pytest.fixture(scope="session")
def assert_clip_is_dehazed(clip_image):
    """A function that asserts that frames have more contrast than `clip_image`, and rising PTS."""

    def assert_dehazed(frames):
        assert frames[-1].to_ndarray(format="rgb24").std() > 1.3 * clip_image.std()
        assert all(np.diff([frame.pts for frame in frames]) > 0)

    return assert_dehazed


@pytest.fixture
def start_http_server():
    """A function that starts a server for the test's duration, and returns its port.

    The server calls `respond` with the BaseHTTPRequestHandler of each GET or POST.
    """
    with contextlib.ExitStack() as stack:

        def start(respond, tls_context=None):
            class Handler(http.server.BaseHTTPRequestHandler):
                do_GET = respond
                do_POST = respond

                def log_message(self, *arguments):
                    """Keep standard error free for the command's messages."""

            server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
            if tls_context:
                server.socket = tls_context.wrap_socket(server.socket, server_side=True)
            threading.Thread(
                target=server.serve_forever, args=[SHUTDOWN_POLL_SECONDS], daemon=True
            ).start()
            stack.callback(server.shutdown)
            return server.server_port

        yield start


@pytest.fixture
def closed_port():
    """A loopback port that is reserved but not listening, so that connections are refused."""
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]

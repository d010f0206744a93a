"""Measures `dehaze` on a pipe (frame rate and latency) and on a live source (memory over time)."""

import contextlib
import mmap
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import av
import cv2
from timing import make_hazy_photo, measure_median_seconds, print_header, print_row

import dehazing

DEHAZE_PROGRAM = Path(sys.executable).with_name("dehaze")
PIPE_WIDTH = 1920
PIPE_HEIGHT = 1080
PAN_PIXELS_PER_FRAME = 8
WARMUP_FRAMES = 5
CAMERA_WIDTH = 320
CAMERA_HEIGHT = 180
CAMERA_FRAME_RATE = 5  # Frames per second.
CAMERA_MINUTES = 10
CAMERA_CONNECTION_COUNT = 4


def create_y4m_frames(frame_count: int, is_panning: bool) -> list[bytes]:
    """Return 4:2:0 frames of a hazy scene, each with its Y4M frame header."""
    panorama = make_hazy_photo(PIPE_WIDTH + PAN_PIXELS_PER_FRAME * frame_count, PIPE_HEIGHT)
    frames = []
    for index in range(frame_count):
        left = PAN_PIXELS_PER_FRAME * index if is_panning else 0
        yuv = cv2.cvtColor(panorama[:, left : left + PIPE_WIDTH], cv2.COLOR_RGB2YUV_I420)
        frames.append(b"FRAME\n" + yuv.tobytes())
    return frames


def measure_pipe(model_name: str, frames: list[bytes]) -> tuple[float, float]:
    """Return the frames per second, and the median seconds from a frame's input to its output."""
    command = [DEHAZE_PROGRAM, "-", "-o", "-", "--format=y4m", f"--model={model_name}", "--native"]
    send_times = []
    receive_times = []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:

        def send_frames() -> None:
            process.stdin.write(f"YUV4MPEG2 W{PIPE_WIDTH} H{PIPE_HEIGHT} F30:1 Ip C420\n".encode())
            for frame in frames:
                process.stdin.write(frame)
                send_times.append(time.perf_counter())
            process.stdin.close()

        threading.Thread(target=send_frames).start()
        process.stdout.readline()  # The Y4M header.
        while process.stdout.read(len(frames[0])):
            receive_times.append(time.perf_counter())
    latencies = [end - start for start, end in zip(send_times, receive_times, strict=True)]
    measured_times = receive_times[WARMUP_FRAMES:]
    frame_rate = (len(measured_times) - 1) / (measured_times[-1] - measured_times[0])
    return frame_rate, statistics.median(latencies[WARMUP_FRAMES:])


def benchmark_pipes() -> None:
    """Print the frame rate and the latency for each model and scene."""
    print_header(
        "Raw 1080p through a pipe", "Model", "Scene", "Frames per second", "Latency in frames"
    )
    # The baseline is dcp at full resolution. In a pipe it, too, is estimated on a quarter of the
    # pixels of every sixth frame.
    dcp = dehazing.load("dcp")
    frame = make_hazy_photo(PIPE_WIDTH, PIPE_HEIGHT)
    seconds = measure_median_seconds({"dcp": lambda: dcp(frame)}, 9)["dcp"]
    print_row(["dcp on every pixel, with no pipe", "", f"{1 / seconds:.1f}", ""])
    for model_name, is_panning, frame_count in [
        ("dcp", True, 30),
        ("hazefield", True, 90),
        ("hazefield", False, 90),
    ]:
        frames = create_y4m_frames(frame_count, is_panning)
        frame_rate, latency_seconds = measure_pipe(model_name, frames)
        scene = "Panning" if is_panning else "Still"
        print_row([model_name, scene, f"{frame_rate:.1f}", f"{latency_seconds * frame_rate:.1f}"])


def serve_camera(server: socket.socket) -> None:
    """Send MPEG-TS in real time for CAMERA_MINUTES, divided among successive connections."""
    frame = av.VideoFrame.from_ndarray(make_hazy_photo(CAMERA_WIDTH, CAMERA_HEIGHT), "rgb24")
    frames_per_connection = 60 * CAMERA_MINUTES * CAMERA_FRAME_RATE // CAMERA_CONNECTION_COUNT
    for _ in range(CAMERA_CONNECTION_COUNT):
        with (
            server.accept()[0] as connection,
            av.open(connection.makefile("wb", buffering=0), "w", "mpegts") as container,
        ):
            stream = container.add_stream(
                "libx264",
                CAMERA_FRAME_RATE,
                {"tune": "zerolatency"},
                width=CAMERA_WIDTH,
                height=CAMERA_HEIGHT,
            )
            for index in range(frames_per_connection):
                frame.pts = index
                container.mux(stream.encode(frame))
                time.sleep(1 / CAMERA_FRAME_RATE)


def benchmark_live_memory(output_directory: Path) -> None:
    """Print the resident memory of a recording once a minute."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        camera = threading.Thread(target=serve_camera, args=[server])
        camera.start()
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        process = subprocess.Popen([DEHAZE_PROGRAM, url, "-o", output_directory / "recording.ts"])
        title = f"Memory on a live source with {CAMERA_CONNECTION_COUNT - 1} disconnections"
        print_header(title, "Minute", "MB")
        for minute in range(1, CAMERA_MINUTES + 1):
            time.sleep(60)
            with contextlib.suppress(OSError):  # Only Linux has this file.
                resident_pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                print_row([minute, round(resident_pages * mmap.PAGESIZE / 1e6)])
        camera.join()
        process.terminate()
        process.wait()


if __name__ == "__main__":
    benchmark_pipes()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_live_memory(Path(temporary_directory))

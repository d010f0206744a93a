"""--cluster, on Ray nodes that these tests start on loopback."""

import concurrent.futures
import contextlib
import ipaddress
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from dehazing.batch.ray_session import configure_ray

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PHOTO_COUNT = 8
TIMEOUT_SECONDS = 180
POLL_INTERVAL_SECONDS = 0.1  # A worker's first task, which loads the model, takes longer.
BUSY_WORKER_TITLE = "ray::_run_task"


@pytest.fixture(autouse=True)
def _write_inputs(in_tmp_path, hazy):
    for index in range(PHOTO_COUNT):
        Image.fromarray(hazy[:, index:][:, :100]).save(f"in/{index}.jpg")
    Image.fromarray(np.array([[0, 255]], np.uint8)).save("mask.png")


@pytest.fixture
def two_node_address(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with configure_ray():
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False)
            yield cluster.address
        finally:
            cluster.shutdown()


@pytest.fixture
def start_dehaze(field_model_path):
    """A function that runs `dehaze` in another process, and returns the future of its result."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:

        def start(*arguments):
            command = [sys.executable, "-m", "dehazing.cli.dehaze", f"--model={field_model_path}"]
            options = {"capture_output": True, "text": True, "timeout": TIMEOUT_SECONDS}
            return pool.submit(subprocess.run, [*command, *arguments], **options)

        yield start


def poll_descendants(run):
    """Yield each descendant of this process with its command line, again until `run` is done."""
    while not run.done():
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                yield process, " ".join(process.cmdline())
        time.sleep(POLL_INTERVAL_SECONDS)


def test_two_nodes_write_the_same_bytes_despite_a_killed_worker(
    two_node_address, start_dehaze, dehaze_synthetic, write_video, read_tree
):
    write_video("in/clip.mp4")
    Path("in/0.xmp").write_text("ratings")
    Path("in/broken.jpg").write_text("junk")
    flags = ["--mask=mask.png", "--transmission"]
    run = start_dehaze("in", "-o", "cluster", f"--cluster={two_node_address}", *flags)
    raylet_pids = set()
    killed_pid = None
    for process, command_line in poll_descendants(run):
        with contextlib.suppress(psutil.NoSuchProcess):
            # A worker's child has the worker's title until it calls exec.
            if command_line.startswith(BUSY_WORKER_TITLE) and process.parent().name() == "raylet":
                raylet_pids.add(process.ppid())
                if killed_pid is None:
                    process.kill()
                    killed_pid = process.pid
    assert killed_pid is not None
    assert len(raylet_pids) == 2
    assert run.result().stdout.startswith(f"{PHOTO_COUNT + 1} dehazed, 0 up to date, 1 failed")
    (error,) = (line for line in run.result().stderr.splitlines() if line.startswith("error:"))
    assert "broken.jpg" in error
    dehaze_synthetic("in", "-o", "plain", *flags)
    assert read_tree("cluster") == read_tree("plain")

    start_dehaze(
        "in", "-o", "cluster_frames", f"--cluster={two_node_address}", "--sequence"
    ).result()
    dehaze_synthetic("in", "-o", "plain_frames", "--sequence")
    assert read_tree("cluster_frames") == read_tree("plain_frames")


def test_local_cluster_stays_on_loopback_without_a_dashboard(
    start_dehaze, dehaze_synthetic, read_tree
):
    run = start_dehaze("in", "-o", "cluster", "--cluster=local", "--together")
    hosts = set()
    for process, command_line in poll_descendants(run):
        assert "dashboard/dashboard.py" not in command_line  # It would query metadata services.
        with contextlib.suppress(psutil.Error):
            for connection in process.net_connections():
                hosts |= {address.ip for address in (connection.laddr, connection.raddr) if address}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts
    assert (run.result().returncode, run.result().stderr) == (0, "")
    dehaze_synthetic("in", "-o", "plain", "--together")
    assert read_tree("cluster") == read_tree("plain")


def test_missing_extra_is_named(dehaze_synthetic, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    status, _, (error,) = dehaze_synthetic("in", "--cluster=local")
    assert status == 1
    assert "dehazing[ray]" in error


def test_unreachable_cluster_is_reported_at_once(dehaze_synthetic):
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reservation.getsockname()[1]}"
        status, _, (error,) = dehaze_synthetic("in", f"--cluster={address}")
    assert status == 1
    assert f"{address}: cannot connect" in error

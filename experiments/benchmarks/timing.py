"""Test images, timers and Markdown tables for the benchmark and experiment scripts."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping

import cv2
import numpy as np

from dehazing.datasets.benchmarks import load_motorcycle_example

MAX_GRAIN_LEVELS = 6
SENSOR_NOISE_SIGMA_LEVELS = 3

type Task = Callable[[], object]


def make_hazy_photo(width: int, height: int) -> np.ndarray:
    """Return the demo scene as H×W×3 uint8, with grain, so that it compresses like a real photo."""
    rng = np.random.default_rng(0)
    grain = rng.integers(0, MAX_GRAIN_LEVELS + 1, (height, width), np.uint8)
    return cv2.add(_resize_demo_scene(width, height), cv2.merge([grain] * 3))


def make_noisy_photo(width: int, height: int) -> np.ndarray:
    """Return the demo scene as H×W×3 uint8, with Gaussian noise of `SENSOR_NOISE_SIGMA_LEVELS`."""
    photo = _resize_demo_scene(width, height)
    rng = np.random.default_rng(0)
    noise = SENSOR_NOISE_SIGMA_LEVELS * rng.standard_normal(photo.shape, np.float32)
    return cv2.add(photo, noise, dtype=cv2.CV_8U)


def measure_median_seconds(tasks: Mapping[str, Task], round_count: int) -> dict[str, float]:
    """Return each task's median wall time over `round_count` rounds, after one warm-up round.

    The tasks are interleaved, so that changes in the machine's load affect them equally.
    """
    durations: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(1 + round_count):
        for name, task in tasks.items():
            start_time = time.perf_counter()
            task()
            durations[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(seconds[1:]) for name, seconds in durations.items()}


def print_header(title: str, *headings: str) -> None:
    """Print a title and the header of a Markdown table."""
    print(f"\n{title}\n")
    print_row(headings)
    print_row("---" for _ in headings)


def print_row(cells: Iterable[object]) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _resize_demo_scene(width: int, height: int) -> np.ndarray:
    hazy = load_motorcycle_example().hazy
    return cv2.resize(hazy, (width, height), interpolation=cv2.INTER_CUBIC)

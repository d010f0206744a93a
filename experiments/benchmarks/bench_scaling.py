"""Measures how the time of planning and of --together's matching grows with the file count.

It also measures the memory that planning a million files takes.
"""

import functools
import itertools
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from timing import Task, make_hazy_photo, print_header, print_row

import dehazing
from dehazing.batch.jobs import Job
from dehazing.batch.planning import PlanOptions, open_plan, plan_jobs
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.set_matching import extract_features, match_estimates

SCALE_FACTOR = 10
ROUND_COUNT = 3
FILE_BYTES = 20_000
LINKS_PER_DIRECTORY = 3
PHOTO_WIDTH_PIXELS = 640
PHOTO_HEIGHT_PIXELS = 480
MAX_SHIFT_PIXELS = 12  # Between hand-held photos of one view.
EXPOSURE_GAIN_RANGE = (0.85, 1)
NOISE_SIGMA_LEVELS = 2
MEMORY_FILE_COUNTS = (10_000, 1_000_000)
FILES_PER_DIRECTORY = 1000
KIBIBYTES_PER_MEGABYTE = 10**6 / 1024


def prepare_equal_sizes(directory: Path, file_count: int) -> Task:
    """Return a task that plans a rerun whose files all have one size, as uncompressed TIFFs do."""
    rng = np.random.default_rng(0)
    for name in ("in", "out"):
        (directory / name).mkdir()
        for index in range(file_count):
            (directory / name / f"{index}.tif").write_bytes(rng.bytes(FILE_BYTES))
    return functools.partial(plan_jobs, [directory / "in"], directory / "out")


def prepare_linked_directories(directory: Path, file_count: int) -> Task:
    """Return a task that plans directories that each have one photo, and links to the next ones."""
    for index in range(file_count):
        (directory / f"in/{index}").mkdir(parents=True)
        (directory / f"in/{index}/photo.jpg").touch()
    for index, step in itertools.product(range(file_count), range(1, LINKS_PER_DIRECTORY + 1)):
        (directory / f"in/{index}/link{step}").symlink_to(f"../{(index + step) % file_count}")
    return functools.partial(plan_jobs, [directory / "in"], directory / "out")


def prepare_one_view(_: Path, file_count: int) -> Task:
    """Return a task that matches photos of one view, with varied framing, exposure and noise."""
    rng = np.random.default_rng(0)
    model = dehazing.load()
    scene = make_hazy_photo(
        PHOTO_WIDTH_PIXELS + MAX_SHIFT_PIXELS, PHOTO_HEIGHT_PIXELS + MAX_SHIFT_PIXELS
    )
    photo_features = []
    for top, left in rng.integers(0, MAX_SHIFT_PIXELS, (file_count, 2)):
        crop = scene[top : top + PHOTO_HEIGHT_PIXELS, left : left + PHOTO_WIDTH_PIXELS]
        gain = rng.uniform(*EXPOSURE_GAIN_RANGE)
        noise = rng.normal(0, NOISE_SIGMA_LEVELS, crop.shape)
        photo = cv2.convertScaleAbs(gain * crop + noise)
        photo_features.append(extract_features(model.estimator, prepare_image(photo), Controls()))
    return functools.partial(match_estimates, photo_features)


def measure_cpu_seconds(task: Task) -> float:
    """Run `task` once, and return the CPU time of all the process's threads."""
    start_time = time.process_time()
    task()
    return time.process_time() - start_time


def create_tree(directory: Path, file_count: int) -> None:
    """Create empty photos: half in `directory` itself, and half in its subdirectories."""
    for index in range(file_count // 2):
        subdirectory = directory / f"flight_{index // FILES_PER_DIRECTORY}"
        if index % FILES_PER_DIRECTORY == 0:
            subdirectory.mkdir(parents=True)
        for parent in (directory, subdirectory):
            (parent / f"DJI_{index:07}.jpg").touch(exist_ok=False)


def stream_plan(directory: Path) -> tuple[int, float, float]:
    """Plan as `dehaze` does, and return the job count, CPU seconds and the process's peak MB."""
    start_time = time.process_time()
    with open_plan([directory / "in"], PlanOptions(directory / "out")) as planner:
        job_count = sum(1 for entry in planner.iterate_entries() if isinstance(entry, Job))
    # ru_maxrss would include the peak of the parent process.
    (peak_kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    peak_megabytes = int(peak_kibibytes) / KIBIBYTES_PER_MEGABYTE
    return job_count, time.process_time() - start_time, peak_megabytes


def print_planning_memory() -> None:
    """Print the peak resident memory of a new process that plans each of MEMORY_FILE_COUNTS."""
    print_header("Planning a tree", "Jobs", "CPU seconds", "Peak MB, with imports")
    for file_count in MEMORY_FILE_COUNTS:
        with (
            tempfile.TemporaryDirectory() as directory,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            create_tree(Path(directory, "in"), file_count)
            job_count, seconds, megabytes = pool.submit(stream_plan, Path(directory)).result()
        print_row([f"{job_count:,}", f"{seconds:.1f}", f"{megabytes:.0f}"])


def main() -> None:
    """Print each task's time at its file count, and at `SCALE_FACTOR` times that."""
    cases = [
        ("Planning, with outputs of the inputs' size", prepare_equal_sizes, 1000),
        ("Planning, with linked directories", prepare_linked_directories, 200),
        ("Matching photos of one view", prepare_one_view, 10),
        ("Matching photos of one view", prepare_one_view, 30),
    ]
    print_header("CPU seconds", "Task", "Files", "Time", f"With {SCALE_FACTOR}× the files", "Ratio")
    for title, prepare_task, file_count in cases:
        with (
            tempfile.TemporaryDirectory() as small_directory,
            tempfile.TemporaryDirectory() as large_directory,
        ):
            small_task = prepare_task(Path(small_directory), file_count)
            large_task = prepare_task(Path(large_directory), SCALE_FACTOR * file_count)
            durations = [
                (measure_cpu_seconds(small_task), measure_cpu_seconds(large_task))
                for _ in range(ROUND_COUNT)
            ]
        small_seconds, large_seconds = np.median(durations, axis=0)
        times = (f"{small_seconds:.3f}", f"{large_seconds:.3f}")
        print_row([title, file_count, *times, f"{large_seconds / small_seconds:.1f}"])
    print_planning_memory()


if __name__ == "__main__":
    main()

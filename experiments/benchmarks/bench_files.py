"""Measures the time, memory and flicker of `dehaze` on photos, directories and video."""

import compileall
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import plain_copy
from input_files import (
    LARGE_SIZE,
    write_copies,
    write_hazy_photo,
    write_noisy_photo,
    write_panning_video,
    write_profiled_photo,
    write_raw_photo,
)
from timing import Task, make_hazy_photo, measure_median_seconds, print_header, print_row

import dehazing
from dehazing.imaging import colour
from dehazing.models.model_files import list_model_names
from dehazing.photos import dehaze_photo, read_photo, write_photo

DISPLAY_P3_PRIMARIES = 12  # The CICP code.
DISPLAY_P3 = colour.ColourSpace.from_cicp(DISPLAY_P3_PRIMARIES, colour.SRGB_CURVE)
LINEAR_BT2020 = colour.ColourSpace.from_cicp(colour.BT2020, colour.LINEAR)
VIDEO_CRF = "18"  # The default of `dehaze`.
VIDEO_PRESET = "faster"  # The default of `dehaze`.
MODEL_COMPARISON_SIZES = [(256, 256), (1920, 1080), LARGE_SIZE]
FLICKER_FRAME_COUNT = 90
FLICKER_NOISE_SIGMA_LEVELS = 4

DEHAZE_COMMAND = [Path(sys.executable).with_name("dehaze"), "--overwrite"]
COPY_COMMAND = [sys.executable, plain_copy.__file__]
# A child inherits its parent's peak RSS, so this small process starts the measured command.
PRINT_PEAK_KIB_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class LargePhotos(NamedTuple):
    """The 24-megapixel files that both the time and the memory table use."""

    jpeg: Path
    linear_tiff: Path
    raw: Path


def write_large_photos(directory: Path) -> LargePhotos:
    """Write the 24-megapixel files to `directory`."""
    return LargePhotos(
        jpeg=write_hazy_photo(directory / "24mp.jpg", *LARGE_SIZE),
        linear_tiff=write_profiled_photo(directory / "linear.tif", LINEAR_BT2020, np.uint16),
        raw=write_raw_photo(directory / "raw.dng"),
    )


def run_process(*command: str | Path) -> str:
    """Run `command`, and return its standard output."""
    arguments = list(map(os.fspath, command))
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def get_output_path(source: Path) -> Path:
    """Return the path, beside `source`, to which the measured commands write."""
    return source.with_name(f"out_{source.name}".replace(".dng", ".tif"))


def print_comparison(title: str, dehaze: Task, copy: Task, round_count: int) -> None:
    """Print a row with the times of both tasks, and their ratio."""
    seconds = measure_median_seconds({"dehaze": dehaze, "copy": copy}, round_count)
    ratio = seconds["dehaze"] / seconds["copy"]
    print_row([title, f"{seconds['dehaze']:.2f}", f"{seconds['copy']:.2f}", f"{ratio:.2f}"])


def print_command_comparison(title: str, source: Path, round_count: int, *flags: str) -> None:
    """Print a row that compares `dehaze` with `plain_copy.py` on `source`."""
    target = get_output_path(source)
    dehaze = functools.partial(run_process, *DEHAZE_COMMAND, source, "-o", target, *flags)
    copy = functools.partial(run_process, *COPY_COMMAND, source, target, VIDEO_CRF, VIDEO_PRESET)
    print_comparison(f"{title}, command", dehaze, copy, round_count)


def print_api_comparison(title: str, source: Path, round_count: int) -> None:
    """Print a row that compares the Python API with a plain copy, both in this process."""
    model = dehazing.load()
    target = get_output_path(source)

    def dehaze_file() -> None:
        write_photo(dehaze_photo(model, read_photo(source), in_place=True), target)

    copy = functools.partial(plain_copy.copy_photo, source, target)
    print_comparison(f"{title}, Python", dehaze_file, copy, round_count)


def print_file_times(directory: Path, large_photos: LargePhotos) -> None:
    """Print the time for each type of input, with default flags unless a row names one."""
    tiny_jpeg = write_hazy_photo(directory / "tiny.jpg", 64, 64)
    small_jpeg = write_hazy_photo(directory / "small.jpg", 1024, 768)
    noisy_jpeg = write_noisy_photo(directory / "noisy.jpg")
    p3_jpeg = write_profiled_photo(directory / "p3.jpg", DISPLAY_P3, np.uint8)
    large_jpegs = write_copies(directory / "large", large_photos.jpeg, 100)
    video = write_panning_video(directory / "1080.mp4", 1920, 1080, 5)
    video_10_bit = write_panning_video(directory / "10.mp4", 1920, 1080, 5, "yuv420p10le")
    print_header("Seconds, file to file", "Input", "Dehazing", "Decode and encode only", "Ratio")
    for title, source, round_count, *flags in [
        ("64×64 JPEG", tiny_jpeg, 9),
        ("1024×768 JPEG", small_jpeg, 9),
        ("24-megapixel JPEG with grain", large_photos.jpeg, 9),
        ("The same with --denoise=0", large_photos.jpeg, 9, "--denoise=0"),
        ("The same in Display P3", p3_jpeg, 9),
        ("The same as a 16-bit linear TIFF", large_photos.linear_tiff, 2),
        ("The same as RAW, to TIFF", large_photos.raw, 2),
        ("24-megapixel JPEG with colour noise", noisy_jpeg, 7),
        ("100 24-megapixel JPEGs with grain", large_jpegs, 1),
        ("5 s of 1080p video", video, 2),
        ("The same at 10 bits", video_10_bit, 1),
    ]:
        print_command_comparison(title, source, round_count, *flags)
    print_api_comparison("24-megapixel JPEG with grain", large_photos.jpeg, round_count=9)


def print_model_times(directory: Path) -> None:
    """Print every model's time for one JPEG of each of `MODEL_COMPARISON_SIZES`."""
    model_names = list_model_names()
    print_header("Seconds for one JPEG through the command", "Size", "Plain copy", *model_names)
    for width, height in MODEL_COMPARISON_SIZES:
        source = write_hazy_photo(directory / "sized.jpg", width, height)
        commands = {"copy": [*COPY_COMMAND, source, get_output_path(source)]}
        for name in model_names:
            commands[name] = [*DEHAZE_COMMAND, source, f"--model={name}"]
        tasks = {
            name: functools.partial(run_process, *command) for name, command in commands.items()
        }
        durations = measure_median_seconds(tasks, round_count=2).values()
        print_row([f"{width}×{height}", *(f"{seconds:.2f}" for seconds in durations)])


def print_peak_memory(directory: Path, large_photos: LargePhotos) -> None:
    """Print the peak resident memory of `dehaze` for inputs of increasing size."""
    small_jpeg = write_hazy_photo(directory / "small.jpg", 1024, 768)
    sources = {
        "24-megapixel JPEG": large_photos.jpeg,
        "24-megapixel 16-bit linear TIFF": large_photos.linear_tiff,
        "24-megapixel RAW": large_photos.raw,
        "240-megapixel JPEG": write_hazy_photo(directory / "240mp.jpg", 20_000, 12_000),
        "100 files of 1024×768": write_copies(directory / "hundred", small_jpeg, 100),
        "1,000 files of 1024×768": write_copies(directory / "thousand", small_jpeg, 1000),
        "10 s of 640×360 video": write_panning_video(directory / "short.mp4", 640, 360, 10),
        "100 s of 640×360 video": write_panning_video(directory / "long.mp4", 640, 360, 100),
    }
    print_header("Peak memory of the command", "Input", "MB")
    for title, source in sources.items():
        command = [*DEHAZE_COMMAND, source, "-o", get_output_path(source)]
        peak_kib = int(run_process(sys.executable, "-c", PRINT_PEAK_KIB_SCRIPT, *command))
        print_row([title, round(peak_kib * 1024 / 1e6)])


def print_flicker() -> None:
    """Print the mean brightness change between frames, with and without the temporal filter."""
    model = dehazing.load()
    scene = make_hazy_photo(1280, 720)
    rng = np.random.default_rng(0)
    dehazers = {"Each frame alone": model, "Stream": dehazing.Stream(model)}
    mean_levels: dict[str, list[float]] = {name: [] for name in dehazers}
    for _ in range(FLICKER_FRAME_COUNT):
        noise = FLICKER_NOISE_SIGMA_LEVELS * rng.standard_normal(scene.shape, np.float32)
        frame = np.clip(scene + noise, 0, 255).round().astype(np.uint8)
        for name, dehaze in dehazers.items():
            mean_levels[name].append(dehaze(frame).mean())
    title = f"Flicker on a still scene, noise σ = {FLICKER_NOISE_SIGMA_LEVELS}"
    print_header(title, "Method", "Mean change, in levels")
    for name, levels in mean_levels.items():
        print_row([name, f"{np.abs(np.diff(levels)).mean():.3f}"])


def main() -> None:
    """Print all the tables."""
    compileall.compile_dir(Path(dehazing.__file__).parent, quiet=1)  # As installing a wheel does.
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        large_photos = write_large_photos(directory)
        print_file_times(directory, large_photos)
        print_model_times(directory)
        print_peak_memory(directory, large_photos)
    print_flicker()


if __name__ == "__main__":
    main()

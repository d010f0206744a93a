"""Times every model from array to array, against the dark channel prior and a plain copy."""

import functools
from collections.abc import Mapping

import cv2
import numpy as np
from timing import make_hazy_photo, measure_median_seconds, print_header, print_row

import dehazing
from dehazing.evaluation.results import Dehazer
from dehazing.models.model_files import list_model_names

IMAGE_SIZES = [(256, 256), (620, 460), (640, 480), (1920, 1080), (3840, 2160), (6000, 4000)]
MAX_SMALL_WIDTH_PIXELS = 1000
SMALL_IMAGE_ROUND_COUNT = 25
LARGE_IMAGE_ROUND_COUNT = 7
SLOW_MODEL_ROUND_COUNT = 2

# The usual parameters of He et al.'s dark channel prior.
PATCH_SIZE_PIXELS = 15
PIXELS_PER_AIRLIGHT_SAMPLE = 1000
HAZE_REMOVAL_FRACTION = 0.95
GUIDED_FILTER_SIZE_PIXELS = 121
GUIDED_FILTER_EPSILON = 1e-4
MIN_TRANSMISSION = 0.1


def dehaze_with_plain_opencv(image: np.ndarray) -> np.ndarray:
    """Apply a typical implementation of the dark channel prior, from H×W×3 uint8 to the same.

    It is the baseline for the `dcp` model's speed, so it shares no code with the package.
    """
    hazy = image.astype(np.float32) / 255
    pixels = hazy.reshape(-1, 3)
    sample_count = len(pixels) // PIXELS_PER_AIRLIGHT_SAMPLE
    haziest_indices = np.argpartition(_compute_dark_channel(hazy).ravel(), -sample_count)
    airlight = pixels[haziest_indices[-sample_count:]].mean(axis=0)

    coarse_transmission = 1 - HAZE_REMOVAL_FRACTION * _compute_dark_channel(hazy / airlight)
    guide = cv2.cvtColor(hazy, cv2.COLOR_RGB2GRAY)
    transmission = np.maximum(_apply_guided_filter(guide, coarse_transmission), MIN_TRANSMISSION)
    clear = (hazy - airlight) / transmission[..., None] + airlight
    return (np.clip(clear, 0, 1) * 255 + 0.5).astype(np.uint8)


def _compute_dark_channel(image: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(image)
    kernel = np.ones((PATCH_SIZE_PIXELS, PATCH_SIZE_PIXELS), np.uint8)
    return cv2.erode(cv2.min(cv2.min(red, green), blue), kernel)


def _apply_guided_filter(guide: np.ndarray, source: np.ndarray) -> np.ndarray:
    guide_mean = _apply_box_filter(guide)
    source_mean = _apply_box_filter(source)
    covariance = _apply_box_filter(guide * source) - guide_mean * source_mean
    variance = _apply_box_filter(guide * guide) - guide_mean**2
    slope = covariance / (variance + GUIDED_FILTER_EPSILON)
    intercept = source_mean - slope * guide_mean
    return _apply_box_filter(slope) * guide + _apply_box_filter(intercept)


def _apply_box_filter(plane: np.ndarray) -> np.ndarray:
    return cv2.boxFilter(plane, -1, (GUIDED_FILTER_SIZE_PIXELS, GUIDED_FILTER_SIZE_PIXELS))


def time_dehazers(
    dehazers: Mapping[str, Dehazer], image: np.ndarray, round_count: int
) -> dict[str, float]:
    """Return each dehazer's median time in seconds, on an H×W×3 uint8 `image`."""
    tasks = {name: functools.partial(dehaze, image) for name, dehaze in dehazers.items()}
    return measure_median_seconds(tasks, round_count)


def format_milliseconds(seconds: float) -> str:
    """Format a duration in milliseconds, with a second decimal below 1 ms."""
    milliseconds = 1000 * seconds
    return f"{milliseconds:.2f}" if milliseconds < 1 else f"{milliseconds:.1f}"


def main() -> None:
    """Print a row of times for each of `IMAGE_SIZES`."""
    fast_dehazers = {
        "copy": np.copy,
        "plain OpenCV": dehaze_with_plain_opencv,
        "dcp": dehazing.load("dcp", native=True),
        "hazefield": dehazing.load("hazefield"),
    }
    slow_dehazers = {
        name: dehazing.load(name) for name in list_model_names() if name not in fast_dehazers
    }
    headings = (*fast_dehazers, *slow_dehazers, "dcp ÷ hazefield", "hazefield ÷ copy")
    print_header("Milliseconds, array to array", "Size", *headings)
    for width, height in IMAGE_SIZES:
        image = make_hazy_photo(width, height)
        is_small = width <= MAX_SMALL_WIDTH_PIXELS
        round_count = SMALL_IMAGE_ROUND_COUNT if is_small else LARGE_IMAGE_ROUND_COUNT
        seconds = time_dehazers(fast_dehazers, image, round_count)
        seconds |= time_dehazers(slow_dehazers, image, SLOW_MODEL_ROUND_COUNT)
        print_row(
            [
                f"{width}×{height}",
                *map(format_milliseconds, seconds.values()),
                f"{seconds['dcp'] / seconds['hazefield']:.1f}",
                f"{seconds['hazefield'] / seconds['copy']:.1f}",
            ]
        )


if __name__ == "__main__":
    main()

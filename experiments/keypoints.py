"""Keypoint matching before and after dehazing (DR-Net, section IV-D).

Each photo is paired with a warped, noisy copy. The two are dehazed separately, and a SIFT match
is correct if it passes the ratio test and agrees with the homography.
"""

from pathlib import Path

import cv2
import numpy as np
from absl import flags
from benchmarks.timing import print_header, print_row

import dehazing
from dehazing.app import runner
from dehazing.imaging.pixels import downscale_image, from_float, to_float, to_luma, to_uint8
from dehazing.io.paths import list_files
from dehazing.photos import read_rgb

MAX_PHOTO_PIXELS = 640 * 480
MAX_DISTANCE_RATIO = 0.75  # Lowe's ratio test.
TOLERANCE_PIXELS = 3
MAX_CORNER_SHIFT = 0.2  # Of a side.
NOISE_SIGMA = 2 / 255  # On the 0-1 scale.

FLAGS = flags.FlagValues()
flags.DEFINE_list("model", [], "Names, model files or workdirs.", FLAGS)
flags.DEFINE_string("hazy", None, "A directory of hazy photos.", FLAGS)


def synthesize_view(photo: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a closer, oblique view of an H×W×3 uint8 `photo`, and the 3×3 homography to it."""
    size = photo.shape[1::-1]
    corners = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    inset_corners = np.abs(corners - rng.uniform(0, MAX_CORNER_SHIFT, (4, 2)))
    homography = cv2.getPerspectiveTransform(
        np.float32(inset_corners * size), np.float32(corners * size)
    )
    view = to_float(cv2.warpPerspective(photo, homography, size))
    return from_float(view + rng.normal(0, NOISE_SIGMA, view.shape), np.uint8), homography


def count_correct_matches(first: np.ndarray, second: np.ndarray, homography: np.ndarray) -> int:
    """Count the SIFT matches between two H×W×3 uint8 images that agree with the 3×3 matrix."""
    sift = cv2.SIFT.create()
    first_points, first_descriptors = sift.detectAndCompute(to_luma(first), None)
    second_points, second_descriptors = sift.detectAndCompute(to_luma(second), None)
    if not first_points or len(second_points) < 2:
        return 0
    expected = cv2.perspectiveTransform(cv2.KeyPoint_convert(first_points)[None], homography)[0]
    match_count = 0
    for best, second_best in cv2.BFMatcher().knnMatch(first_descriptors, second_descriptors, k=2):
        is_distinct = best.distance < MAX_DISTANCE_RATIO * second_best.distance
        error = np.linalg.norm(expected[best.queryIdx] - second_points[best.trainIdx].pt)
        if is_distinct and error < TOLERANCE_PIXELS:
            match_count += 1
    return match_count


def main(_: list[str]) -> None:
    """Print the mean number of correct matches for the hazy pairs, and after each model."""
    rng = np.random.default_rng(0)
    photos = [
        to_uint8(downscale_image(read_rgb(path), MAX_PHOTO_PIXELS))
        for path in list_files(Path(FLAGS.hazy))
    ]
    pairs = [(photo, *synthesize_view(photo, rng)) for photo in photos]
    hazy_counts = np.array([count_correct_matches(*pair) for pair in pairs])
    print_header(f"Correct matches in {len(pairs)} pairs", "", "Mean", "Improved pairs")
    print_row(["Hazy", f"{hazy_counts.mean():.0f}", ""])
    for name in FLAGS.model:
        model = dehazing.load(name)
        counts = [
            count_correct_matches(model(first), model(second), homography)
            for first, second, homography in pairs
        ]
        print_row([name, f"{np.mean(counts):.0f}", np.count_nonzero(counts > hazy_counts)])


if __name__ == "__main__":
    runner.run_command(main, FLAGS, __doc__)

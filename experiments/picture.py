"""Measures the effects of denoising, the sky correction, the shadow roll-off and --together.

python experiments/picture.py --flagfile=experiments/picture.flags
"""

import itertools
from pathlib import Path

import cv2
import numpy as np
from absl import flags
from benchmarks.timing import print_header, print_row

import dehazing
from dehazing.app import runner
from dehazing.datasets.benchmarks import load_motorcycle_example
from dehazing.datasets.skylines import draw_skyline, measure_glow
from dehazing.imaging.geometry import Rect, get_size
from dehazing.imaging.pixels import to_uint8
from dehazing.io.paths import list_files
from dehazing.photos import Photo, read_rgb
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.photo_rendering import render_photo
from dehazing.pipeline.preparation import prepare_image
from dehazing.pipeline.rendering import render_image
from dehazing.pipeline.set_matching import extract_features, match_estimates

TRANSMISSION = 0.3
AIRLIGHT = 220  # In 8-bit levels.
NOISE_SIGMA = 3  # In 8-bit levels.
JPEG_QUALITY = 90
DETAIL_SIGMA = 2  # Pixels, of the blur that separates fine detail.
SKYLINE_SIZES = ((1732, 1155), (6000, 4000))  # 2 and 24 megapixels.
SKYLINE_SEEDS = (2, 3, 4)
GLOW_PIXELS = 50  # The width of the sky's band along the ground.
TEXTURE_MARGIN = 7  # Pixels of ground along the sky, that are excluded from its texture.
RIM_FRACTION = 0.02  # Of the width. It is the ground beside the sky, about two cells deep.
CROP_HEIGHT_FRACTION = 0.62
CROP_WIDTH_FRACTION = 0.45
STRENGTHS = (0, 1, 2)
MAX_BLACK = 1  # In 8-bit levels.

FLAGS = flags.FlagValues()
flags.DEFINE_string("hazy", None, "A directory of hazy photos.", FLAGS)


def extract_fine_detail(image: np.ndarray) -> np.ndarray:
    """Return the H×W×3 float32 high-pass of an H×W×3 uint8 `image`."""
    return image - cv2.GaussianBlur(image.astype(np.float32), (0, 0), DETAIL_SIGMA)


def measure_denoising_gain(model: dehazing.Model, clear: np.ndarray) -> float:
    """Degrade H×W×3 uint8 `clear`, and return the dB by which denoising lowers the fine error."""
    hazy = cv2.convertScaleAbs(clear, None, TRANSMISSION, (1 - TRANSMISSION) * AIRLIGHT)
    noise = NOISE_SIGMA * np.random.default_rng(0).standard_normal(hazy.shape, np.float32)
    noisy = cv2.add(hazy, noise, dtype=cv2.CV_8U)
    _, jpeg = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    photo = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    expected = extract_fine_detail(model(hazy))
    noisy_error, denoised_error = (
        np.var(extract_fine_detail(model(photo, denoise=amount)) - expected) for amount in (0, 1)
    )
    return 10 * np.log10(noisy_error / denoised_error)


def report_denoising(model: dehazing.Model, directory: Path) -> None:
    """Print the denoising gain for the demo at four sizes, and for the photos in `directory`."""
    print_header("Fine detail's gain from denoising", "Scene", "dB")
    demo = load_motorcycle_example().clear
    for scale in (1, 2, 4, 8):
        clear = cv2.resize(demo, None, None, scale, scale, cv2.INTER_CUBIC)
        gain = measure_denoising_gain(model, clear)
        print_row([f"The demo, {clear.shape[1]} wide", f"{gain:.1f}"])
    photos = (to_uint8(read_rgb(path)) for path in list_files(directory))
    gains = [measure_denoising_gain(model, photo) for photo in photos]
    for name, summarize in {"mean": np.mean, "worst": np.min}.items():
        print_row([f"Real photos, {name}", f"{summarize(gains):.1f}"])


def erode_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return an H×W bool `mask` without the pixels within `radius` of its boundary."""
    return cv2.erode(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def report_skylines(model: dehazing.Model) -> None:
    """Print the glow and the ground's texture, without and with the sky correction."""
    print_header("Skylines", "Width", "Seed", "Field", "Glow", "Texture", "Rim texture")
    for (width, height), seed in itertools.product(SKYLINE_SIZES, SKYLINE_SEEDS):
        hazy, _, transmission = draw_skyline(width, height, seed)
        is_ground = transmission > 0
        is_interior = erode_mask(is_ground, TEXTURE_MARGIN)
        is_rim = is_interior & ~erode_mask(is_ground, round(RIM_FRACTION * width))
        prepared = prepare_image(hazy)
        uncorrected = render_image(prepared, model.estimator.estimate(prepared), Controls())
        for name, result in {"Predicted": uncorrected, "Corrected": model(hazy)}.items():
            glow = measure_glow(result, hazy, is_ground, GLOW_PIXELS)
            detail = extract_fine_detail(result)
            textures = (f"{detail[mask].std():.2f}" for mask in (is_interior, is_rim))
            print_row([width, seed, name, f"{glow:.1f}", *textures])


def report_transmission_step(model: dehazing.Model) -> None:
    """Print the transmission's mean step at the skyline, interpolated and with `full_size`."""
    print_header("Transmission step at 24 megapixels", "Seed", "Interpolated", "Full size")
    for seed in SKYLINE_SEEDS:
        hazy, _, transmission = draw_skyline(*SKYLINE_SIZES[-1], seed)
        is_edge = (transmission[:-1] == 0) & (transmission[1:] > 0)
        interpolated = cv2.resize(model.transmission(hazy), get_size(hazy))
        estimates = (interpolated, model.transmission(hazy, full_size=True))
        steps = (np.diff(estimate, axis=0)[is_edge].mean() for estimate in estimates)
        print_row([seed, *(f"{step:.3f}" for step in steps)])


def list_crop_rects(photo: np.ndarray) -> list[Rect]:
    """Return two rows of three overlapping rectangles that cover an H×W×3 `photo`."""
    size = get_size(photo)
    height = int(CROP_HEIGHT_FRACTION * size.height)
    width = int(CROP_WIDTH_FRACTION * size.width)
    max_left = size.width - width
    corners = itertools.product((0, size.height - height), (0, max_left // 2, max_left))
    return [Rect(left, top, width, height) for top, left in corners]


def dehaze_together(model: dehazing.Model, images: list[np.ndarray]) -> list[np.ndarray]:
    """Return the results of --together, without denoising, for H×W×3 sRGB `images`."""
    controls = Controls()
    features = [
        extract_features(model.estimator, prepare_image(image), controls) for image in images
    ]
    return [
        render_photo(model, Photo(image), controls, matched_estimate=estimate).photo.pixels
        for image, estimate in zip(images, match_estimates(features), strict=True)
    ]


def measure_worst_overlap(crops: list[np.ndarray], rects: list[Rect]) -> float:
    """Return the largest mean difference between two of the h×w×3 `crops` where they overlap."""
    layers = np.full((len(crops), rects[-1].bottom, rects[-1].right, 3), np.nan)
    for layer, crop, rect in zip(layers, crops, rects, strict=True):
        rect.crop(layer)[:] = crop
    differences = (np.abs(first - second) for first, second in itertools.combinations(layers, 2))
    return max(np.nanmean(errors) for errors in differences if np.isfinite(errors).any())


def report_overlaps_and_shadows(model: dehazing.Model, directory: Path) -> None:
    """Print the agreement of overlapping crops, and the percentage of black pixels."""
    rows = []
    for photo in map(read_rgb, list_files(directory)):
        rects = list_crop_rects(photo)
        crops = [rect.crop(photo) for rect in rects]
        separate_error = measure_worst_overlap([model(crop) for crop in crops], rects)
        together_error = measure_worst_overlap(dehaze_together(model, crops), rects)
        black_percentages = [
            100 * np.mean(model(photo, strength).max(axis=2) <= MAX_BLACK) for strength in STRENGTHS
        ]
        rows.append([separate_error, together_error, *black_percentages])
    black_titles = (f"% black at {strength}" for strength in STRENGTHS)
    print_header("Real photos", "", "Overlaps, separately", "Overlaps, together", *black_titles)
    for name, summarize in {"Median": np.median, "Worst": np.max}.items():
        print_row([name, *(f"{value:.1f}" for value in summarize(rows, axis=0))])


def main(_: list[str]) -> None:
    """Print the tables for the default model."""
    model = dehazing.load()
    report_denoising(model, Path(FLAGS.hazy))
    report_skylines(model)
    report_transmission_step(model)
    report_overlaps_and_shadows(model, Path(FLAGS.hazy))


if __name__ == "__main__":
    runner.run_command(main, FLAGS, __doc__)

"""Test sets that are synthesized deterministically from scenes with depth."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import skimage

from dehazing.datasets.example import Example
from dehazing.datasets.scenes import Scene, Scenes, fill_depth_holes
from dehazing.imaging.pixels import from_float, to_float
from dehazing.imaging.scattering import apply_haze

# RESIDE's SOTS-indoor. Haze level k, from 1 to 10, has β = 0.5 + 0.1 k.
SOTS_SCENES = range(1400, 1450)  # NYU scene numbers.
SOTS_LEVEL_COUNT = 10
SOTS_AIRLIGHT = 1.0
SOTS_BASE_BETA = 0.5
SOTS_BETA_PER_LEVEL = 0.1

# DR-Net's Table I.
TABLE1_SCENES = range(1300, 1450)  # NYU scene numbers.
TABLE1_SIZE = (310, 230)  # Width and height, in pixels.
TABLE1_DRAW_COUNT = 20  # Hazy images per scene.
PAPER_AIRLIGHT_RANGE = (0.7, 1.0)  # Minimum and maximum.
PAPER_BETA_RANGE = (0.6, 1.6)  # Minimum and maximum.

MOTORCYCLE_DISPARITY_OFFSET_PIXELS = 31.086  # From the calibration of Middlebury's stereo rig.
MOTORCYCLE_AIRLIGHT = 0.9
MOTORCYCLE_BETA = 1.2

type Size = tuple[int, int]
type Range = tuple[float, float]


class Benchmark(NamedTuple):
    """A test set of `example_count` examples, which `generate_examples` builds from NYU."""

    generate_examples: Callable[[Scenes], Iterator[Example]]
    example_count: int


def make_hazy_example(name: str, scene: Scene, airlight: float, beta: float) -> Example:
    """Add homogeneous haze to `scene`, with the transmission exp(-beta × depth).

    `airlight` is a grey level in [0, 1]. The hazy image is rounded to H×W×3 uint8.
    """
    transmission = np.exp(-beta * scene.depth)[..., None]
    hazy = apply_haze(to_float(scene.clear), transmission, airlight)
    return Example(name, from_float(hazy, np.uint8), scene.clear, transmission)


def load_motorcycle_example() -> Example:
    """Return scikit-image's Middlebury 2014 scene with synthetic haze, as 500×741×3 uint8.

    No shipped model was trained on it.
    """
    name = "motorcycle"
    left_image, _, disparity = skimage.data.stereo_motorcycle()
    depth = fill_depth_holes(1 / (disparity + MOTORCYCLE_DISPARITY_OFFSET_PIXELS), name)
    scene = Scene(left_image, depth / depth.max())
    return make_hazy_example(name, scene, MOTORCYCLE_AIRLIGHT, MOTORCYCLE_BETA)


def generate_seeded_examples(
    scenes: Scenes,
    scene_numbers: Iterable[int],
    draw_count: int,
    size: Size,
    airlight_range: Range,
    beta_range: Range,
) -> Iterator[Example]:
    """Yield `draw_count` examples for each scene, with haze that is seeded by the scene number.

    Args:
        scenes: The data set.
        scene_numbers: The scenes to use.
        draw_count: The number of examples per scene.
        size: The width and height to which each scene is resized.
        airlight_range: The bounds of the uniformly drawn airlight.
        beta_range: The bounds of the uniformly drawn attenuation coefficient.
    """
    for scene_number in scene_numbers:
        scene = scenes[scene_number].resize(*size)
        # NumPy guarantees that RandomState's stream never changes; Generator's may.
        rng = np.random.RandomState(scene_number)
        for draw in range(1, draw_count + 1):
            airlight = rng.uniform(*airlight_range)
            beta = rng.uniform(*beta_range)
            yield make_hazy_example(f"{scene_number}_{draw}", scene, airlight, beta)


def generate_table1_examples(scenes: Scenes) -> Iterator[Example]:
    """Generate the 3,000 examples of DR-Net's Table I from NYU's `scenes`."""
    scenes.require_scenes(TABLE1_SCENES)
    return generate_seeded_examples(
        scenes,
        TABLE1_SCENES,
        TABLE1_DRAW_COUNT,
        TABLE1_SIZE,
        PAPER_AIRLIGHT_RANGE,
        PAPER_BETA_RANGE,
    )


def generate_sots_indoor_examples(scenes: Scenes, one_per_scene: bool = False) -> Iterator[Example]:
    """Generate the 500 examples of RESIDE's SOTS-indoor from NYU's `scenes`.

    With `one_per_scene`, there are 50, which cycle through the ten haze levels.
    """
    scenes.require_scenes(SOTS_SCENES)
    all_levels = range(1, SOTS_LEVEL_COUNT + 1)
    for scene_number in SOTS_SCENES:
        scene = scenes[scene_number]
        levels = [all_levels[scene_number % SOTS_LEVEL_COUNT]] if one_per_scene else all_levels
        for level in levels:
            beta = SOTS_BASE_BETA + SOTS_BETA_PER_LEVEL * level
            yield make_hazy_example(f"{scene_number}_{level}", scene, SOTS_AIRLIGHT, beta)


BENCHMARKS = {
    "table1": Benchmark(generate_table1_examples, len(TABLE1_SCENES) * TABLE1_DRAW_COUNT),
    "sots-indoor": Benchmark(generate_sots_indoor_examples, len(SOTS_SCENES) * SOTS_LEVEL_COUNT),
    "sots-indoor-50": Benchmark(
        functools.partial(generate_sots_indoor_examples, one_per_scene=True), len(SOTS_SCENES)
    ),
}

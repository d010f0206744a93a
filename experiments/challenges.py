"""Score DR-Net's challenge cases (section IV-C), synthesized from NYU's test scenes.

Heavy haze has β = 3, whereas training stops at 1.6. White objects are the pixels whose channels
are all above 200, at β = 1. The image has a row for each case: input, each model, ground truth.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import flags
from benchmarks.timing import print_header, print_row

import dehazing
from dehazing.app import runner
from dehazing.datasets.benchmarks import SOTS_SCENES, TABLE1_SIZE, make_hazy_example
from dehazing.datasets.scenes import open_scenes
from dehazing.evaluation.metrics import convert_mse_to_psnr
from dehazing.photos import Photo, write_photo


class Challenge(NamedTuple):
    """One row of the table: its attenuation coefficient, and which pixels are scored."""

    name: str
    beta: float
    white_pixels_only: bool = False


CHALLENGES = (
    Challenge("Heavy haze", beta=3.0),
    Challenge("Clear photo", beta=0.0),
    Challenge("White objects", beta=1.0, white_pixels_only=True),
)
AIRLIGHT = 0.85
WHITE_THRESHOLD = 200  # In 8-bit levels.

FLAGS = flags.FlagValues()
flags.DEFINE_list("model", [], "Model names, model files or workdirs.", FLAGS)
flags.DEFINE_string("data", "data/nyu", "NYU's .mat file or directory.", FLAGS)
flags.DEFINE_string("picture", None, "The output path of the comparison image.", FLAGS)


def compute_masked_psnr(results: np.ndarray, ground_truth: np.ndarray, mask: np.ndarray) -> float:
    """Return the PSNR between two N×H×W×3 uint8 arrays, over the pixels of an N×H×W bool mask."""
    errors = results[mask] - ground_truth[mask].astype(np.float32)
    return convert_mse_to_psnr(np.mean(errors**2))


def main(_: list[str]) -> None:
    """Print the table, and write the comparison image of the scene with the most white pixels."""
    nyu = open_scenes(Path(FLAGS.data))
    nyu.require_scenes(SOTS_SCENES)
    scenes = [nyu[scene_number].resize(*TABLE1_SIZE) for scene_number in SOTS_SCENES]
    ground_truth = np.stack([scene.clear for scene in scenes])
    is_white = ground_truth.min(axis=3) > WHITE_THRESHOLD
    whitest_index = np.argmax(is_white.mean(axis=(1, 2)))
    models = [np.copy, *map(dehazing.load, FLAGS.model)]

    print_header("PSNR of the mean squared error", "", "Input", *FLAGS.model)
    image_rows = []
    for challenge in CHALLENGES:
        hazy_images = [
            make_hazy_example(challenge.name, scene, AIRLIGHT, challenge.beta).hazy
            for scene in scenes
        ]
        results_per_model = [np.stack(list(map(model, hazy_images))) for model in models]
        mask = is_white if challenge.white_pixels_only else np.ones_like(is_white)
        psnrs = [compute_masked_psnr(results, ground_truth, mask) for results in results_per_model]
        print_row([challenge.name, *(f"{psnr:.1f}" for psnr in psnrs)])
        columns = [images[whitest_index] for images in (*results_per_model, ground_truth)]
        image_rows.append(np.hstack(columns))
    write_photo(Photo(np.vstack(image_rows)), Path(FLAGS.picture))


if __name__ == "__main__":
    runner.run_command(main, FLAGS, __doc__)

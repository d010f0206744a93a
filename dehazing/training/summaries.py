"""Writes a run's settings, scalars and validation results for TensorBoard."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams.summary_v2 import hparams

from dehazing.datasets.example import Example
from dehazing.evaluation.results import MetricValues, evaluate_models
from dehazing.imaging.pixels import resize_image, to_uint8
from dehazing.pipeline.model import Model
from dehazing.training.config import FlagValue
from dehazing.training.export.dead_units import measure_dead_unit_fraction

type ValidationSets = Mapping[str, Sequence[Example]]
type Scores = dict[str, MetricValues]  # The mean of each metric, by validation set.

MIN_VISIBLE_CHANGE = 5  # The mean over an image, in 8-bit levels.
MAX_INVISIBLE_CHANGE = 2  # In the same unit.
LOGGED_METRICS = ("psnr", "ssim")
PREVIEW_IMAGE_COUNT = 4  # For each validation set.
PREVIEW_TILE_SIZE = (310, 230)  # Width and height, in pixels.
DEAD_UNIT_IMAGE_COUNT = 8  # For each validation set.
DEAD_UNIT_IMAGE_SIZE = 128  # In pixels, for a network without a fixed input size.


class Summaries:
    """The writer of a workdir's logs/ directory."""

    def __init__(self, workdir: Path) -> None:
        self._writer = tf.summary.create_file_writer(str(workdir / "logs"))

    def log_scalars(self, values: Mapping[str, float], step: int) -> None:
        """Log `values`, whose keys are TensorBoard tags."""
        with self._writer.as_default(step):
            for tag, value in values.items():
                tf.summary.scalar(tag, value)
        self._writer.flush()

    def log_settings(self, flags: Mapping[str, FlagValue], step: int) -> None:
        """Log `flags` for the HParams tab, and as text, which has an entry for each resumption."""
        with self._writer.as_default(step):
            hparams(flags)
            tf.summary.text("settings", textwrap.indent(json.dumps(flags, indent=2), "    "))
        self._writer.flush()

    def log_validation(self, model: Model, validation_sets: ValidationSets, step: int) -> Scores:
        """Score `model`, log the scores with preview images, and return the scores."""
        scores = score_model(model, validation_sets)
        for name, examples in validation_sets.items():
            preview_examples = _select_evenly(examples, PREVIEW_IMAGE_COUNT)
            preview = np.vstack([_make_preview_row(model, example) for example in preview_examples])
            with self._writer.as_default(step):
                tag = f"validation/{name}: hazy, transmission, result, truth"
                tf.summary.image(tag, preview[None])
            means = {f"validation/{name}/{key}": scores[name][key] for key in LOGGED_METRICS}
            self.log_scalars(means, step)
        return scores

    def log_dead_units(
        self, model_path: Path, input_size: int | None, validation_sets: ValidationSets, step: int
    ) -> None:
        """Log the fraction of inactive ReLU channels in the exported model, if it has ReLUs.

        `input_size` is the side of the model's input, or None if it takes any size.
        """
        images = [
            example.hazy
            for examples in validation_sets.values()
            for example in _select_evenly(examples, DEAD_UNIT_IMAGE_COUNT)
        ]
        fraction = measure_dead_unit_fraction(
            model_path, images, input_size or DEAD_UNIT_IMAGE_SIZE
        )
        if fraction is not None:
            self.log_scalars({"dead_units": fraction}, step)

    def log_decision_errors(
        self,
        model: Model,
        validation_sets: ValidationSets,
        hazy_images: Sequence[np.ndarray],
        step: int,
    ) -> dict[str, float]:
        """Log and return the fractions of changed clear images and of unchanged `hazy_images`.

        A set is clear if its inputs are their own ground truth. `hazy_images` are H×W×3 uint8.
        """
        fractions = {}
        for name, examples in validation_sets.items():
            if all(example.hazy is example.clear for example in examples):
                changes = _measure_changes(model, [example.hazy for example in examples])
                fractions[f"{name}/changed"] = float(np.mean(changes > MIN_VISIBLE_CHANGE))
        if hazy_images:
            changes = _measure_changes(model, hazy_images)
            fractions["unpaired/unchanged"] = float(np.mean(changes < MAX_INVISIBLE_CHANGE))
        self.log_scalars({f"validation/{name}": value for name, value in fractions.items()}, step)
        return fractions


def score_model(model: Model, validation_sets: ValidationSets) -> Scores:
    """Return the mean of each metric, by the name of the validation set."""
    scores = {}
    for name, examples in validation_sets.items():
        # Directories that are pooled in one set may use the same file names.
        indexed_examples = (
            example._replace(name=f"{index} {example.name}")
            for index, example in enumerate(examples)
        )
        scores[name] = evaluate_models({name: model}, indexed_examples)[name].summarize()
    return scores


def _measure_changes(model: Model, images: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean absolute change of each uint8 image, in levels."""
    return np.array([cv2.absdiff(model(image), image).mean() for image in images])


def _select_evenly(examples: Sequence[Example], count: int) -> list[Example]:
    indices = np.unique(np.linspace(0, len(examples) - 1, count).astype(int))
    return [examples[index] for index in indices]


def _make_preview_row(model: Model, example: Example) -> np.ndarray:
    """Return the input, transmission, result and ground truth side by side, as uint8 RGB."""
    transmission = np.zeros_like(example.hazy)
    if model.has_transmission:
        transmission = np.dstack([model.transmission(example.hazy)] * 3)
    tiles = (example.hazy, transmission, model(example.hazy), example.clear)
    return np.hstack([resize_image(to_uint8(tile), *PREVIEW_TILE_SIZE) for tile in tiles])

"""Splits data sets into training and validation images."""

import math
from pathlib import Path

from dehazing.datasets.scenes import Scenes, open_scenes
from dehazing.errors import DehazingError
from dehazing.training.data.download import fetch_nyu
from dehazing.training.data.tfds import TFDS_PREFIX, TfdsScenes

NYU_LAST_TRAINING_SCENE = 1299
NYU_LAST_VALIDATION_SCENE = 1399  # Later scenes are SOTS-indoor's, and no trainer may read them.
MIN_VALIDATION_STRIDE = 10
MAX_VALIDATION_IMAGES = 50  # Approximate, because the stride is an integer.


def split_scenes(data: str) -> tuple[Scenes, list[int], list[int]]:
    """Open the scenes that `data` names, as `--data` does.

    Returns:
        The scenes, the scene numbers for training, and those for validation.
    """
    if data.startswith(TFDS_PREFIX):
        scenes: Scenes = TfdsScenes(data)
    else:
        scenes = open_scenes(Path(data).expanduser() if data else fetch_nyu())

    # Adjacent video frames are nearly identical, so a TFDS set's predefined split is preferred.
    if isinstance(scenes, TfdsScenes) and scenes.validation_numbers:
        stride = math.ceil(len(scenes.validation_numbers) / MAX_VALIDATION_IMAGES)
        return scenes, scenes.training_numbers, scenes.validation_numbers[::stride]

    numbers = scenes.scene_numbers
    if scenes.is_nyu:
        numbers = [number for number in numbers if number <= NYU_LAST_VALIDATION_SCENE]
        training_numbers = [number for number in numbers if number <= NYU_LAST_TRAINING_SCENE]
        validation_numbers = [number for number in numbers if number > NYU_LAST_TRAINING_SCENE]
        if training_numbers and validation_numbers:
            return scenes, training_numbers, validation_numbers
    return scenes, *split_validation(numbers, scenes.path)


def split_validation[Item](items: list[Item], path: Path) -> tuple[list[Item], list[Item]]:
    """Return the training items, and an evenly spaced tenth for validation.

    The validation items are limited to about `MAX_VALIDATION_IMAGES`. Errors name `path`.
    """
    if len(items) < 2:
        raise DehazingError(
            f"{path}: training and validation need at least 2 images, but it has {len(items)}"
        )
    stride = min(len(items), max(MIN_VALIDATION_STRIDE, len(items) // MAX_VALIDATION_IMAGES))
    training_items = [item for index, item in enumerate(items) if (index + 1) % stride != 0]
    return training_items, items[stride - 1 :: stride]

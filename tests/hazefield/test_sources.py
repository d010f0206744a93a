"""The sources of real hazy photos and of haze-free images."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from dehazing.training.data import transforms
from dehazing.training.data.cache import MemoryBudget
from dehazing.training.synthesis.rng import StatelessRng
from hazefield.config import Config
from hazefield.sources import GRAPHICS_NAME, GRAPHICS_PROBABILITY, HazeFreeSource, RealHazeSource

SIZE = 32  # In pixels.
TRANSFORM = transforms.crops((SIZE, SIZE), 0)
LEVELS = range(100, 120)


@pytest.fixture
def photo_directory(tmp_path):
    """Write twenty uniform photos, each named by its level."""
    (tmp_path / "photos").mkdir()
    for level in LEVELS:
        cv2.imwrite(tmp_path / f"photos/{level}.png", np.full((SIZE, SIZE, 3), level, np.uint8))
    return tmp_path / "photos"


def test_haze_free_directory_is_sampled_without_its_held_out_photos(photo_directory):
    names = [GRAPHICS_NAME, str(photo_directory)]
    source = HazeFreeSource(names, Config(sharp_share=0.0), TRANSFORM, MemoryBudget(1e9))
    random = np.random.default_rng(0)
    images = [source.draw_sample(random, {})["clear"] for _ in range(200)]
    levels = [image.max() for image in images if np.ptp(image) == 0 and image.max() in LEVELS]
    held_out_levels = {example.clear.max() for example in source.validation["haze_free"]}
    assert held_out_levels == {109, 119}
    assert set(levels) == set(LEVELS) - held_out_levels
    assert len(levels) / len(images) == pytest.approx(1 - GRAPHICS_PROBABILITY, abs=0.08)


def test_real_haze_has_held_out_photos_and_far_ground_only_where_labelled(
    photo_directory, tmp_path
):
    rows, _ = np.mgrid[:SIZE, :SIZE]
    is_sky = rows < 8
    is_near = rows >= 20
    for directory_name, mask in {"skies": is_sky, "depths": is_near}.items():
        (tmp_path / directory_name).mkdir()
        cv2.imwrite(tmp_path / directory_name / "100.png", np.where(mask, 255, 0).astype(np.uint8))
    config = Config(skies=str(tmp_path / "skies"), inverse_depths=str(tmp_path / "depths"))
    source = RealHazeSource([str(photo_directory)], config, TRANSFORM, MemoryBudget(1e9))
    (dataset,) = source.datasets
    assert [image.max() for image in source.held_out_hazy_images] == [109, 119]
    assert len(dataset) == 18

    labelled_sample = dataset[0]
    unlabelled_sample = dataset[1]
    images = {}
    for key in labelled_sample:
        stacked = np.stack([labelled_sample[key], unlabelled_sample[key]])
        images[key] = tf.cast(stacked / np.iinfo(stacked.dtype).max, tf.float32)
    batch = source.synthesize(images, StatelessRng(tf.constant([0, 0], tf.int64), 2))
    np.testing.assert_array_equal(batch.far_ground[0, ..., 0], ~is_sky & ~is_near)
    np.testing.assert_array_equal(batch.far_ground[1], 0)

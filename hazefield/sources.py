"""hazefield's sources without synthetic haze: real hazy photos, and haze-free images."""

from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from dehazing.datasets.example import Example
from dehazing.io.paths import list_files
from dehazing.io.photos.reading import read_rgb
from dehazing.training.data.cache import CachedDataset
from dehazing.training.data.graphics import Graphics, inset_photo
from dehazing.training.data.labels import PhotoLabels
from dehazing.training.data.pipeline import Sample
from dehazing.training.data.source import Dataset, Source, Sources
from dehazing.training.data.sources import PhotoSource, UnpairedSource
from dehazing.training.data.splits import split_validation
from dehazing.training.nn.filters import ramp_between
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis import augmentation
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.degradations import degrade_images
from dehazing.training.synthesis.rng import StatelessRng

FAR_INVERSE_DEPTH_RAMP = (0.3, 0.12)  # The values at which the mask of far ground is 0 and 1.
GRAPHICS_NAME = "graphics"
GRAPHICS_PROBABILITY = 0.2
INSET_PROBABILITY = 0.3  # That a graphic contains a photo, for each source of photos.
HAZE_FREE_DIRECTORY_PROBABILITY = 0.6  # The other photos come from --photos.
FADE_PROBABILITY = 0.3
CANDIDATE_PHOTO_COUNT = 2  # Of so many crops from --photos, the least hazy is used.
SKY_MASK_THRESHOLD = 128  # In uint8 levels.
HAZE_BLOCK_SIZE = 16  # In pixels.
HAZE_PERCENTILE = 90  # Of the blocks' dark channels.


class RealHazeSource(UnpairedSource):
    """Real hazy photos, with the same optional sky masks and inverse depth as clear photos."""

    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Relight the photos, and compute their `far_ground` masks.

        Args:
            images: N×H×W×3 "hazy" photos, and their N×H×W×1 "sky" and "inverse_depth" labels,
                all float32 in [0, 1]. An unlabelled photo's inverse depth is 0 everywhere.
            rng: A generator for N images.
        """
        inverse_depth = images["inverse_depth"]
        labelled_mask = tf.sign(tf.reduce_max(inverse_depth, axis=[1, 2], keepdims=True))
        far_mask = labelled_mask * ramp_between(inverse_depth, *FAR_INVERSE_DEPTH_RAMP)
        far_ground = far_mask * (1 - images["sky"])
        return super().synthesize(images, rng)._replace(far_ground=far_ground)

    def _read_dataset(self, name: str) -> Dataset:
        directory = Path(name).expanduser()
        training_paths, held_out_paths = split_validation(list_files(directory), directory)
        labels = PhotoLabels(self._config.skies, self._config.inverse_depths)

        def read_sample(path: Path) -> Sample:
            sample = dict(
                labels.label_photo(path, self._transform.resize_for_cache(read_rgb(path)))
            )
            sample["hazy"] = sample.pop("clear")
            return sample

        held_out_images = [
            self._transform.resize_for_cache(read_rgb(path)) for path in held_out_paths
        ]
        self.held_out_hazy_images.extend(held_out_images)
        return CachedDataset(read_sample, training_paths, directory.name, self._budget)


class HazeFreeSource(Source):
    """Images that the model must not change: graphics, haze-free photos and the clearer --photos.

    The first name must be `GRAPHICS_NAME`. Any others are directories of haze-free photos.
    """

    name = "haze_free"

    def draw_sample(self, random: np.random.Generator, sources: Sources) -> Sample:
        """Draw one H×W×3 uint8 image, under the key "clear"."""
        directory_datasets = self.datasets[1:]
        has_photo_source = PhotoSource in sources
        has_any_photos = has_photo_source or bool(directory_datasets)
        if not has_any_photos or random.random() < GRAPHICS_PROBABILITY:
            return self._sample_graphic(random, sources)
        if directory_datasets and (
            not has_photo_source or random.random() < HAZE_FREE_DIRECTORY_PROBABILITY
        ):
            return self.draw_crop(random, datasets=directory_datasets)
        candidates = [sources[PhotoSource].draw_crop(random) for _ in range(CANDIDATE_PHOTO_COUNT)]
        return {"clear": min(candidates, key=_measure_ground_haze)["clear"]}

    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Augment N×H×W×3 float32 "clear" images in [0, 1]. Each result is also the target."""
        # Synthetic hazy images get these augmentations too. The gate must not take them for haze.
        config = self._config
        clear = images["clear"]
        clear = augmentation.reduce_vividness(clear, rng.bernoulli(config.plain_share), rng)
        clear = augmentation.fade_blacks(clear, rng.bernoulli(FADE_PROBABILITY), rng)
        clear = augmentation.jitter_colour(clear, rng.bernoulli(config.exposure_share), rng)
        clear = degrade_images(clear, rng, config)
        return TrainingBatch(clear, clear)

    def _sample_graphic(self, random: np.random.Generator, sources: Sources) -> Sample:
        """Draw a graphic, which may have a clear photo and a hazy photo inset."""
        graphic = self.draw_crop(random, datasets=self.datasets[:1])["clear"]
        for source_type, key in ((PhotoSource, "clear"), (RealHazeSource, "hazy")):
            if source_type in sources and random.random() < INSET_PROBABILITY:
                photo = sources[source_type].draw_crop(random, key)[key]
                graphic = inset_photo(graphic, photo, random)
        return {"clear": graphic}

    def _read_dataset(self, name: str) -> Dataset:
        if name == GRAPHICS_NAME:
            return Graphics(self._transform.stored_size)
        directory = Path(name).expanduser()
        training_paths, held_out_paths = split_validation(list_files(directory), directory)

        def read_sample(path: Path) -> Sample:
            return {"clear": self._transform.resize_for_cache(read_rgb(path))}

        for path in held_out_paths:
            image = read_sample(path)["clear"]
            self.validation.setdefault(self.name, []).append(Example(path.name, image, image))
        return CachedDataset(read_sample, training_paths, directory.name, self._budget)


def _measure_ground_haze(photo: Sample) -> float:
    """Measure the dark channel of the haziest ground. Many clear photos have distant haze."""
    is_ground = photo["sky"][..., 0] < SKY_MASK_THRESHOLD
    channel_minimum = np.where(is_ground, photo["clear"].min(axis=2), 0)
    dark_channel = cv2.erode(channel_minimum, np.ones((HAZE_BLOCK_SIZE, HAZE_BLOCK_SIZE), np.uint8))
    block_values = dark_channel[::HAZE_BLOCK_SIZE, ::HAZE_BLOCK_SIZE]
    return float(np.percentile(block_values, HAZE_PERCENTILE))

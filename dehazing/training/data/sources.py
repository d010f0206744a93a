"""How each type of training data is read, sampled and turned into a training batch."""

import dataclasses
from pathlib import Path

import numpy as np

from dehazing.datasets.benchmarks import generate_seeded_examples, make_hazy_example
from dehazing.datasets.example import Example
from dehazing.datasets.pairs import find_pairs, read_pair
from dehazing.datasets.scenes import Scene, Scenes
from dehazing.errors import DehazingError
from dehazing.imaging.pixels import (
    downscale_image,
    from_float,
    lerp,
    resize_image,
    to_float,
    to_uint8,
)
from dehazing.io.paths import list_files
from dehazing.io.photos.reading import read_rgb
from dehazing.training.data.cache import CachedDataset
from dehazing.training.data.labels import PhotoLabels
from dehazing.training.data.pipeline import Sample
from dehazing.training.data.source import Dataset, Source, Sources
from dehazing.training.data.splits import split_scenes, split_validation
from dehazing.training.data.transforms import rotate_sample
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis.augmentation import relight_haze
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.homogeneous import synthesize_homogeneous_haze
from dehazing.training.synthesis.layout import sample_photo_layout, sample_scene_layout
from dehazing.training.synthesis.realistic import synthesize_realistic_haze
from dehazing.training.synthesis.rng import StatelessRng
from dehazing.training.synthesis.transfer import augment_pair

MAX_VALIDATION_PIXELS = 1024 * 768  # Of a pair.
VALIDATION_SEED = 0
VALIDATION_AIRLIGHT_RANGE = (0.8, 1)
VALIDATION_BETA_RANGE = (0.3, 1.4)
VALIDATION_MIN_DEPTH = 0.4  # Of a photo's nearest pixel. The farthest is at 1.
WHITE_AIRLIGHT_RANGE = (1.0, 1.0)

# The probability of these effects on scenes, relative to that on photos.
SCENE_JITTER_WEIGHT = 0.7
SCENE_DEGRADATION_WEIGHT = 0.6

TRANSFER_TO_PHOTO_PROBABILITY = 0.7
MAX_TRANSFER_SKY_FRACTION = 0.02


class SceneSource(Source):
    """Clear scenes with measured depth."""

    name = "scenes"

    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Add haze to N×H×W×3 "clear" by its N×H×W×1 "depth", both in [0, 1]."""
        config = self._config
        if config.even_haze:
            return synthesize_homogeneous_haze(
                rng, config.airlight_range, config.attenuation_range, **images
            )
        layout = sample_scene_layout(rng, config.attenuation_range, **images)
        indoor_config = dataclasses.replace(
            config,
            dust_probability=0.0,
            backlight_probability=0.0,
            glow_probability=0.0,
            exposure_share=SCENE_JITTER_WEIGHT * config.exposure_share,
            noise_share=SCENE_DEGRADATION_WEIGHT * config.noise_share,
            compression_share=SCENE_DEGRADATION_WEIGHT * config.compression_share,
        )
        return synthesize_realistic_haze(layout, rng, indoor_config)

    def _read_dataset(self, name: str) -> Dataset:
        scenes, training_numbers, held_out_numbers = split_scenes(name)
        scenes.depth_scale = self._config.parse_depth_scales().get(name, 0.0)

        def read_sample(scene_number: int) -> Sample:
            clear, depth = scenes[scene_number].resize(*self._transform.stored_size)
            return {"clear": clear, "depth": from_float(depth, np.uint16)[..., None]}

        dataset = CachedDataset(read_sample, training_numbers, scenes.path.name, self._budget)
        self._add_validation_sets(name, scenes, held_out_numbers)
        return dataset

    def _add_validation_sets(self, name: str, scenes: Scenes, scene_numbers: list[int]) -> None:
        config = self._config
        if name != config.data:
            airlight_ranges = {f"scenes_{scenes.path.name}": config.airlight_range}
        elif config.even_haze:
            airlight_ranges = {"scenes": config.airlight_range}
        else:
            airlight_ranges = {
                "scenes": config.airlight_range,
                "scenes_white": WHITE_AIRLIGHT_RANGE,
            }
        for set_name, airlight_range in airlight_ranges.items():
            examples = generate_seeded_examples(
                scenes,
                scene_numbers,
                config.validation_draws,
                self._transform.validation_size,
                airlight_range,
                config.attenuation_range,
            )
            self.validation.setdefault(set_name, []).extend(examples)


class PhotoSource(Source):
    """Clear photos, with optional sky masks and estimated inverse depth."""

    name = "photos"

    def draw_sample(self, rng: np.random.Generator, sources: Sources) -> Sample:
        """Draw a labelled crop, and an unrelated one under the key "other"."""
        sample = super().draw_sample(rng, sources)
        sample["other"] = self.draw_crop(rng, "clear")["clear"]
        return sample

    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Add realistic haze. `sample_photo_layout` gives the keys and shapes of `images`."""
        layout = sample_photo_layout(rng, self._config, **images)
        return synthesize_realistic_haze(layout, rng, self._config)

    def _read_dataset(self, name: str) -> Dataset:
        directory = Path(name).expanduser()
        training_paths, held_out_paths = split_validation(list_files(directory), directory)
        if find_pairs(directory):
            raise DehazingError(
                f"{directory} contains hazy photos with their ground truth; pass it as --pairs"
            )
        labels = PhotoLabels(self._config.skies, self._config.inverse_depths)

        def read_sample(path: Path) -> Sample:
            return labels.label_photo(path, self._transform.resize_for_cache(read_rgb(path)))

        dataset = CachedDataset(read_sample, training_paths, directory.name, self._budget)
        self._add_validation_sets(held_out_paths, labels)
        return dataset

    def _add_validation_sets(self, paths: list[Path], labels: PhotoLabels) -> None:
        """Add each photo with homogeneous haze to "photos", and without haze to "clear"."""
        width, height = self._transform.validation_size
        rng = np.random.default_rng(VALIDATION_SEED)
        for path in paths:
            clear = to_uint8(resize_image(read_rgb(path), width, height))
            inverse_depth = to_float(labels.label_photo(path, clear)["inverse_depth"][..., 0])
            if not inverse_depth.any():
                inverse_depth = np.linspace(0, 1, height, dtype=np.float32)[:, None]
            scene = Scene(clear, lerp(1, VALIDATION_MIN_DEPTH, inverse_depth))
            airlight = rng.uniform(*VALIDATION_AIRLIGHT_RANGE)
            beta = rng.uniform(*VALIDATION_BETA_RANGE)
            hazy_example = make_hazy_example(path.name, scene, airlight, beta)
            self.validation.setdefault("photos", []).append(hazy_example)
            self.validation.setdefault("clear", []).append(Example(path.name, clear, clear))


class PairSource(Source):
    """Hazy photos with their ground truth."""

    name = "pairs"

    def draw_sample(self, rng: np.random.Generator, sources: Sources) -> Sample:
        """Draw a pair's crop. With `--noeven_haze`, add an unrelated one under the key "other"."""
        sample = super().draw_sample(rng, sources)
        if self._config.even_haze:
            return sample
        sample["other"] = self._draw_crop_without_sky(rng, sources)
        return rotate_sample(sample, rng)  # Haze from a fog machine has no vertical orientation.

    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Return N×H×W×3 "hazy" and "clear" in [0, 1], augmented under `--noeven_haze`."""
        if self._config.even_haze:
            return TrainingBatch(images["hazy"], images["clear"])
        return augment_pair(rng, self._config.transplant_share, **images)

    def _draw_crop_without_sky(self, rng: np.random.Generator, sources: Sources) -> np.ndarray:
        # A pair's haze is tinted. Transferred to a sky, it would train a network to recolour skies.
        if PhotoSource in sources and rng.random() < TRANSFER_TO_PHOTO_PROBABILITY:
            photo = sources[PhotoSource].draw_crop(rng)
            if photo["sky"].mean() < MAX_TRANSFER_SKY_FRACTION * 255:
                return photo["clear"]
        return sources.get(SceneSource, self).draw_crop(rng)["clear"]

    def _read_dataset(self, name: str) -> Dataset:
        directory = Path(name).expanduser()
        pairs = _require_pairs(directory)
        # The split is by ground truth, so that all hazy versions of a scene are in the same split.
        clear_paths = sorted({clear_path for _, clear_path in pairs})
        held_out_paths = set(split_validation(clear_paths, directory)[1])
        training_pairs = []
        held_out_pairs = {}  # One for each ground truth.
        for hazy_path, clear_path in pairs:
            if clear_path in held_out_paths:
                held_out_pairs[clear_path] = (hazy_path, clear_path)
            else:
                training_pairs.append((hazy_path, clear_path))

        def read_sample(pair: tuple[Path, Path]) -> Sample:
            example = read_pair(*pair)
            return {
                "hazy": self._transform.resize_for_cache(example.hazy),
                "clear": self._transform.resize_for_cache(example.clear),
            }

        dataset = CachedDataset(read_sample, training_pairs, directory.name, self._budget)
        examples = [_read_validation_pair(*pair) for pair in held_out_pairs.values()]
        self.validation.setdefault(f"pairs_{directory.name}", []).extend(examples)
        return dataset


class UnpairedSource(Source):
    """Real hazy photos without ground truth."""

    name = "unpaired"

    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Relight N×H×W×3 "hazy", in [0, 1]. The batch has no target."""
        return TrainingBatch(relight_haze(images["hazy"], rng))

    def _read_dataset(self, name: str) -> Dataset:
        def read_sample(path: Path) -> Sample:
            return {"hazy": self._transform.resize_for_cache(read_rgb(path))}

        paths = list_files(Path(name).expanduser())
        return CachedDataset(read_sample, paths, self.name, self._budget)


def detect_source_type(data: str) -> type[Source]:
    """Return the source type that reads the value of `--data`."""
    path = Path(data).expanduser()
    if not data or not path.is_dir() or (path / "rgb").is_dir():
        return SceneSource
    return PairSource if find_pairs(path) else PhotoSource


def read_validation_pairs(directory: Path) -> list[Example]:
    """Read every pair in `directory`, downscaled to at most `MAX_VALIDATION_PIXELS`."""
    return [_read_validation_pair(*pair) for pair in _require_pairs(directory)]


def _require_pairs(directory: Path) -> list[tuple[Path, Path]]:
    pairs = find_pairs(directory)
    if not pairs:
        raise DehazingError(f"{directory}: expected hazy/ and gt/, or NAME_hazy and NAME_GT files")
    return pairs


def _read_validation_pair(hazy_path: Path, clear_path: Path) -> Example:
    example = read_pair(hazy_path, clear_path)
    hazy = downscale_image(example.hazy, MAX_VALIDATION_PIXELS)
    clear = downscale_image(example.clear, MAX_VALIDATION_PIXELS)
    return Example(example.name, hazy, clear)

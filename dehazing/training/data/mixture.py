"""Mixes several source types in each batch, by weight."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from dehazing.datasets.example import Example
from dehazing.errors import DehazingError
from dehazing.training.cluster import get_replica_count
from dehazing.training.data.cache import MemoryBudget
from dehazing.training.data.config import MixtureConfig, split_list
from dehazing.training.data.pipeline import Batch
from dehazing.training.data.source import Source
from dehazing.training.data.sources import (
    PairSource,
    PhotoSource,
    SceneSource,
    detect_source_type,
    read_validation_pairs,
)
from dehazing.training.data.transforms import Transform
from dehazing.training.nn.tensors import Tensors, normalize_images
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.rng import StatelessRng

# For each source type, the names of its data sets and its weight in a batch.
type SourceSpecs = dict[type[Source], tuple[list[str], float]]

BYTES_PER_GB = 1e9


def supervised_kinds(config: MixtureConfig) -> SourceSpecs:
    """Return the specs of scenes, photos and pairs.

    The source type of `--data` comes first, so that even a batch of one includes it.
    """
    specs: SourceSpecs = {
        SceneSource: (split_list(config.scenes), config.scenes_weight),
        PhotoSource: (split_list(config.photos), config.photos_weight),
        PairSource: (split_list(config.pairs), config.pairs_weight),
    }
    main_type = detect_source_type(config.data)
    names, weight = specs.pop(main_type)
    return {main_type: ([*names, config.data], weight), **specs}


class Mixture:
    """The sources of a run.

    Attributes:
        counts: The number of samples of each source type in one device's shard of a batch.
        validation: The validation sets, by name.
        held_out_hazy_images: Held-out H×W×3 uint8 photos that have no ground truth.
    """

    def __init__(self, config: MixtureConfig, transform: Transform, specs: SourceSpecs) -> None:
        self._replica_count = get_replica_count()
        self.counts = _count_samples(specs, config.batch_size // self._replica_count)
        validation_pairs = []
        if config.validation:  # First, so that a wrong path fails before the slow caching.
            validation_pairs = read_validation_pairs(Path(config.validation).expanduser())

        budget = MemoryBudget(config.cache_gb * BYTES_PER_GB)
        self._sources: dict[type[Source], Source] = {}
        self.validation: dict[str, list[Example]] = {}
        self.held_out_hazy_images: list[np.ndarray] = []
        for source_type in self.counts:
            names, _ = specs[source_type]
            source = source_type(names, config, transform, budget)
            self._sources[source_type] = source
            self.validation |= source.validation
            self.held_out_hazy_images += source.held_out_hazy_images
        if validation_pairs:
            self.validation = {"pairs": validation_pairs}

    def draw_batch(self, rng: np.random.Generator) -> Batch:
        """Draw one global batch, which depends only on `rng`."""
        batch = {}
        for source_type, source in self._sources.items():
            sample_count = self.counts[source_type] * self._replica_count
            samples = [source.draw_sample(rng, self._sources) for _ in range(sample_count)]
            batch[source.name] = {
                key: np.stack([sample[key] for sample in samples]) for key in samples[0]
            }
        return batch

    def synthesize(
        self, batch: dict[str, Tensors], rng: StatelessRng
    ) -> dict[type[Source], TrainingBatch]:
        """Turn a device's shard of a drawn batch, N×H×W×C integers, into inputs and targets."""
        images = tf.nest.map_structure(normalize_images, batch)
        return {
            source_type: source.synthesize(images[source.name], rng.fork(self.counts[source_type]))
            for source_type, source in self._sources.items()
        }


def apportion_counts[Key](weights: dict[Key, float], total: int) -> dict[Key, int]:
    """Split `total` into positive integers, in proportion to `weights`.

    Each key first gets 1, and the Sainte-Laguë method assigns the rest. If `total` is less than the
    number of keys, the last keys are omitted.
    """
    counts = dict.fromkeys(list(weights)[:total], 1)
    for _ in range(total - len(counts)):
        next_key = max(counts, key=lambda key: weights[key] / (counts[key] + 0.5))
        counts[next_key] += 1
    return counts


def _count_samples(specs: SourceSpecs, batch_size: int) -> dict[type[Source], int]:
    """Apportion a per-device `batch_size` among the source types that have data and a weight."""
    weights = {
        source_type: weight for source_type, (names, weight) in specs.items() if names and weight
    }
    if not weights:
        raise DehazingError(f"--{next(iter(specs)).name}_weight must be above 0 for --data")
    counts = apportion_counts(weights, batch_size)
    for source_type in weights:
        if source_type not in counts:
            print(
                f"source '{source_type.name}' is skipped: the per-device batch size ({batch_size}) "
                f"is less than the number of sources ({len(weights)}); increase --batch_size"
            )
    return counts

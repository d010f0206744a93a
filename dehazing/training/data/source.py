"""The interface that each type of training data implements."""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from dehazing.datasets.example import Example
from dehazing.training.data.cache import MemoryBudget
from dehazing.training.data.config import MixtureConfig
from dehazing.training.data.pipeline import Sample
from dehazing.training.data.transforms import Transform, sharpen_sample, soften_sample
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.rng import StatelessRng

type Sources = Mapping[type[Source], Source]


class Dataset(Protocol):
    """Samples by index."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Sample: ...


class Source(abc.ABC):
    """Data sets of one type, which are sampled with equal probability.

    Attributes:
        name: The key of this source's samples in a batch, and the name of its flag.
        datasets: One data set for each of the constructor's `names`.
        validation: The held-out examples, by the name of their validation set.
        held_out_hazy_images: Held-out H×W×3 uint8 photos that have no ground truth.
    """

    name: str

    def __init__(
        self, names: list[str], config: MixtureConfig, transform: Transform, budget: MemoryBudget
    ) -> None:
        self._config = config
        self._transform = transform
        self._budget = budget
        self.validation: dict[str, list[Example]] = {}
        self.held_out_hazy_images: list[np.ndarray] = []
        # A repeated name raises the probability of its data set, which is still read only once.
        read_dataset = functools.cache(self._read_dataset)
        self.datasets = [read_dataset(name) for name in names]

    def draw_crop(
        self, rng: np.random.Generator, key: str = "", datasets: Sequence[Dataset] = ()
    ) -> Sample:
        """Draw a random crop of a random sample.

        Args:
            rng: The batch's generator.
            key: The only array to crop. By default, all are cropped.
            datasets: The data sets to draw from. By default, all of this source's.
        """
        datasets = datasets or self.datasets
        dataset = datasets[int(rng.integers(len(datasets)))]
        sample = dataset[int(rng.integers(len(dataset)))]
        if key:
            sample = {key: sample[key]}
        crop = dict(self._transform.crop(sample, rng))
        # Data sets differ in sharpness, by which a network could tell real from synthetic haze.
        if rng.random() < self._config.sharp_share:
            return sharpen_sample(crop, rng)
        return crop

    def draw_sample(self, rng: np.random.Generator, sources: Sources) -> Sample:
        """Draw the arrays that `synthesize` needs for one image. Some may come from `sources`."""
        crop = self.draw_crop(rng)
        if rng.random() < self._config.soft_share:
            return soften_sample(crop, rng)
        return crop

    @abc.abstractmethod
    def synthesize(self, images: Tensors, rng: StatelessRng) -> TrainingBatch:
        """Compute inputs and targets from stacked samples, N×H×W×C float32 in [0, 1].

        This runs inside the compiled step.
        """

    @abc.abstractmethod
    def _read_dataset(self, name: str) -> Dataset:
        """Return the training split of data set `name`, and add the rest to `validation`."""

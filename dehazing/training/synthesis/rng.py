"""Random numbers that depend only on the run's seed and the step."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from dehazing.training.cluster import get_local_shard, get_replica_count
from dehazing.training.nn.filters import upsample

type Range = tuple[float, float]


class Octave(NamedTuple):
    """One scale of `StatelessRng.fractal_noise`."""

    knot_count: int
    amplitude: float


class StatelessRng:
    """A float32 generator for a batch of N images, where N is the per-device `batch_size`.

    The same `seed`, an int64 tensor of shape (2,), and the same sequence of calls give the same
    values. On several devices, each gets its shard of the values that one device would draw.
    """

    def __init__(self, seed: tf.Tensor, batch_size: int = 1) -> None:
        self._seed = seed
        self._global_batch_size = batch_size * get_replica_count()
        self._call_count = 0

    def fork(self, batch_size: int) -> StatelessRng:
        """Return an independent generator for `batch_size` images per device."""
        return StatelessRng(self._derive_next_seed(), batch_size)

    def uniform(self, low: float, high: float, shape: tuple[int, ...] = (1, 1, 1)) -> tf.Tensor:
        """Draw N×`shape` values uniformly from [`low`, `high`)."""
        shape = (self._global_batch_size, *shape)
        values = tf.random.stateless_uniform(shape, self._derive_next_seed(), low, high)
        return get_local_shard(values)

    def log_uniform(self, low: float, high: float) -> tf.Tensor:
        """Draw N×1×1×1 values from [`low`, `high`), with a uniformly distributed logarithm."""
        return tf.exp(self.uniform(math.log(low), math.log(high)))

    def normal(self, shape: tuple[int, ...] = (1, 1, 1)) -> tf.Tensor:
        """Draw N×`shape` standard normal values."""
        shape = (self._global_batch_size, *shape)
        return get_local_shard(tf.random.stateless_normal(shape, self._derive_next_seed()))

    def log_tint(self, sigma: float) -> tf.Tensor:
        """Draw the N×1×1×3 logarithm of a colour cast, with standard deviation `sigma`."""
        return sigma * self.normal((1, 1, 3))

    def smooth_noise(self, knot_count: int, like: tf.Tensor) -> tf.Tensor:
        """Draw N×H×W×1 noise with the height and width of `like`.

        It is interpolated between `knot_count`×`knot_count` standard normal values.
        """
        return upsample(self.normal((knot_count, knot_count, 1)), *like.shape[-3:-1])

    def fractal_noise(self, octaves: Sequence[Octave], like: tf.Tensor) -> tf.Tensor:
        """Draw the N×H×W×1 sum of one `smooth_noise` for each of the `octaves`."""
        return sum(amplitude * self.smooth_noise(count, like) for count, amplitude in octaves)

    def bernoulli(self, probability: float | tf.Tensor) -> tf.Tensor:
        """Draw N×1×1×1 values that are 1.0 with `probability`, and otherwise 0.0."""
        return tf.cast(self.uniform(0, 1) < probability, tf.float32)

    def _derive_next_seed(self) -> tf.Tensor:
        self._call_count += 1
        return tf.random.fold_in(self._seed, tf.constant(self._call_count, tf.int64))

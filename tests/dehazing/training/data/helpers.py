"""Small mixtures for the data tests."""

import numpy as np
import tensorflow as tf

from dehazing.training.data import transforms
from dehazing.training.data.config import MixtureConfig
from dehazing.training.data.mixture import Mixture, supervised_kinds
from dehazing.training.synthesis.rng import StatelessRng


def build_mixture(data, batch_size=4, **settings):
    """Build a mixture of uncropped images that are 22 pixels wide and 18 high."""
    config = MixtureConfig(data=str(data), batch_size=batch_size, **settings)
    return Mixture(config, transforms.crops((22, 18), 0), supervised_kinds(config))


def synthesize_batch(mixture):
    """Return one `TrainingBatch` of a `mixture` that has a single source."""
    batch = tf.nest.map_structure(tf.constant, mixture.draw_batch(np.random.default_rng(0)))
    rng = StatelessRng(tf.constant([0, 0], tf.int64))
    (training_batch,) = mixture.synthesize(batch, rng).values()
    return training_batch

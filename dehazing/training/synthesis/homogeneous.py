"""The papers' haze: homogeneous and grey, with a density that is proportional to depth."""

import tensorflow as tf

from dehazing.imaging.scattering import apply_haze
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.rng import Range, StatelessRng


def synthesize_homogeneous_haze(
    rng: StatelessRng, airlight_range: Range, beta_range: Range, clear: tf.Tensor, depth: tf.Tensor
) -> TrainingBatch:
    """Apply DR-Net's equations 1 and 2, with a grey airlight and a β drawn for each image.

    `clear` is N×H×W×3 and `depth` is N×H×W×1, both in [0, 1].
    """
    density = rng.uniform(*beta_range) * depth
    transmission = tf.exp(-density)
    hazy = apply_haze(clear, transmission, rng.uniform(*airlight_range))
    curvature = tf.zeros_like(density[:, :1, :1])
    return TrainingBatch(hazy, clear, density, transmission, curvature)

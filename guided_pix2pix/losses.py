"""The generator's losses: equations 4, 6 and 7. Equation 5 is in dehazing/training/gan.py."""

import keras
import tensorflow as tf

from dehazing.training.nn.losses import mse
from dehazing.training.nn.tensors import Tensors
from guided_pix2pix.config import Config


def compute_generator_losses(
    generated: tf.Tensor,
    clear: tf.Tensor,
    vgg: keras.Model | None,
    step_index: tf.Tensor,
    config: Config,
) -> Tensors:
    """Compute the weighted terms of equation 4, except for the adversarial one.

    Args:
        generated: The generator's N×H×W×3 float32 output, nominally in [0, 1].
        clear: N×H×W×3 float32 ground truth in [0, 1].
        vgg: The model from `load_vgg`, or None to omit the perceptual loss.
        step_index: An int64 scalar.
        config: Supplies the weights and `perceptual_every`.

    Returns:
        The scalars "pixel" (equation 6) and, with a `vgg`, "perceptual" (equation 7). The latter
        is 0 unless `step_index` is a multiple of `config.perceptual_every`.
    """
    terms = {"pixel": config.pixel_weight * _compute_pixel_loss(generated, clear)}
    if vgg is None:
        return terms
    interval = config.perceptual_every

    def compute_perceptual_term() -> tf.Tensor:
        # The factor `interval` keeps the mean weight over all steps at μ.
        return interval * config.perceptual_weight * _compute_perceptual_loss(generated, clear, vgg)

    if interval == 1:
        terms["perceptual"] = compute_perceptual_term()
    else:
        is_due = step_index % interval == 0
        terms["perceptual"] = tf.cond(is_due, compute_perceptual_term, lambda: 0.0)
    return terms


def _compute_pixel_loss(generated: tf.Tensor, clear: tf.Tensor) -> tf.Tensor:
    """Compute equation 6, the mean absolute error. The paper's minus sign is a misprint."""
    return tf.reduce_mean(tf.abs(clear - generated))


def _compute_perceptual_loss(generated: tf.Tensor, clear: tf.Tensor, vgg: keras.Model) -> tf.Tensor:
    """Compute equation 7, the sum of the mean squared errors of VGG16's feature maps."""
    feature_pairs = zip(vgg(generated), vgg(clear), strict=True)
    return tf.add_n([mse(actual, target) for actual, target in feature_pairs])

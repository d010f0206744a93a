"""hazefield's supervised losses. Images are N×S×S×3 float32, nominally in [0, 1]."""

import functools

import tensorflow as tf

from dehazing.training.nn.filters import average_pool
from dehazing.training.nn.losses import compute_ssim_loss, mse
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis.batch import TrainingBatch
from hazefield.config import Config
from hazefield.field import CELL_SIZE, STRENGTH_BIAS, apply_coefficients, apply_field

RMS_EPSILON = 1e-6  # Keeps the square root's gradient finite at an error of 0.
SSIM_BLOCK_SIZE = 4  # In pixels.
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2
MIN_STRENGTH_LOGIT = -1.0


def compute_supervised_losses(samples: TrainingBatch, outputs: Tensors, config: Config) -> Tensors:
    """Compute the weighted losses of samples that have a target.

    Args:
        samples: N×S×S×3 float32 hazy images and targets in [0, 1].
        outputs: The float32 outputs of `build_training_network`'s model for those samples.
        config: Supplies the weights.

    Returns:
        The scalars "rms", "ssim" and "first_pass". Synthetic haze, whose parameters are known,
        adds "density", "transmission" and "curve".
    """
    result = apply_field(samples.hazy, outputs)
    terms = {
        "rms": compute_rms_loss(result, samples.target),
        "ssim": config.ssim_weight * _compute_block_ssim_loss(result, samples.target),
        "first_pass": config.first_pass_weight * _compute_first_pass_loss(samples, outputs),
    }
    if samples.density is not None:
        density_loss = _compute_cell_l1_loss(outputs["density"], samples.density)
        transmission_loss = _compute_cell_l1_loss(outputs["transmission"], samples.transmission)
        terms["density"] = config.density_weight * density_loss
        terms["transmission"] = config.transmission_weight * transmission_loss
        terms["curve"] = config.curve_weight * mse(outputs["curvature"], samples.curvature)
    return terms


def compute_rms_loss(result: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Compute the scalar mean of each N×H×W×C float32 image's root-mean-square error.

    Unlike the MSE, it does not let images with large errors dominate the gradient.
    """
    mean_squared_errors = tf.reduce_mean(tf.square(result - target), axis=[1, 2, 3])
    return tf.reduce_mean(tf.sqrt(mean_squared_errors + RMS_EPSILON))


def compute_strength_loss(overall_logits: tf.Tensor, hazy_weights: tf.Tensor) -> tf.Tensor:
    """Penalize a strength near 0 on hazy images, where the other losses' gradients vanish.

    Args:
        overall_logits: The N×1×1×4 float32 input of `FieldHead`.
        hazy_weights: N×1×1×1 float32 in [0, 1]; 0 for clear images.

    Returns:
        A scalar hinge loss on strength logits below `MIN_STRENGTH_LOGIT`.
    """
    shortfall = tf.nn.relu(MIN_STRENGTH_LOGIT - overall_logits[..., :1] - STRENGTH_BIAS)
    return tf.reduce_mean(hazy_weights * shortfall)


def _compute_block_ssim_loss(result: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Compute SSIM's loss on disjoint blocks. The RMS loss alone favours too little contrast."""
    window_mean = functools.partial(average_pool, size=SSIM_BLOCK_SIZE)
    return compute_ssim_loss(result, target, window_mean, SSIM_C1, SSIM_C2)


def _compute_first_pass_loss(samples: TrainingBatch, outputs: Tensors) -> tf.Tensor:
    """Compute the RMS loss of the first pass alone, at the field's resolution to save time."""
    result = apply_coefficients(
        average_pool(samples.hazy, CELL_SIZE),
        outputs["first_gain"],
        outputs["first_offset"],
        outputs["first_curvature"],
    )
    return compute_rms_loss(result, average_pool(samples.target, CELL_SIZE))


def _compute_cell_l1_loss(cell_values: tf.Tensor, pixel_targets: tf.Tensor) -> tf.Tensor:
    """Compute the mean absolute error of a map with one value per cell of the field."""
    return tf.reduce_mean(tf.abs(cell_values - average_pool(pixel_targets, CELL_SIZE)))

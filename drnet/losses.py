"""DR-Net's losses: equations 3 to 9, and 11. Equation 10 is in dehazing/training/gan.py."""

import functools

import tensorflow as tf

from dehazing.training.nn.filters import box_filter
from dehazing.training.nn.losses import compute_ssim_loss, mse
from dehazing.training.nn.tensors import Tensors
from drnet.config import Config


def compute_dehazing_losses(
    outputs: Tensors, clear: tf.Tensor, transmission: tf.Tensor | None, config: Config
) -> Tensors:
    """Compute the losses of the transmission and haze-removal subnetworks, which train jointly.

    Args:
        outputs: The N×H×W×C float32 outputs of the network from `build_dehazer`.
        clear: N×H×W×3 float32 ground truth in [0, 1].
        transmission: M×H×W×1 float32 ground truth in [0, 1] for the first M ≤ N images, or None
            if no image has any.
        config: Supplies the SSIM parameters.

    Returns:
        Scalar terms. "removal_mse" is equation 8, and equation 9 adds "removal_ssim" to it. With a
        `transmission` and its subnetwork, there are also the terms of equation 7, weighted by
        M / N: "coarse_mse" (equation 3), "fine_mse" (4) and "fine_ssim" (6). "total" is their sum.
    """
    terms = {
        "removal_mse": mse(outputs["clear"], clear),
        "removal_ssim": _compute_dense_ssim_loss(outputs["clear"], clear, config),
    }
    if config.transmission and transmission is not None:
        labelled_count = transmission.shape[0]
        coarse = outputs["coarse"][:labelled_count]
        fine = outputs["transmission"][:labelled_count]
        weight = labelled_count / clear.shape[0]
        terms["coarse_mse"] = weight * mse(coarse, transmission)
        terms["fine_mse"] = weight * mse(fine, transmission)
        terms["fine_ssim"] = weight * _compute_dense_ssim_loss(fine, transmission, config)
    return {**terms, "total": tf.add_n(list(terms.values()))}


def compute_content_losses(refined: tf.Tensor, dehazed: tf.Tensor, config: Config) -> Tensors:
    """Compute the losses that keep the refinement's output close to its input.

    Args:
        refined: The generator's N×H×W×3 float32 output, nominally in [0, 1].
        dehazed: Its N×H×W×3 float32 input in [0, 1].
        config: Supplies the SSIM parameters.

    Returns:
        The scalars "content_mse" (equation 11) and "content_ssim" (the SSIM term of equation 12).
    """
    return {
        "content_mse": mse(refined, dehazed),
        "content_ssim": _compute_dense_ssim_loss(refined, dehazed, config),
    }


def _compute_dense_ssim_loss(prediction: tf.Tensor, target: tf.Tensor, config: Config) -> tf.Tensor:
    """Compute equation 6: one minus the mean of equation 5 over a uniform window at every pixel."""
    window_mean = functools.partial(box_filter, window=config.ssim_window)
    return compute_ssim_loss(prediction, target, window_mean, config.ssim_c1, config.ssim_c2)

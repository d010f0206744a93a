"""The gate: one classifier for the whole photo, which decides whether it is hazy.

The gate scales the field's density evenly, so an uncertain photo gets a weaker correction.
"""

import tensorflow as tf

from dehazing.training.nn.filters import ramp_between
from dehazing.training.synthesis.batch import TrainingBatch

GATE_BIAS = 2.0  # An output of 0 then means that the photo is probably hazy.
# The gate's logit is this multiple of the haze score's, so that a photo that is probably clear
# stays exactly as it is, and one that is probably hazy gets the whole effect.
GATE_SHARPNESS = 2.0
OPEN_GATE_OUTPUT = 12.0  # `compute_gate` maps it to within 1e-6 of 1.
LABEL_SMOOTHING = 0.02  # Some real photos are mislabelled.
MAX_CLEAR_RMS = 1e-5  # A root-mean-square difference from the target that is only rounding error.
# Root-mean-square differences from the target, between which synthetic haze becomes visible.
INVISIBLE_HAZE_RMS = 0.015
VISIBLE_HAZE_RMS = 0.06


def compute_gate(gate_output: tf.Tensor) -> tf.Tensor:
    """Map the N×1×1×1 float32 `gate_output` to the applied fraction of the field, in [0, 1]."""
    return tf.sigmoid(gate_output + GATE_BIAS)


def compute_haze_logit(gate_output: tf.Tensor) -> tf.Tensor:
    """Map the N×1×1×1 float32 `gate_output` to the log-odds that the photo is hazy."""
    return (gate_output + GATE_BIAS) / GATE_SHARPNESS


def label_haze(batch: TrainingBatch) -> tuple[tf.Tensor, tf.Tensor]:
    """Label each image of `batch` as hazy or clear.

    An image without a target is a real hazy photo, and one that equals its target is clear.

    Returns:
        Labels, which are 1 for hazy images and 0 for clear ones, and their weights in [0, 1]. Both
        are N×1×1×1 float32. Haze that is too thin to see gets a weight of 0.
    """
    if batch.target is None:
        ones = tf.ones_like(batch.hazy[:, :1, :1, :1])
        return ones, ones
    rms = tf.sqrt(tf.reduce_mean(tf.square(batch.hazy - batch.target), [1, 2, 3], keepdims=True))
    is_hazy = rms > MAX_CLEAR_RMS
    weights = tf.where(is_hazy, ramp_between(rms, INVISIBLE_HAZE_RMS, VISIBLE_HAZE_RMS), 1.0)
    return tf.cast(is_hazy, tf.float32), weights


def force_gate_open(gate_output: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Open the gate for hazy images, and stop its gradient for clear ones. All are N×1×1×1.

    The field then learns from every hazy image at full strength, and the gate learns from its
    labels alone. Trained on the reconstruction error, it would close for every real photo.
    """
    return tf.where(labels > 0, OPEN_GATE_OUTPUT, tf.stop_gradient(gate_output))


def compute_gate_loss(gate_output: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Compute the haze score's weighted mean cross-entropy, from N×1×1×1 float32 arguments."""
    smoothed_labels = labels * (1 - 2 * LABEL_SMOOTHING) + LABEL_SMOOTHING
    logits = compute_haze_logit(gate_output)
    losses = tf.nn.sigmoid_cross_entropy_with_logits(smoothed_labels, logits)
    return tf.reduce_mean(weights * losses)

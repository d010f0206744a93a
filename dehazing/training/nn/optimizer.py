"""The optimizer with its schedule, and an update that supports loss scaling and replicas."""

import keras
import tensorflow as tf
from keras import Model, Optimizer

from dehazing.training.cluster import get_replica_count
from dehazing.training.config import TrainingConfig
from dehazing.training.nn.muon import ConvolutionMuon
from dehazing.training.nn.tensors import Tensors

GRADIENT_NORM = "gradient_norm"


def build_optimizer(config: TrainingConfig, network: Model, prefix: str = "") -> Optimizer:
    """Build an optimizer for `network`, with loss scaling if the network computes in float16.

    `prefix` distinguishes the variable names of several optimizers in one checkpoint.
    """
    warmup_steps = min(config.warmup_steps, config.steps - 1)
    schedule = keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=0.0 if warmup_steps else config.learning_rate,
        warmup_target=config.learning_rate if warmup_steps else None,
        warmup_steps=warmup_steps,
        decay_steps=config.steps - warmup_steps,
        alpha=0.0 if config.schedule == "cosine" else 1.0,
    )
    optimizer_type = ConvolutionMuon if config.optimizer == "muon" else keras.optimizers.Adam
    optimizer = optimizer_type(
        schedule,
        beta_1=config.beta_1,
        beta_2=config.beta_2,
        global_clipnorm=config.clip_norm / get_replica_count() or None,  # See `minimize`.
        weight_decay=config.weight_decay or None,
        name=prefix + config.optimizer,
    )
    optimizer.exclude_from_weight_decay(
        [weight for weight in network.trainable_weights if weight.ndim < 2]
    )
    if network.compute_dtype == "float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, name=f"{prefix}loss_scale")
    optimizer.build(network.trainable_weights)
    return optimizer


def minimize(
    optimizer: Optimizer, network: Model, tape: tf.GradientTape, loss: tf.Tensor
) -> Tensors:
    """Update `network` from the scalar `loss` that `tape` recorded.

    Returns:
        The scalar norm of the gradient before clipping, under the key `GRADIENT_NORM`.
    """
    # `apply` divides by the loss scale, so the backward pass must start from it.
    scale = optimizer.scale_loss(tf.ones_like(loss))
    gradients = tape.gradient(loss, network.trainable_weights, output_gradients=scale)
    replica_count = get_replica_count()
    if replica_count > 1:
        # Keras clips on each device and then sums, so each gets an equal fraction of the mean.
        means = tf.distribute.get_replica_context().all_reduce("MEAN", gradients)
        gradients = [mean / replica_count for mean in means]
    optimizer.apply(gradients, network.trainable_weights)
    return {GRADIENT_NORM: replica_count * tf.linalg.global_norm(gradients) / scale}

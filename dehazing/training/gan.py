"""The GAN update: one step for the generator, and then one for its discriminator."""

from collections.abc import Callable

import keras
import tensorflow as tf

from dehazing.training.config import TrainingConfig
from dehazing.training.nn.optimizer import build_optimizer, minimize
from dehazing.training.nn.tensors import Tensors
from dehazing.training.trainer import Trainer


def compute_log_loss(scores: tf.Tensor, is_real: bool) -> tf.Tensor:
    """Return the scalar mean of -log D if `is_real`, or else of -log(1 - D).

    D is the sigmoid of `scores`, which may have any shape.
    """
    return tf.reduce_mean(tf.nn.softplus(-scores if is_real else scores))


def compute_least_squares_loss(scores: tf.Tensor, is_real: bool) -> tf.Tensor:
    """Return the scalar mean squared distance of `scores` from 1 if `is_real`, or else from 0."""
    target = 1.0 if is_real else 0.0
    return tf.reduce_mean(tf.square(scores - target))


ADVERSARIAL_LOSSES = {"log": compute_log_loss, "least_squares": compute_least_squares_loss}


class Adversary:
    """A discriminator with its optimizer.

    `loss` is a key of `ADVERSARIAL_LOSSES`, and `weight` scales that term of the generator's loss.
    """

    def __init__(
        self, discriminator: keras.Model, config: TrainingConfig, loss: str, weight: float = 1.0
    ) -> None:
        self.discriminator = discriminator
        self.optimizer = build_optimizer(config, discriminator, prefix="discriminator_")
        self._compute_loss = ADVERSARIAL_LOSSES[loss]
        self._weight = weight

    def list_variables(self) -> list[keras.Variable]:
        """Return the variables that a checkpoint must store."""
        return [*self.discriminator.weights, *self.optimizer.variables]

    def update(
        self, generator: Trainer, generate: Callable[[], tuple[tf.Tensor, Tensors]], real: tf.Tensor
    ) -> Tensors:
        """Update the generator and the discriminator once.

        Args:
            generator: The trainer whose network and optimizer are the generator's.
            generate: Runs the generator. It returns the fake batch, which has the shape of `real`,
                and the generator's non-adversarial scalar losses.
            real: The discriminator's N×H×W×C real batch.

        Returns:
            The scalars that `Trainer.step` returns, with the discriminator's loss added.
        """
        with tf.GradientTape(persistent=True) as tape:
            fake, terms = generate()
            # Normalizing two separate batches would remove their difference in contrast and colour.
            scores = self.discriminator(tf.concat([fake, real], axis=0), training=True)
            fake_scores, real_scores = tf.split(scores, 2)
            # This is the non-saturating loss: log(1 - D) has no gradient when D is near 0.
            terms["adversarial"] = self._weight * self._compute_loss(fake_scores, is_real=True)
            generator_loss = tf.add_n(list(terms.values()))
            real_loss = self._compute_loss(real_scores, is_real=True)
            discriminator_loss = real_loss + self._compute_loss(fake_scores, is_real=False)
        gradient_metrics = minimize(generator.optimizer, generator.network, tape, generator_loss)
        minimize(self.optimizer, self.discriminator, tape, discriminator_loss)
        losses = {"total": generator_loss, "discriminator": discriminator_loss}
        return terms | losses | gradient_metrics

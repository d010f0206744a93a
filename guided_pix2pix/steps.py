"""The training step of Algorithm 1, with the generator's loss of equation 4."""

import dataclasses
import functools

import keras
import tensorflow as tf

from dehazing.training import loop
from dehazing.training.data import transforms
from dehazing.training.data.mixture import Mixture, supervised_kinds
from dehazing.training.gan import Adversary
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis.batch import concatenate_batches
from dehazing.training.synthesis.rng import StatelessRng
from dehazing.training.trainer import Trainer
from guided_pix2pix.config import Config
from guided_pix2pix.losses import compute_generator_losses
from guided_pix2pix.networks import build_discriminator, build_generator
from guided_pix2pix.vgg import load_vgg


class Pix2pixTrainer(Trainer[Config]):
    """Trains the generator against a discriminator that is conditioned on the hazy image."""

    name = "pix2pix"

    def __init__(self, config: Config) -> None:
        self._vgg = load_vgg(config.vgg_weights) if config.perceptual_weight > 0 else None
        transform = transforms.make_resized_crop_transform(config.size, config.smallest_view)
        super().__init__(config, Mixture(config, transform, supervised_kinds(config)))
        discriminator_config = dataclasses.replace(
            config,
            optimizer="adam",
            learning_rate=config.discriminator_learning_rate,
            weight_decay=0.0,
        )
        discriminator = build_discriminator(config)
        self.adversary = Adversary(discriminator, discriminator_config, config.adversarial_loss)

    def build_network(self) -> keras.Model:
        """Build the generator."""
        return build_generator(self.config)

    def interface(self) -> dict[str, object]:
        """Return the model file's `interface`."""
        return {"kind": "whole_image", "working_pixels": self.config.working_size**2}

    def list_variables(self) -> list[keras.Variable]:
        """Return the variables to checkpoint, including the discriminator's."""
        return super().list_variables() + self.adversary.list_variables()

    def step(self, batch: Tensors, rng: StatelessRng, step_index: tf.Tensor) -> Tensors:
        """Update the generator and the discriminator, and return the scalar loss terms."""
        samples = concatenate_batches(self.data.synthesize(batch, rng).values())

        def run_generator() -> tuple[tf.Tensor, Tensors]:
            generated = self.network(samples.hazy, training=True)["clear"]
            terms = compute_generator_losses(
                generated, samples.target, self._vgg, step_index, self.config
            )
            return tf.concat([samples.hazy, generated], axis=3), terms

        real_pairs = tf.concat([samples.hazy, samples.target], axis=3)
        return self.adversary.update(self, run_generator, real_pairs)


train = functools.partial(loop.train, Pix2pixTrainer)

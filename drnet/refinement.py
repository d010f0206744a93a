"""The weakly supervised refinement (sections III-D and III-E1), with the dehazer frozen."""

import dataclasses

import keras
import tensorflow as tf

from dehazing.models.model_files import ModelFile
from dehazing.training import checkpoints
from dehazing.training.data import transforms
from dehazing.training.data.mixture import Mixture, SourceSpecs
from dehazing.training.data.sources import PhotoSource, UnpairedSource
from dehazing.training.export.onnx_file import read_weights
from dehazing.training.gan import Adversary
from dehazing.training.nn.optimizer import minimize
from dehazing.training.nn.tensors import Tensors, index_by_path, normalize_images
from dehazing.training.synthesis.rng import StatelessRng
from dehazing.training.trainer import Trainer
from drnet.config import Config
from drnet.losses import compute_content_losses
from drnet.networks import build_discriminator, build_drnet, describe_interface, split_weights


class WarmUpTrainer(Trainer[Config]):
    """Trains the generator on the content losses alone, after the model in `config.dehazer`."""

    name = "drnet-warmup"

    def __init__(self, config: Config) -> None:
        super().__init__(config, _build_mixture(config))
        frozen_weights, self._refiner_weights = split_weights(index_by_path(self.network.weights))
        dehazer_path = ModelFile(config.dehazer).path
        dehazer_values, _ = split_weights(read_weights(dehazer_path))
        checkpoints.assign_variables(frozen_weights, dehazer_values, dehazer_path)

    def build_network(self) -> keras.Model:
        """Build the frozen dehazer and the generator."""
        return build_drnet(self.config)

    def interface(self) -> dict[str, object]:
        """Return the model file's `interface`."""
        return describe_interface(self.network, self.config)

    def inherit_weights(self, parent: ModelFile) -> None:
        """Load the generator's weights from `parent`, if it has a generator."""
        _, refiner_values = split_weights(read_weights(parent.path))
        if refiner_values:
            checkpoints.assign_variables(self._refiner_weights, refiner_values, parent.path)

    def list_variables(self) -> list[keras.Variable]:
        """Return the variables to checkpoint.

        The frozen weights are excluded, so a resumed run uses the current `config.dehazer`.
        """
        return [*self._refiner_weights.values(), *self.optimizer.variables]

    def step(self, batch: Tensors, rng: StatelessRng, step_index: tf.Tensor) -> Tensors:
        """Update the generator on equation 12 without L_GAN, and return the scalar loss terms."""
        with tf.GradientTape() as tape:
            _, terms = self._run_generator(batch)
            terms["total"] = tf.add_n(list(terms.values()))
        return terms | minimize(self.optimizer, self.network, tape, terms["total"])

    def _run_generator(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Return the batch's refined N×H×W×3 hazy photos, and their content losses."""
        hazy = normalize_images(batch[UnpairedSource.name]["hazy"])
        outputs = self.network(hazy, training=True)
        refined = outputs["clear"]
        return refined, compute_content_losses(refined, outputs["dehazed"], self.config)


class AdversarialTrainer(WarmUpTrainer):
    """Adds the adversarial loss of equation 10, which completes equation 12."""

    name = "drnet-refined"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        discriminator = build_discriminator(config)
        self.adversary = Adversary(discriminator, config, "log", config.adversarial_weight)

    def list_variables(self) -> list[keras.Variable]:
        """Return the variables to checkpoint, including the discriminator's."""
        return super().list_variables() + self.adversary.list_variables()

    def step(self, batch: Tensors, rng: StatelessRng, step_index: tf.Tensor) -> Tensors:
        """Update the generator and the discriminator, and return the scalar loss terms."""
        real = normalize_images(batch[PhotoSource.name]["clear"])
        return self.adversary.update(self, lambda: self._run_generator(batch), real)


def _build_mixture(config: Config) -> Mixture:
    """Build batches of `config.batch_size` hazy photos and as many unrelated clear photos."""
    transform = transforms.crops((config.refine_width, config.refine_height), config.refine_crop)
    source_specs: SourceSpecs = {
        UnpairedSource: ([config.refine_hazy], 1),
        PhotoSource: ([config.refine_clear], 1),
    }
    mixture_config = dataclasses.replace(config, batch_size=2 * config.batch_size, soft_share=0.0)
    return Mixture(mixture_config, transform, source_specs)

"""Joint training of the transmission and haze-removal subnetworks (section III-E1)."""

import keras
import tensorflow as tf

from dehazing.models.model_files import ModelFile
from dehazing.training import checkpoints
from dehazing.training.data import transforms
from dehazing.training.data.mixture import Mixture, supervised_kinds
from dehazing.training.export.onnx_file import read_weights
from dehazing.training.nn.optimizer import minimize
from dehazing.training.nn.tensors import Tensors, index_by_path
from dehazing.training.synthesis.batch import concatenate_batches
from dehazing.training.synthesis.rng import StatelessRng
from dehazing.training.trainer import Trainer
from drnet.config import Config
from drnet.losses import compute_dehazing_losses
from drnet.networks import build_dehazer, describe_interface, split_weights


class DehazingTrainer(Trainer[Config]):
    """Trains the dehazer on the sum of equations 7 and 9."""

    name = "drnet"

    def __init__(self, config: Config) -> None:
        transform = transforms.crops((config.width, config.height), config.crop)
        super().__init__(config, Mixture(config, transform, supervised_kinds(config)))

    def build_network(self) -> keras.Model:
        """Build the dehazer."""
        return build_dehazer(self.config)

    def interface(self) -> dict[str, object]:
        """Return the model file's `interface`."""
        return describe_interface(self.network, self.config)

    def inherit_weights(self, parent: ModelFile) -> None:
        """Load the dehazer's weights from `parent`, and ignore any refiner's."""
        values, _ = split_weights(read_weights(parent.path))
        checkpoints.assign_variables(index_by_path(self.network.weights), values, parent.path)

    def step(self, batch: Tensors, rng: StatelessRng, step_index: tf.Tensor) -> Tensors:
        """Update the dehazer on one batch, and return the scalar loss terms."""
        samples = concatenate_batches(self.data.synthesize(batch, rng).values())
        # Equation 2, where the density is β times the depth.
        transmission = None if samples.density is None else tf.exp(-samples.density)
        with tf.GradientTape() as tape:
            outputs = self.network(samples.hazy, training=True)
            terms = compute_dehazing_losses(outputs, samples.target, transmission, self.config)
        return terms | minimize(self.optimizer, self.network, tape, terms["total"])

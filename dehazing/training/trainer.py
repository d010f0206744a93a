"""The interface between a model and the training loop."""

import abc

import keras
import tensorflow as tf

from dehazing.models.model_files import ModelFile
from dehazing.training import checkpoints
from dehazing.training.checkpoints import Values, Variables
from dehazing.training.config import TrainingConfig
from dehazing.training.data.mixture import Mixture
from dehazing.training.export.onnx_file import read_weights
from dehazing.training.nn.optimizer import build_optimizer
from dehazing.training.nn.tensors import Tensors, index_by_path
from dehazing.training.synthesis.rng import StatelessRng


class Trainer[Config: TrainingConfig](abc.ABC):
    """One model's state, data and update.

    Attributes:
        name: The architecture's name, which the workdir and the model file record.
        config: The run's settings.
        data: The training and validation data.
        network: The network that is trained and exported.
        optimizer: The optimizer of `network`.
    """

    name: str

    def __init__(self, config: Config, data: Mixture) -> None:
        self.config = config
        self.data = data
        self.network = self.build_network()
        self.optimizer = build_optimizer(config, self.network)

    @abc.abstractmethod
    def build_network(self) -> keras.Model:
        """Build a new instance of the network that users will run. It returns a dict of outputs."""

    @abc.abstractmethod
    def step(self, batch: Tensors, rng: StatelessRng, step_index: tf.Tensor) -> Tensors:
        """Update the weights once. This runs inside a `tf.function`.

        Args:
            batch: This device's shard of `data.draw_batch`, as N×H×W×C integer tensors.
            rng: The generator of this step.
            step_index: The number of earlier updates, as an int64 scalar.

        Returns:
            Scalars by name: each loss term, their "total", and the result of `minimize`.
        """

    @abc.abstractmethod
    def interface(self) -> dict[str, object]:
        """Describe how `dehazing.load` must run the network. See docs/api.md, "Model files"."""

    def initialize_weights(self) -> None:  # noqa: B027
        """Prepare the weights of a run that has neither a checkpoint nor `--init_from`."""

    def inherit_weights(self, parent: ModelFile) -> None:
        """Load the weights of the model file that `--init_from` names."""
        weights = index_by_path(self.network.weights)
        version = parent.metadata["format_version"]
        values = self.migrate_values(read_weights(parent.path), version, weights)
        checkpoints.assign_variables(weights, values, parent.path)

    def migrate_values(self, values: Values, version: int, variables: Variables) -> Values:
        """Convert stored `values` of format `version` to the names and shapes of `variables`."""
        return values

    def list_variables(self) -> list[keras.Variable]:
        """Return the variables that a checkpoint must store."""
        return [*self.network.weights, *self.optimizer.variables]

    def get_state(self) -> dict[str, keras.Variable]:
        """Return the checkpointed variables, by path."""
        return index_by_path(self.list_variables())

"""Training on several devices or several machines, through tf.distribute."""

import functools
import os

import tensorflow as tf

from dehazing.errors import DehazingError


class Cluster:
    """The processes that TF_CONFIG lists, or else this one with its first `device_count` devices.

    Attributes:
        strategy: The distribution strategy.
        is_chief: Whether this is the process that writes files.
    """

    def __init__(self, device_count: int) -> None:
        self._is_multi_worker = bool(os.environ.get("TF_CONFIG"))
        self.is_chief = True
        if self._is_multi_worker:
            try:
                self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            except (ValueError, KeyError, TypeError, tf.errors.OpError) as error:
                raise DehazingError(f"could not join TF_CONFIG's cluster: {error}") from error
            self.is_chief = self.strategy.extended.should_checkpoint
        elif device_count > 1:
            self.strategy = tf.distribute.MirroredStrategy(_set_up_devices(device_count))
        else:
            self.strategy = tf.distribute.get_strategy()

    def all_gather(self, value: int) -> list[int]:
        """Block until every process has called this, and return the `value` of each."""
        if not self._is_multi_worker:
            return [value]
        return [int(item) for item in self._gather_tensor(tf.constant([value], tf.int64))]

    def barrier(self) -> None:
        """Block until every process has called this."""
        self.all_gather(0)

    @tf.function(autograph=False)
    def _gather_tensor(self, value: tf.Tensor) -> tf.Tensor:
        return self.strategy.gather(self.strategy.run(tf.identity, (value,)), axis=0)


@functools.cache
def get_cluster(device_count: int) -> Cluster:
    """Return this process's cluster. TensorFlow can set up devices and connections only once."""
    return Cluster(device_count)


def get_replica_count() -> int:
    """Return the number of devices that share each batch, under the strategy in scope."""
    return int(tf.distribute.get_strategy().num_replicas_in_sync)


def get_local_shard(batch: tf.Tensor) -> tf.Tensor:
    """Return the current replica's slice along the first axis of `batch`, of any shape."""
    replica_count = get_replica_count()
    if replica_count == 1:
        return batch
    replica_index = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.gather(tf.stack(tf.split(batch, replica_count)), replica_index)


def _set_up_devices(count: int) -> list[tf.config.LogicalDevice]:
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:  # Logical CPUs give no speed-up, but allow testing a distributed run.
        cpu = tf.config.list_physical_devices("CPU")[0]
        configurations = [tf.config.LogicalDeviceConfiguration()] * count
        tf.config.set_logical_device_configuration(cpu, configurations)
    elif len(gpus) < count:
        raise DehazingError(f"--devices={count} exceeds the number of visible GPUs ({len(gpus)})")
    return list(tf.config.list_logical_devices("GPU" if gpus else "CPU")[:count])

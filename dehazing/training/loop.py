"""The training loop. It schedules steps, checkpoints and summaries, and defines no loss."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf
import tqdm

from dehazing.app import runner
from dehazing.errors import DehazingError
from dehazing.training import cluster, device
from dehazing.training.config import TrainingConfig
from dehazing.training.data import pipeline
from dehazing.training.nn.optimizer import GRADIENT_NORM
from dehazing.training.nn.tensors import Tensors
from dehazing.training.resumption import read_resumed_record
from dehazing.training.synthesis.rng import StatelessRng
from dehazing.training.trainer import Trainer
from dehazing.training.workdir import Workdir, lock_workdir

TERMINAL_REFRESH_SECONDS = 0.2
LOG_FILE_REFRESH_SECONDS = 30  # A log file keeps every refresh of the progress bar.
PROGRESS_SMOOTHING = 0.02  # The latest interval's weight in the displayed speed.


def train[Config: TrainingConfig](
    build_trainer: Callable[[Config], Trainer], config: Config
) -> Trainer:
    """Train to `config.steps`, resuming from the workdir's checkpoint if it has one."""
    with lock_workdir(config):
        read_resumed_record(config)  # Rejects an invalid --init_from before the data is loaded.
        print(device.describe_devices(config), flush=True)
        trainer = create_trainer(build_trainer, config)
        _TrainingLoop(trainer, config).run()
    return trainer


def create_trainer[Config: TrainingConfig](
    build_trainer: Callable[[Config], Trainer], config: Config
) -> Trainer:
    """Call `build_trainer` under the seed, precision and distribution strategy of `config`."""
    strategy = cluster.get_cluster(config.devices).strategy
    replica_count = strategy.num_replicas_in_sync
    if config.batch_size % replica_count != 0:
        raise DehazingError(
            f"--batch_size={config.batch_size} is not a multiple of the number of devices "
            f"({replica_count})"
        )
    keras.utils.set_random_seed(config.seed)
    with strategy.scope(), device.precision_scope(device.choose_precision(config)):
        return build_trainer(config)


def compile_step(
    trainer: Trainer, config: TrainingConfig
) -> tf.types.experimental.PolymorphicFunction:
    """Compile `trainer.step` into one graph.

    The result takes a global batch and a scalar int64 step index, and returns scalars by name.
    """
    strategy = cluster.get_cluster(config.devices).strategy

    def run_local_step(batch: dict[str, Tensors], step_index: tf.Tensor) -> Tensors:
        rng = StatelessRng(tf.stack([tf.constant(config.seed, tf.int64), step_index]))
        local_batch = tf.nest.map_structure(cluster.get_local_shard, batch)
        return trainer.step(local_batch, rng, step_index)

    if strategy.num_replicas_in_sync == 1:
        uses_xla = device.should_use_xla(config)
        return tf.function(run_local_step, autograph=False, jit_compile=uses_xla)

    def run_distributed_step(batch: dict[str, Tensors], step_index: tf.Tensor) -> Tensors:
        replica_function = tf.autograph.experimental.do_not_convert(run_local_step)
        losses = strategy.run(replica_function, (batch, step_index))
        return {name: strategy.reduce("MEAN", loss, axis=None) for name, loss in losses.items()}

    # XLA cannot compile Keras's all-reduce of the gradients.
    return tf.function(run_distributed_step, autograph=False)


class _TrainingLoop:
    """One process's run, from the restored step to the last step or a stop signal."""

    def __init__(self, trainer: Trainer, config: TrainingConfig) -> None:
        self._trainer = trainer
        self._config = config
        self._cluster = cluster.get_cluster(config.devices)
        self._workdir = Workdir(config, trainer)
        self._step = self._workdir.restore()
        if len(set(self._cluster.all_gather(self._step))) > 1:
            raise DehazingError(
                f"{self._workdir.path}: the workers restored different steps; "
                "every worker must be able to read the chief's workdir"
            )
        self._compiled_step = compile_step(trainer, config)
        dataset = pipeline.build_batch_dataset(trainer.data.draw_batch, config.seed, self._step)
        self._batches = iter(dataset)
        is_terminal = sys.stderr.isatty()
        self._progress = tqdm.tqdm(
            desc=trainer.name,
            total=config.steps,
            initial=self._step,
            smoothing=PROGRESS_SMOOTHING,
            mininterval=TERMINAL_REFRESH_SECONDS if is_terminal else LOG_FILE_REFRESH_SECONDS,
            disable=not self._cluster.is_chief,
        )
        self._metrics = _MetricsAccumulator()

    def run(self) -> None:
        """Train and save. After Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        config = self._config
        with self._progress, runner.capture_stop_signals() as stop_event:
            with self._metrics.pause_timer():
                self._workdir.log_settings(self._step)
                # This is step 0, or a checkpoint whose validation may have been interrupted.
                if self._is_due(config.validate_every):
                    self._validate_model()
            while self._step < config.steps and not self._is_stop_requested(stop_event):
                self._run_step()
                self._run_periodic_tasks()
            self._metrics.require_finite_loss(self._step)
            self._workdir.save(self._step)
            # This also blocks the other workers until the chief has written its files.
            was_stopped = self._is_stop_requested(stop_event)
        if was_stopped:
            raise KeyboardInterrupt(f"saved step {self._step}; the same command resumes from there")

    def _run_step(self) -> None:
        start_time = time.perf_counter()
        batch = pipeline.read_next_batch(self._batches)
        input_wait_seconds = time.perf_counter() - start_time
        losses = self._compiled_step(batch, tf.constant(self._step, tf.int64))
        self._step += 1
        self._progress.update()
        self._metrics.add_step(losses, input_wait_seconds)

    def _run_periodic_tasks(self) -> None:
        should_log = self._is_due(self._config.log_every)
        should_validate = self._is_due(self._config.validate_every)
        should_save = should_validate or self._is_due(self._config.checkpoint_every)
        if should_log or should_save:
            self._metrics.require_finite_loss(self._step)
        if should_log:
            self._log_metrics()
        with self._metrics.pause_timer():
            if should_save:
                self._workdir.save(self._step)
            if should_validate:
                self._validate_model()

    def _log_metrics(self) -> None:
        scalars = self._metrics.compute_scalars(self._config.batch_size)
        scalars["learning_rate"] = float(self._trainer.optimizer.learning_rate)
        self._workdir.log_scalars(scalars, self._step)
        self._progress.set_postfix(loss=f"{scalars['loss/total']:.4f}", refresh=False)
        self._metrics = _MetricsAccumulator()

    def _validate_model(self) -> None:
        if summary := self._workdir.validate(self._step):
            self._progress.write(f"Step {self._step}, validation: {summary}")
            sys.stdout.flush()

    def _is_due(self, period: int) -> bool:
        return self._step % period == 0 or self._step == self._config.steps

    def _is_stop_requested(self, stop_event: threading.Event) -> bool:
        """Return True if any process has received a stop signal. It synchronizes the processes."""
        return any(self._cluster.all_gather(int(stop_event.is_set())))


class _MetricsAccumulator:
    """The losses and timings since the last summary."""

    def __init__(self) -> None:
        self._losses_by_step: list[Tensors] = []
        self._input_wait_seconds = 0.0
        self._start_time = time.perf_counter()

    def add_step(self, losses: Tensors, input_wait_seconds: float) -> None:
        """Record one step's scalar `losses` without reading them, which would stall a GPU."""
        self._losses_by_step.append(losses)
        self._input_wait_seconds += input_wait_seconds

    def require_finite_loss(self, step: int) -> None:
        """Raise DehazingError if any recorded total loss is NaN or infinite."""
        if not all(math.isfinite(losses["total"]) for losses in self._losses_by_step):
            raise DehazingError(f"the loss is not finite at step {step}; the checkpoint is intact")

    @contextlib.contextmanager
    def pause_timer(self) -> Iterator[None]:
        """Exclude the duration of the block from the throughput."""
        pause_time = time.perf_counter()
        yield
        self._start_time += time.perf_counter() - pause_time

    def compute_scalars(self, batch_size: int) -> dict[str, float]:
        """Return the mean losses and the throughput, by TensorBoard tag."""
        scalars = {}
        for name in self._losses_by_step[0]:
            tag = name if name == GRADIENT_NORM else f"loss/{name}"
            scalars[tag] = float(np.mean([losses[name] for losses in self._losses_by_step]))
        seconds = time.perf_counter() - self._start_time
        scalars["speed/images_per_second"] = batch_size * len(self._losses_by_step) / seconds
        scalars["speed/input_wait_share"] = self._input_wait_seconds / seconds
        return scalars

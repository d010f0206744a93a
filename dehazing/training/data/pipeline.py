"""The tf.data pipeline. A batch depends only on the seed and the step, so runs resume exactly."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from dehazing.errors import DehazingError
from dehazing.training.nn.tensors import Tensors

type Sample = dict[str, np.ndarray]  # H×W×C uint8 or uint16 arrays of one size, by name.
type Batch = dict[str, Sample]  # Samples that are stacked to N×H×W×C, by the name of their source.
type DrawBatch = Callable[[np.random.Generator], Batch]

PREFETCH_BATCH_COUNT = 2
# tf.data reports a Python exception as text. These types mean bad input, and any other is a bug.
INPUT_ERROR_TYPES: list[type[Exception]] = [DehazingError, OSError, *OSError.__subclasses__()]
INPUT_ERROR_PATTERN = re.compile(
    rf"\b({'|'.join(error_type.__name__ for error_type in INPUT_ERROR_TYPES)}): (?P<reason>.*)"
)


def build_batch_dataset(draw_batch: DrawBatch, seed: int, first_step: int = 0) -> tf.data.Dataset:
    """Build an infinite data set of batches, which starts with the batch of `first_step`."""

    def draw_batch_for_step(step: int) -> Batch:
        return draw_batch(np.random.default_rng([seed, step]))

    def draw_flat_batch(step: int) -> list[np.ndarray]:
        return tf.nest.flatten(draw_batch_for_step(step))

    template = draw_batch_for_step(first_step)
    dtypes = [tf.as_dtype(array.dtype) for array in tf.nest.flatten(template)]

    def load_batch(step: tf.Tensor) -> dict[str, Tensors]:
        flat_tensors = tf.numpy_function(draw_flat_batch, [step], dtypes)
        tensors = tf.nest.pack_sequence_as(template, flat_tensors)
        return tf.nest.map_structure(
            lambda tensor, array: tf.ensure_shape(tensor, array.shape), tensors, template
        )

    steps = tf.data.Dataset.counter(first_step)
    return steps.map(load_batch, num_parallel_calls=tf.data.AUTOTUNE).prefetch(PREFETCH_BATCH_COUNT)


def read_next_batch(batches: Iterator[dict[str, Tensors]]) -> dict[str, Tensors]:
    """Return the next of `batches`, whose tensors have the shapes and dtypes of a `Batch`.

    Raise DehazingError if a streamed file has become unreadable since it was checked.
    """
    try:
        return next(batches)
    except tf.errors.OpError as error:
        input_error = INPUT_ERROR_PATTERN.search(error.message.split("Traceback")[0])
        if not input_error:
            raise
        raise DehazingError(f"could not read a batch: {input_error['reason']}") from error

"""Imports TensorFlow with the settings that it reads only once, and without its start-up logs."""

import contextlib
import importlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

from dehazing.errors import DehazingError

STDERR_DESCRIPTOR = 2


def start_tensorflow(single_images: bool = False) -> None:
    """Configure and import TensorFlow. Call this before anything else imports it.

    Set `single_images` if a device will get batches of one image.
    """
    if importlib.util.find_spec("tensorflow") is None:
        raise DehazingError("training needs the `train` extra: pip install '.[train]'")
    # Without AVX-512, TensorFlow disables oneDNN, which doubles the training time. But on those
    # CPUs, oneDNN's kernels for a batch size of 1 are a hundred times slower than TensorFlow's.
    is_onednn_slow = single_images and not __cpu_features__.get("AVX512_SKX")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0" if is_onednn_slow else "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Overrides the user's keras.json.
    with suppress_stderr():  # Some messages are printed before the log level takes effect.
        tensorflow = importlib.import_module("tensorflow")
    # `nn.filters` uses matrix products that need full float32. The networks use mixed precision.
    tensorflow.config.experimental.enable_tensor_float_32_execution(False)


@contextlib.contextmanager
def suppress_stderr() -> Iterator[None]:
    """Discard what is written to the stderr descriptor, which includes native libraries' output."""
    saved_descriptor = os.dup(STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("wb") as null_file:
            os.dup2(null_file.fileno(), STDERR_DESCRIPTOR)
            yield
    finally:
        os.dup2(saved_descriptor, STDERR_DESCRIPTOR)
        os.close(saved_descriptor)

"""timm's ImageNet weights, from the Hugging Face hub or a local file."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dehazing.errors import DehazingError

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])


class ImageNetScaling(keras.Layer):
    """Standardizes images with ImageNet's statistics, as timm's weights expect."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        """Standardize N×H×W×3 `images` in [0, 1]."""
        # The constants are tiled to whole rows, because broadcasting 3 values is slow.
        _, height, width, _ = images.shape
        rows = tf.reshape(images, [-1, 3 * width])
        rows = (rows - np.tile(IMAGENET_MEAN, width)) * np.tile(1 / IMAGENET_STD, width)
        return tf.reshape(rows, [-1, height, width, 3])

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return `input_shape`, which the layer preserves."""
        return input_shape


@contextlib.contextmanager
def open_pretrained_weights(
    repository: str, path: str, flag: str
) -> Iterator[Callable[[str], np.ndarray]]:
    """Yield a function that returns a stored array by name, in PyTorch's shape convention.

    Args:
        repository: The Hugging Face repository to download from, if `path` is empty.
        path: A local safetensors file, or "".
        flag: The name of the flag that sets `path`, for the error message.
    """
    import huggingface_hub
    import safetensors

    try:
        weights_path = path or huggingface_hub.hf_hub_download(repository, "model.safetensors")
        with safetensors.safe_open(Path(weights_path).expanduser(), "numpy") as tensors:
            yield tensors.get_tensor
    except Exception as error:  # Network, file and format errors share no narrower base.
        raise DehazingError(
            f"could not load {path or repository} ({type(error).__name__}). Fetch "
            f"https://huggingface.co/{repository}/resolve/main/model.safetensors "
            f"and pass it as --{flag}"
        ) from error

"""Named tensors and variables, and the conversion of integer images."""

from collections.abc import Sequence

import keras
import tensorflow as tf

type Tensors = dict[str, tf.Tensor]


def index_by_path(variables: Sequence[keras.Variable]) -> dict[str, keras.Variable]:
    """Map each variable's path to it. Paths are stable if every layer with weights has a name."""
    return {variable.path: variable for variable in variables}


def normalize_images(images: tf.Tensor) -> tf.Tensor:
    """Convert uint8 or uint16 `images` of any shape to float32 in [0, 1]."""
    return tf.cast(images, tf.float32) / images.dtype.max

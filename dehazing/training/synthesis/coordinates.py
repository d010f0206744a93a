"""Normalized pixel coordinates."""

import numpy as np
import tensorflow as tf


def make_coordinates(images: tf.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 coordinates y (H×W×1) and x (W×1) of N×H×W×C `images`.

    Both run from 0 at the top left pixel to 1 at the bottom right one.
    """
    _, height, width, _ = images.shape
    y = np.linspace(0, np.ones((width, 1)), height, dtype=np.float32)
    x = np.linspace([0], [1], width, dtype=np.float32)
    return y, x

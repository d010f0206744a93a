import cv2
import numpy as np
import pytest
import tensorflow as tf

from tests.dehazing.training.synthesis.helpers import BATCH_SIZE, SIZE


@pytest.fixture
def clear(scene):
    """A batch of copies of one small photo, in [0, 1]."""
    photo = cv2.resize(scene.clear, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return tf.constant(np.tile(photo / np.float32(255), (BATCH_SIZE, 1, 1, 1)))

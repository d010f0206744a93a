import numpy as np
import tensorflow as tf

from dehazing.training.synthesis.transfer import transfer_haze


def test_transfer_reproduces_transmission_and_offset_of_pair(clear):
    other = tf.reverse(1 - clear, axis=[1])
    offset = np.float32([0.3, 0.35, 0.45])
    transferred = transfer_haze(0.4 * clear + offset, clear, other)
    np.testing.assert_allclose(transferred, 0.4 * other + offset, atol=1e-3)

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from dehazing.training.nn import filters


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 4), st.sampled_from([3, 24]))
def test_upsample_matches_tensorflow_resize(height, width, factor, channel_count):
    images = tf.random.stateless_uniform((2, height, width, channel_count), (1, 2))
    size = (height * factor, width * factor + 1)
    np.testing.assert_allclose(
        filters.upsample(images, *size), tf.image.resize(images, size), atol=1e-5
    )


@given(st.integers(4, 13), st.integers(4, 13), st.integers(1, 4), st.integers(1, 4))
def test_average_pool_matches_tensorflow_pooling(height, width, channel_count, size):
    images = tf.random.stateless_uniform((2, height, width, channel_count), (1, 2))
    expected = tf.nn.avg_pool2d(images, size, size, "VALID")
    np.testing.assert_allclose(filters.average_pool(images, size), expected, atol=1e-6)

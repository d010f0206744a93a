import numpy as np
import pytest
import tensorflow as tf

from dehazing.training.synthesis.overlays import add_border, add_caption
from tests.dehazing.training.synthesis.helpers import (
    BATCH_SIZE,
    make_rng,
)


@pytest.mark.parametrize("add_overlay", [add_border, add_caption])
def test_overlay_covers_only_edges_of_selected_images(add_overlay):
    grey = tf.fill((BATCH_SIZE, 64, 64, 3), 0.5)
    np.testing.assert_array_equal(add_overlay(grey, 0.0, make_rng()), grey)
    is_covered = add_overlay(grey, 1.0, make_rng()).numpy() != 0.5
    assert is_covered.any(axis=(1, 2, 3)).mean() > 0.6
    assert not is_covered[:, 16:48, 16:48].any()

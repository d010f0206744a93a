"""Reading scenes with depth."""

import numpy as np

from dehazing.datasets.scenes import open_scenes


def test_mat_scenes_are_transposed_cropped_and_normalized(nyu_mat):
    clear, depth = open_scenes(nyu_mat)[7]
    assert clear.shape == (24, 32, 3)
    assert clear[0, 0].tolist() == [10, 10, 7]
    assert clear[-1, -1].tolist() == [41, 33, 7]
    np.testing.assert_allclose(depth[0], np.arange(11, 43) / 52, rtol=1e-6)

import shutil

import numpy as np
import pytest

from dehazing import DehazingError
from tests.dehazing.training.data.helpers import build_mixture


def test_streamed_batches_match_cached_batches(scene_directory, tmp_path):
    shutil.copytree(scene_directory, tmp_path / "scenes")
    cached = build_mixture(tmp_path / "scenes", cache_gb=1.0)
    streamed = build_mixture(tmp_path / "scenes", cache_gb=3e-6)
    expected = cached.draw_batch(np.random.default_rng(0))
    np.testing.assert_equal(streamed.draw_batch(np.random.default_rng(0)), expected)
    shutil.rmtree(tmp_path / "scenes")
    cached.draw_batch(np.random.default_rng(0))
    with pytest.raises(DehazingError, match="room"):
        streamed.draw_batch(np.random.default_rng(0))


def test_error_names_every_unreadable_file_before_first_step(scene_directory, tmp_path):
    shutil.copytree(scene_directory, tmp_path / "scenes")
    (tmp_path / "scenes/rgb/room1.png").write_bytes(b"not an image")
    (tmp_path / "scenes/depth/room3.png").write_bytes(b"")
    with pytest.raises(DehazingError, match=r"rgb/room1\.png.*depth/room3\.png"):
        build_mixture(tmp_path / "scenes", cache_gb=0.0)

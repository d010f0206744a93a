import shutil

import numpy as np
import pytest
import tensorflow as tf

from dehazing import DehazingError
from dehazing.training.data import pipeline
from tests.dehazing.training.data.helpers import build_mixture


def test_batches_depend_only_on_seed_and_step():
    def read_batches(seed, first_step):
        dataset = pipeline.build_batch_dataset(lambda rng: {"x": rng.random(2)}, seed, first_step)
        return [batch["x"].tolist() for batch in dataset.take(4).as_numpy_iterator()]

    resumed_batches = read_batches(seed=0, first_step=2)[:2]
    assert resumed_batches == read_batches(seed=0, first_step=0)[2:]
    assert resumed_batches != read_batches(seed=1, first_step=2)[:2]


def test_error_names_streamed_file_that_was_deleted(scene_directory, tmp_path):
    directory = shutil.copytree(scene_directory / "rgb", tmp_path / "photos")
    batches = pipeline.build_batch_dataset(
        build_mixture(directory, cache_gb=0.0).draw_batch, seed=0
    )
    shutil.rmtree(directory)
    with pytest.raises(DehazingError, match=r"^could not read a batch: .*room.\.png.*$"):
        pipeline.read_next_batch(iter(batches))


@pytest.mark.parametrize(
    ("error_type", "expected_type"),
    [(DehazingError, DehazingError), (TypeError, tf.errors.OpError)],
)
def test_only_input_errors_are_reported_as_an_unreadable_batch(error_type, expected_type):
    batches = [{"hazy": np.zeros(1)}]

    def draw_batch(rng):
        if not batches:
            raise error_type("the reason")
        return batches.pop()

    with pytest.raises(expected_type, match="the reason"):
        pipeline.read_next_batch(iter(pipeline.build_batch_dataset(draw_batch, seed=0)))

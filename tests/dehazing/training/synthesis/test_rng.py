import numpy as np

from tests.dehazing.training.synthesis.helpers import (
    make_rng,
)


def test_random_numbers_depend_only_on_seed_and_step():
    def draw_value(step, seed):
        return make_rng(1, step, seed).uniform(0, 1).numpy().item()

    values = [draw_value(step=0, seed=0), draw_value(step=1, seed=0), draw_value(step=0, seed=1)]
    assert len(set(values)) == 3
    assert draw_value(step=0, seed=0) == values[0]


def test_forks_are_independent_of_each_other_and_of_their_parent():
    parent = make_rng(2000)
    first = parent.fork(2000)
    second = parent.fork(2000)
    generators = [parent, first, second, first.fork(2000), make_rng(2000, step=1).fork(2000)]
    values = [rng.uniform(0, 1).numpy().ravel() for rng in generators for _ in range(3)]
    assert np.abs(np.corrcoef(values) - np.eye(15)).max() < 0.1

"""The synthesized test sets, against their published parameters."""

import numpy as np

from dehazing.datasets import benchmarks
from dehazing.datasets.scenes import open_scenes


def test_sots_indoor_has_the_published_haze_parameters(nyu_mat):
    scenes = open_scenes(nyu_mat)
    examples = {
        example.name: example for example in benchmarks.generate_sots_indoor_examples(scenes)
    }
    clear, depth = scenes[1412]
    transmission = np.exp(-0.8 * depth.astype(float))[..., None]
    expected = clear * transmission + 255 * (1 - transmission)
    assert len(examples) == 500
    assert np.abs(examples["1412_3"].hazy - expected).max() <= 0.501


def test_sots_indoor_subset_cycles_through_the_haze_levels(nyu_mat):
    examples = benchmarks.generate_sots_indoor_examples(open_scenes(nyu_mat), one_per_scene=True)
    names = [example.name for example in examples]
    assert names[8:11] == ["1408_9", "1409_10", "1410_1"]


def test_table1_is_seeded_by_the_scene_number(nyu_mat):
    example = next(benchmarks.generate_table1_examples(open_scenes(nyu_mat)))
    rng = np.random.RandomState(1300)
    airlight = 0.7 + 0.3 * rng.rand()
    beta = 0.6 + rng.rand()
    transmission = np.exp(-beta * 11 / 52)
    assert example.hazy.shape == (230, 310, 3)
    assert example.hazy[0, 0, 0] == round(10 * transmission + 255 * airlight * (1 - transmission))

from hypothesis import given
from hypothesis import strategies as st

from dehazing.training.data import splits


def test_nyu_splits_exclude_sots_scenes(nyu_mat):
    _, training, validation = splits.split_scenes(str(nyu_mat))
    assert training == list(range(1, 1300))
    assert validation == list(range(1300, 1400))


@given(st.integers(2, 3000))
def test_validation_split_partitions_items(count):
    training, held_out = splits.split_validation(list(range(count)), None)
    assert sorted(training + held_out) == list(range(count))
    assert 1 <= len(held_out) <= min(len(training), 55)

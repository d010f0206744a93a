import cv2
import pytest

from dehazing import DehazingError
from dehazing.training.data import sources
from dehazing.training.data.mixture import apportion_counts
from tests.dehazing.training.data.helpers import build_mixture


def test_counts_follow_weights_with_one_for_each_key_that_fits():
    assert apportion_counts({"a": 6, "b": 3, "c": 1}, 20) == {"a": 12, "b": 6, "c": 2}
    assert apportion_counts({"a": 60, "b": 1}, 3) == {"a": 2, "b": 1}
    assert apportion_counts({"a": 1, "b": 6}, 1) == {"a": 1}


def test_source_that_does_not_fit_in_batch_is_reported(scene_directory, capsys):
    mixture = build_mixture(scene_directory, batch_size=1, photos=str(scene_directory / "rgb"))
    assert mixture.counts == {sources.SceneSource: 1}
    assert "source 'photos' is skipped: the per-device batch size (1)" in capsys.readouterr().out


def test_validation_directory_replaces_held_out_images(tmp_path, scene_directory, hazy):
    with pytest.raises(DehazingError, match="expected hazy/"):
        build_mixture(scene_directory, validation=str(tmp_path))
    for name in ("01_hazy", "01_GT"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), hazy)
    validation_sets = build_mixture(scene_directory, validation=str(tmp_path)).validation
    (examples,) = validation_sets.values()
    assert [example.name for example in examples] == ["01_hazy.png"]

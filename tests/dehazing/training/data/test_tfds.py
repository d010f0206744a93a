import numpy as np
import pytest
import tensorflow_datasets as tfds

from dehazing import DehazingError
from dehazing.training.data import splits
from tests.dehazing.training.data.helpers import build_mixture, synthesize_batch


def test_tfds_dataset_provides_scenes_with_its_predefined_splits(tmp_path, monkeypatch):
    class SmallRooms(tfds.core.GeneratorBasedBuilder):
        """The features of TFDS's nyu_depth_v2."""

        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            depth = tfds.features.Tensor(shape=(24, 32), dtype=np.float16)
            features = {"image": tfds.features.Image(shape=(24, 32, 3)), "depth": depth}
            return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features))

        def _split_generators(self, dl_manager):
            return {
                "train": self._generate_examples(0, 3),
                "validation": self._generate_examples(3, 5),
            }

        def _generate_examples(self, start, stop):
            depth = np.tile(np.arange(1, 33, dtype=np.float16), (24, 1))
            for level in range(start, stop):
                yield level, {"image": np.full((24, 32, 3), level, np.uint8), "depth": depth}

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))  # It is read on import.
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    scenes, training, held_out = splits.split_scenes("tfds:small_rooms")
    assert sorted(scenes[number].clear.max() for number in training) == [0, 1, 2]
    assert sorted(scenes[number].clear.max() for number in held_out) == [3, 4]
    np.testing.assert_allclose(scenes[1].depth[0], np.arange(1, 33) / 32)
    assert synthesize_batch(build_mixture("tfds:small_rooms")).hazy.shape == (4, 18, 22, 3)
    with pytest.raises(DehazingError, match="tfds:no_such_set"):
        build_mixture("tfds:no_such_set")


def test_tfds_nyu_notice_is_printed_before_download(monkeypatch, capsys):
    def raise_printed_text(name):
        raise OSError(capsys.readouterr().out)

    monkeypatch.setattr(tfds, "data_source", raise_printed_text)
    with pytest.raises(DehazingError, match="34 GB"):
        build_mixture("tfds:nyu_depth_v2")

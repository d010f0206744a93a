from pathlib import Path

import cv2
import numpy as np
import pytest

from dehazing.training.data import sources, transforms
from dehazing.training.data.cache import MemoryBudget
from dehazing.training.data.config import MixtureConfig
from dehazing.training.data.labels import PhotoLabels
from dehazing.training.data.sky import detect_sky


def test_sky_mask_file_overrides_detection_for_its_photo(tmp_path):
    for directory in ("photos", "skies"):
        (tmp_path / directory).mkdir()
    for name in "abc":
        cv2.imwrite(str(tmp_path / f"photos/{name}.jpg"), np.full((36, 44, 3), 220, np.uint8))
    cv2.imwrite(str(tmp_path / "skies/a.png"), np.uint8([[255], [0]]).repeat(18, axis=0))
    config = MixtureConfig(skies=str(tmp_path / "skies"))
    transform = transforms.crops((22, 24), 0)
    source = sources.PhotoSource([str(tmp_path / "photos")], config, transform, MemoryBudget(1e9))
    (photos,) = source.datasets
    assert photos[0]["sky"].shape == (24, 22, 1)
    assert photos[0]["sky"][:11].min() == 255
    assert photos[0]["sky"][13:].max() == 0
    assert photos[1]["sky"].min() == 255


def test_sky_detection_excludes_ground_and_lake():
    photo = np.random.default_rng(0).integers(0, 120, (100, 100, 3), np.uint8)
    sky_colour = (120, 160, 230)
    photo[:40] = sky_colour
    photo[70:] = sky_colour
    sky = detect_sky(photo)
    assert sky[:38].min() == 255
    assert sky[43:].max() == 0


@pytest.mark.parametrize(("suffix", "dtype"), [(".png", np.uint16), (".tiff", np.float32)])
def test_inverse_depth_is_matched_by_stem_and_normalized(tmp_path, suffix, dtype):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.array([[700], [900]], dtype).repeat(8, axis=0))
    labels = PhotoLabels("", str(tmp_path))
    photo = np.zeros((16, 20, 3), np.uint8)
    inverse_depth = labels.label_photo(Path("photos/a.jpg"), photo)["inverse_depth"]
    assert inverse_depth.shape == (16, 20, 1)
    assert inverse_depth[:8].max() == 0
    assert inverse_depth[8:].min() == 65535
    assert not labels.label_photo(Path("photos/b.jpg"), photo)["inverse_depth"].any()

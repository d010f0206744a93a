import shutil

import cv2
import numpy as np
import pytest

from dehazing import DehazingError
from dehazing.datasets.scenes import open_scenes
from dehazing.training.data import sources, transforms
from dehazing.training.data.cache import MemoryBudget
from dehazing.training.data.config import MixtureConfig
from dehazing.training.data.mixture import supervised_kinds
from tests.dehazing.training.data.helpers import build_mixture, synthesize_batch


@pytest.mark.parametrize(
    ("hazy_pattern", "clear_pattern"),
    [
        ("hazy/{scene}_{variant}_0.90179.png", "clear/{scene}.png"),
        ("haze/{scene:04}_0.85_0.{variant}.jpg", "clear/{scene:04}.jpg"),
        ("haze/part{variant}/{scene:04}_0.85_0.{variant}.jpg", "clear/clear_images/{scene:04}.jpg"),
        ("hazy/{scene:02}_hazy.png", "gt/{scene:02}_GT.png"),
    ],
    ids=["ITS", "OTS", "OTS in parts", "NTIRE"],
)
def test_pairs_match_their_ground_truth_in_each_layout(tmp_path, hazy_pattern, clear_pattern):
    for scene, variant in np.ndindex(5, 2):
        for pattern, level in ((hazy_pattern, 30 * scene + 100), (clear_pattern, 30 * scene)):
            path = tmp_path / pattern.format(scene=scene + 1, variant=variant + 1)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), np.full((24, 32, 3), level, np.uint8))
    mixture = build_mixture(tmp_path)
    batch = synthesize_batch(mixture)
    np.testing.assert_allclose(batch.hazy - batch.target, 100 / 255, atol=0.01)
    ((held_out,),) = mixture.validation.values()
    assert np.abs(batch.target * 255 - held_out.clear.mean()).min() > 20


def test_photos_without_depth_get_haze_at_any_size(scene_directory):
    batch = synthesize_batch(build_mixture(scene_directory / "rgb", clear_share=0.0))
    assert batch.hazy.shape == (4, 18, 22, 3)
    assert np.abs(batch.hazy - batch.target).mean() > 0.03


@pytest.mark.parametrize(
    ("suffix", "dtype", "hole_value"),
    [(".png", np.uint16, 0), (".tiff", np.float32, np.nan), (".pfm", np.float32, -1)],
)
def test_depth_holes_are_filled_with_nearest_value(tmp_path, suffix, dtype, hole_value):
    complete_depth = np.repeat(np.array([[1000, 4000]], dtype), 10, axis=1).repeat(12, axis=0)
    depth = complete_depth.copy()
    depth[3:8, 2:6] = hole_value
    depth[:, -3:] = hole_value
    for subdirectory, name, image in (
        ("rgb", "a.png", np.uint8(complete_depth / 20)),
        ("depth", f"a{suffix}", depth),
    ):
        (tmp_path / subdirectory).mkdir()
        cv2.imwrite(str(tmp_path / subdirectory / name), image)
    np.testing.assert_allclose(open_scenes(tmp_path)[1].depth, complete_depth / 4000)


def test_flat_pair_directory_is_read_as_pairs_and_rejected_as_photos(tmp_path, hazy):
    for name in ("01_hazy", "01_GT", "02_hazy", "02_GT"):
        cv2.imwrite(str(tmp_path / f"{name}.png"), hazy if "hazy" in name else hazy // 2)
    mixture = build_mixture(tmp_path)
    batch = synthesize_batch(mixture)
    assert list(mixture.counts) == [sources.PairSource]
    np.testing.assert_allclose(batch.target, batch.hazy / 2, atol=0.01)
    with pytest.raises(DehazingError, match="--pairs"):
        build_mixture(tmp_path, photos=str(tmp_path))


def test_each_scene_directory_has_its_own_depth_scale(scene_directory, tmp_path):
    shutil.copytree(scene_directory, tmp_path / "outdoor")
    config = MixtureConfig(
        data=str(scene_directory), scenes=str(tmp_path / "outdoor"), depth_scales="8000"
    )
    names, _ = supervised_kinds(config)[sources.SceneSource]
    source = sources.SceneSource(names, config, transforms.crops((32, 24), 0), MemoryBudget(1e9))
    maxima = [dataset[0]["depth"].max() / 65535 for dataset in source.datasets]
    np.testing.assert_allclose(maxima, [4000 / 8000, 1], atol=0.02)
    assert source.validation.keys() == {"scenes", "scenes_outdoor"}


@pytest.mark.parametrize("scales", ["1,2", "far", "-1", "nan"])
def test_error_names_invalid_depth_scales(scales):
    with pytest.raises(DehazingError, match=f"--depth_scales={scales}"):
        MixtureConfig(scenes="outdoor", depth_scales=scales)

"""Compatibility with the models and workdirs of released versions.

format_1.tar.xz and format_2.tar.xz were written by releases 0.4.0 and 0.5.0. Each holds a two-step
workdir of each trainer, with the flags in its run.json, and each model's result on the `hazy`
fixture in that release. hazefield's large arrays repeat a few values, so that they compress.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dehazing
from dehazing.models.model_files import ModelFile
from dehazing.photos import read_rgb
from dehazing.training.export.formats import rebuild_network
from dehazing.training.workdir import Workdir
from hazefield.config import Config
from hazefield.trainer import FieldTrainer

PACKAGES = ["drnet", "guided_pix2pix", "hazefield"]


@pytest.fixture(params=["format_1", "format_2"])
def released_workdirs(request, tmp_path, scene_directory, monkeypatch):
    """Extract the archive into the working directory, with its training data."""
    archive = Path(__file__).with_name(f"{request.param}.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    (tmp_path / "scenes").symlink_to(scene_directory)
    monkeypatch.chdir(tmp_path)


def read_recorded_flags(package):
    config = json.loads(Path(package, "run.json").read_text())["config"]
    return [f"--{name}={value}" for name, value in config.items() if name != "borrowed_share"]


def read_checkpoints(package):
    return {path: dict(np.load(path)) for path in Path(package).rglob("checkpoint.npz")}


@pytest.mark.usefixtures("released_workdirs")
@pytest.mark.parametrize("package", PACKAGES)
def test_released_model_matches_released_result(package, hazy):
    expected = read_rgb(Path(f"{package}.png")).astype(int)
    assert np.abs(dehazing.load(Path(package))(hazy) - expected).max() <= 1
    file = ModelFile(Path(package))
    image = np.float32(hazy[:64, :64] / 255)
    keras_outputs = rebuild_network(file)(np.stack([image] * 2))
    for name, output in file.run(image).items():
        np.testing.assert_allclose(keras_outputs[name][0], output, atol=2e-3)


@pytest.mark.usefixtures("released_workdirs")
@pytest.mark.parametrize("package", PACKAGES)
def test_released_workdir_restores_every_variable_and_resumes(package, command):
    stored = read_checkpoints(package)
    flags = read_recorded_flags(package)
    assert command(f"{package}.train", *flags)[0] == 0  # It has no steps left, and saves again.
    for path, values in read_checkpoints(package).items():
        for name in stored[path].keys() - {"format_version"}:
            np.testing.assert_array_equal(values[name], stored[path][name], name)
    extra_flags = ["--refine_steps=3"] if package == "drnet" else []
    assert command(f"{package}.train", *flags, "--steps=3", *extra_flags)[0] == 0
    assert ModelFile(Path(package)).metadata["step"] == 3


@pytest.mark.usefixtures("released_workdirs")
def test_released_hazefield_matches_released_transmission(hazy):
    actual = dehazing.load(Path("hazefield")).transmission(hazy)
    np.testing.assert_allclose(actual, np.load("hazefield_transmission.npy"), atol=1e-4)


@pytest.mark.usefixtures("released_workdirs")
def test_init_from_released_hazefield_preserves_its_result(hazy):
    config = Config(data="scenes", workdir="child", init_from="./hazefield", size=64)
    workdir = Workdir(config, FieldTrainer(config))
    workdir.save(workdir.restore())
    assert ModelFile("child").metadata["format_version"] == 3
    change = dehazing.load("child")(hazy) - read_rgb(Path("hazefield.png")).astype(int)
    assert np.abs(change).mean() < 0.25

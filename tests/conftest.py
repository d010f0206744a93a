"""The fixtures that all test packages use."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
from hypothesis import settings
from skimage import data as samples

import dehazing
from dehazing.datasets.benchmarks import load_motorcycle_example
from dehazing.training.startup import start_tensorflow
from tests import synthetic_models

# Otherwise tf2onnx copies the graph before each optimizer pass, which is a quarter of its time.
os.environ["TF2ONNX_CATCH_ERRORS"] = "false"
start_tensorflow()
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# They take minutes. Each is scheduled first on one of the two workers, so that neither ends last.
SLOWEST_MODULES = ("test_processes.py", "test_hazefield.py")


def pytest_collection_modifyitems(items):
    first_items, second_items = (
        [item for item in items if item.path.name == name] for name in SLOWEST_MODULES
    )
    other_items = [item for item in items if item.path.name not in SLOWEST_MODULES]
    split_index = max(0, len(items) // 2 - len(first_items))
    items[:] = [*first_items, *other_items[:split_index], *second_items, *other_items[split_index:]]


def describe_graph(network):
    """Return a key that is equal for networks that differ in nothing but their weights' values."""
    numeric_types = (int, float, bool)
    layers = [
        (type(layer), [item for item in vars(layer).items() if type(item[1]) in numeric_types])
        for layer in network.layers
    ]
    weights = [(weight.path, weight.shape) for weight in network.weights]
    return repr((network.input_shape, sorted(network.output), layers, weights))


@pytest.fixture(scope="session", autouse=True)
def _cache_onnx_exporters():
    """tf2onnx takes up to half a minute, and many tests train the same network."""
    from dehazing.training import workdir

    exporters = {}
    exporter_type = workdir.Exporter

    def get_exporter(network):
        key = describe_graph(network)
        if key not in exporters:
            exporters[key] = exporter_type(network)
        return exporters[key]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(workdir, "Exporter", get_exporter)
        yield


@pytest.fixture(scope="session")
def public_data():
    """The directory of the public data sets."""
    if not os.environ.get("DEHAZING_DATA"):
        pytest.skip("DEHAZING_DATA does not name the public data sets")
    return Path(os.environ["DEHAZING_DATA"])


@pytest.fixture(scope="session")
def scene():
    """The 741×500 demo example: hazy, clear and transmission."""
    return load_motorcycle_example()


@pytest.fixture(scope="session")
def hazy(scene):
    """The demo's hazy image as read-only 83×121×3 uint8."""
    image = cv2.resize(scene.hazy, (121, 83), interpolation=cv2.INTER_AREA)
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def default_model():
    """The shipped hazefield. A test with numeric bounds on the pipeline uses `field_model`."""
    return dehazing.load()


@pytest.fixture(scope="session")
def field_model_path(tmp_path_factory):
    """The file of a synthetic field network."""
    path = tmp_path_factory.mktemp("models") / "field.onnx"
    return synthetic_models.write_synthetic_model(
        path, synthetic_models.FIELD_GRAPH, synthetic_models.FIELD_INTERFACE
    )


@pytest.fixture(scope="session")
def image_model_path(tmp_path_factory):
    """The file of a synthetic image-to-image network, whose working size is 310×230."""
    path = tmp_path_factory.mktemp("models") / "image.onnx"
    return synthetic_models.write_synthetic_model(
        path, synthetic_models.IMAGE_GRAPH, synthetic_models.IMAGE_INTERFACE
    )


@pytest.fixture(scope="session")
def field_model(field_model_path):
    """The synthetic field network, whose results do not change with the shipped weights."""
    return dehazing.load(field_model_path)


@pytest.fixture(scope="session")
def scene_directory(tmp_path_factory):
    """Six small RGB-D scenes."""
    directory = tmp_path_factory.mktemp("scenes")
    (directory / "rgb").mkdir()
    (directory / "depth").mkdir()
    photo = samples.astronaut()
    for index in range(6):
        cv2.imwrite(str(directory / f"rgb/room{index}.png"), photo[index * 60 :, 100:][:48, :64])
        depth = np.linspace(4000 + 500 * index, 500, 24 * 32).reshape(24, 32).astype(np.uint16)
        cv2.imwrite(str(directory / f"depth/room{index}.png"), depth)
    return directory


@pytest.fixture(scope="session")
def nyu_mat(tmp_path_factory):
    """NYU's layout with tiny frames. Red counts columns and green rows; depth grows rightwards."""
    path = tmp_path_factory.mktemp("nyu") / "nyu_depth_v2_labeled.mat"
    columns, rows = np.mgrid[:52, :44]
    images = np.empty((1449, 3, 52, 44), np.uint8)
    images[:, 0], images[:, 1] = columns, rows
    images[:, 2] = (np.arange(1, 1450) % 256)[:, None, None]
    with h5py.File(path, "w", userblock_size=512) as file:
        file["images"] = images
        file["depths"] = np.broadcast_to((columns + 1) / 10, (1449, 52, 44)).astype(np.float32)
    return path


@pytest.fixture
def command(monkeypatch, capsys):
    """A function that runs a command in this process, giving (status, stdout, stderr lines)."""

    def run_command(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module, *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            runpy.run_module(module, run_name="__main__")
        captured = capsys.readouterr()
        return exit_info.value.code or 0, captured.out, captured.err.splitlines()

    return run_command


@pytest.fixture
def dehaze(command):
    """A function that runs `dehaze`, as `command` does."""
    return lambda *arguments: command("dehazing.cli.dehaze", *arguments)


@pytest.fixture
def dehaze_synthetic(dehaze, field_model_path):
    """A function that runs `dehaze` with `field_model`."""
    return lambda *arguments: dehaze(*arguments, f"--model={field_model_path}")


@pytest.fixture(scope="session")
def exiftool():
    """A function that runs ExifTool, an independent reader and writer of metadata."""
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return lambda *arguments: subprocess.check_output(["exiftool", "-q", "-q", *arguments])

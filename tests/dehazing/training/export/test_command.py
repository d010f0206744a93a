"""`dehaze-export` without TensorFlow, and for networks that have no entry point."""

import subprocess
import sys

import keras
import numpy as np
import onnx
import onnxruntime

import dehazing
from dehazing.datasets.skylines import draw_skyline
from dehazing.models.model_files import ModelFile
from dehazing.training.export.image_to_image import write_image_to_image_graph
from dehazing.training.export.onnx_file import Exporter
from tests.dehazing.pipeline.sky_model import write_sky_model

EXPORT_MODULE = "dehazing.training.export.command"
TINY_METADATA = {"architecture": "tiny", "config": {}, "interface": {"kind": "image", "reach": 1}}
TRAINING_MODULES = ["tensorflow", "keras", "tf2onnx", "ai_edge_litert"]


class Halve(keras.layers.Layer):
    def call(self, images):
        return images / 2


def build_tiny_network(last_layer=None):
    hazy = keras.Input((None, None, 3))
    change = keras.layers.Conv2D(3, 3, padding="same", name="change")(hazy)
    return keras.Model(hazy, {"clear": (last_layer or Halve())(hazy + change)})


def save_network(network, path):
    Exporter(network).save(path, network, TINY_METADATA)
    return path


def run_without_modules(module_names, *arguments):
    """Run the command in a process in which `module_names` cannot be imported."""
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({module_names}));"
        f"runpy.run_module('{EXPORT_MODULE}', run_name='__main__')"
    )
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False
    )


def measure_graph_errors(graph_path, model_path):
    hazy = draw_skyline(672, 672, seed=1).hazy  # Means of 3×3 pixels have no rounding ties.
    (clear,) = onnxruntime.InferenceSession(graph_path).run(["clear"], {"image": hazy})
    return np.abs(clear.astype(int) - dehazing.load(model_path)(hazy))


def test_graph_with_the_sky_correction_is_written_without_tensorflow(tmp_path):
    model_path = write_sky_model(tmp_path / "sky.onnx")
    directory = tmp_path / "export"
    process = run_without_modules(TRAINING_MODULES, f"--model={model_path}", "-o", directory)
    assert process.returncode == 0, process.stderr
    assert "they need the `train` extra" in process.stdout
    assert (directory / "model.onnx").read_bytes() == model_path.read_bytes()
    onnx.checker.check_model(directory / "image_to_image.onnx", full_check=True)
    assert measure_graph_errors(directory / "image_to_image.onnx", model_path).max() <= 1


def test_missing_onnx_package_is_an_error_that_names_the_extra(tmp_path):
    process = run_without_modules(["onnx"], "-o", tmp_path / "export")
    assert process.returncode == 1
    assert process.stderr.startswith("error: exporting needs the `export` extra")
    assert not list(tmp_path.iterdir())


def test_graph_accepts_a_network_with_a_newer_opset(tmp_path):
    model_path = write_sky_model(tmp_path / "sky.onnx")
    onnx.save(onnx.version_converter.convert_version(onnx.load(model_path), 21), model_path)
    write_image_to_image_graph(ModelFile(model_path), tmp_path / "graph.onnx")
    assert measure_graph_errors(tmp_path / "graph.onnx", model_path).max() <= 1


def test_onnx_only_skips_the_other_formats(command, tmp_path):
    assert command(EXPORT_MODULE, "--model=drnet", "--onnx_only", "-o", tmp_path / "out")[0] == 0
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model.onnx"]


def test_network_of_built_in_layers_needs_no_entry_point(command, tmp_path):
    path = save_network(build_tiny_network(keras.layers.ReLU()), tmp_path / "tiny.onnx")
    status, output, _ = command(EXPORT_MODULE, f"--model={path}", "-o", tmp_path / "out")
    assert status == 0
    assert output.count("of Keras") == 3
    assert (tmp_path / "out/model.tflite").is_file()


def test_custom_layer_needs_a_builder_only_for_tensorflow_formats(command, tmp_path):
    flags = [f"--model={save_network(build_tiny_network(), tmp_path / 'tiny.onnx')}", "-o"]
    status, output, _ = command(EXPORT_MODULE, *flags, tmp_path / "onnx")
    assert status == 0
    assert "--builder" in output
    assert (tmp_path / "onnx/model.onnx").is_file()

    for builder in ("missing_module:build", "builtins:dict"):
        status, _, (error,) = command(EXPORT_MODULE, *flags, tmp_path / "all", "--builder", builder)
        assert status == 1
        assert builder in error
    builder = f"{__name__}:build_tiny_network"
    assert command(EXPORT_MODULE, *flags, tmp_path / "all", "--builder", builder)[0] == 0
    assert (tmp_path / "all/model.tflite").is_file()

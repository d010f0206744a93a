import os
import subprocess

import cv2
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from dehazing.imaging.field import make_thumbnail
from dehazing.models.model_files import ModelFile
from dehazing.training.export.image_to_image import write_image_to_image_graph

EXPORT_MODULE = "dehazing.training.export.command"


@pytest.mark.parametrize(("name", "side"), [("hazefield", 224), ("drnet", 16), ("pix2pix", 32)])
def test_every_format_matches_shipped_model(command, tmp_path, hazy, name, side):
    output_directory = tmp_path / "export"
    flags = [f"--model={name}", f"--width={side}", f"--height={side}", "-o", output_directory]
    assert command(EXPORT_MODULE, *flags)[0] == 0
    assert (output_directory / "image_to_image.onnx").exists() == (name == "hazefield")
    image = make_thumbnail(hazy, side)
    saved_model = tf.saved_model.load(output_directory / "saved_model")
    results = [
        saved_model.signatures["serving_default"](hazy=np.stack([image] * 2)),
        Interpreter(str(output_directory / "model.tflite")).get_signature_runner()(
            hazy=image[None]
        ),
    ]
    for key, expected in ModelFile(name).run(image).items():
        for result in results:
            np.testing.assert_allclose(result[key][0], expected, atol=2e-3)


def test_existing_output_directory_is_rejected(command, tmp_path):
    status, _, (line,) = command(EXPORT_MODULE, "-o", tmp_path)
    assert status == 1
    assert list(tmp_path.iterdir()) == []
    assert "exists" in line


@pytest.mark.parametrize("size", [(1, 1), (121, 83), (300, 700), (1300, 900)])
def test_exported_graph_matches_python(graph_path, scene, default_model, size):
    image = cv2.resize(scene.hazy, size, interpolation=cv2.INTER_AREA)
    (actual,) = onnxruntime.InferenceSession(graph_path).run(["clear"], {"image": image})
    assert actual.shape == image.shape
    assert actual.dtype == np.uint8
    assert np.abs(actual.astype(int) - default_model(image)).mean() < 1


def test_exported_graph_matches_python_in_node(graph_path, scene, default_model, tmp_path):
    if not os.environ.get("NODE_PATH"):
        pytest.skip("NODE_PATH does not name a directory that contains onnxruntime-node")
    (tmp_path / "in").write_bytes(scene.hazy.tobytes())
    script = f"""const ort = require("onnxruntime-node"), fs = require("fs");
    const image = new ort.Tensor("uint8", fs.readFileSync("in"), {list(scene.hazy.shape)});
    ort.InferenceSession.create(process.argv[1]).then(session => session.run({{image}}))
        .then(({{clear}}) => fs.writeFileSync("out", clear.data));"""
    subprocess.run(["node", "-e", script, graph_path], cwd=tmp_path, check=True)
    actual = np.fromfile(tmp_path / "out", np.uint8).astype(int)
    assert np.abs(actual - default_model(scene.hazy).ravel()).mean() < 1


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "image_to_image.onnx"
    write_image_to_image_graph(ModelFile("hazefield"), path)
    return path

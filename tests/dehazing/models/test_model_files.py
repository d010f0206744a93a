"""Invalid model files, and ONNX Runtime's threads."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import dehazing
from dehazing.models import model_files
from dehazing.models.model_files import SHIPPED_WEIGHTS_DIRECTORY, ModelFile

VALID_METADATA = {
    "format_version": 2,
    "architecture": "identity",
    "config": {},
    "interface": {"kind": "image", "reach": 0},
}
AFFINITY_SCRIPT = """
import os
cpu = min(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cpu})
import numpy as np, dehazing
model = dehazing.load()
model(np.zeros((64, 64, 3), np.uint8))
print(all(os.sched_getaffinity(int(task)) == {cpu} for task in os.listdir("/proc/self/task")))
"""


def write_model(path, metadata, input_name="hazy", side=None):
    """Write a graph that copies its input to "clear"."""
    hazy, clear = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, side, side, 3])
        for name in (input_name, "clear")
    )
    node = onnx.helper.make_node("Identity", [input_name], ["clear"])
    graph = onnx.helper.make_graph([node], "identity", [hazy], [clear])
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 18)]
    )
    if metadata is not None:
        text = metadata if isinstance(metadata, str) else json.dumps(metadata)
        onnx.helper.set_model_props(model, {"dehazing": text})
    onnx.save(model, path)
    return path


def test_minimal_metadata_loads(tmp_path, hazy):
    model = dehazing.load(write_model(tmp_path / "model.onnx", VALID_METADATA))
    np.testing.assert_array_equal(model(hazy), hazy)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "not a model trained by this package"),
        ("{", "not valid JSON"),
        pytest.param("[" * 1_000_000, "not valid JSON", id="deep"),
        ("[]", "not a JSON object"),
        ({}, "no 'format_version'"),
        (VALID_METADATA | {"format_version": "2"}, "'format_version' .* must be an integer"),
        (VALID_METADATA | {"format_version": 0}, "at least 1"),
        ({"format_version": 2}, "no 'architecture'"),
        (VALID_METADATA | {"config": None}, "'config' .* must be an object"),
        (VALID_METADATA | {"interface": []}, "'interface' .* must be an object"),
        (VALID_METADATA | {"interface": {"kind": "video"}}, "unknown interface kind 'video'"),
        (VALID_METADATA | {"interface": {"kind": "image"}}, "no 'reach'"),
        (VALID_METADATA | {"interface": {"kind": "image", "reach": -1}}, "at least 0"),
        (
            VALID_METADATA | {"interface": {"kind": "whole_image", "working_pixels": 0}},
            "at least 1",
        ),
        (VALID_METADATA | {"interface": {"kind": "field", "size": True}}, "must be an integer"),
        (VALID_METADATA | {"interface": {"kind": "field", "size": 10**6}}, "size 1000000"),
        (VALID_METADATA | {"interface": {"kind": "field", "size": 8}}, "needs outputs"),
    ],
)
def test_invalid_metadata_raises_an_error_with_the_cause(tmp_path, metadata, message):
    with pytest.raises(dehazing.DehazingError, match=rf"model\.onnx: .*{message}"):
        dehazing.load(write_model(tmp_path / "model.onnx", metadata))


def test_metadata_must_agree_with_the_graphs_input(tmp_path):
    with pytest.raises(dehazing.DehazingError, match=r"inputs are \['image'\]"):
        dehazing.load(write_model(tmp_path / "model.onnx", VALID_METADATA, input_name="image"))
    metadata = VALID_METADATA | {"interface": {"kind": "field", "size": 8}}
    with pytest.raises(dehazing.DehazingError, match="size 8"):
        dehazing.load(write_model(tmp_path / "model.onnx", metadata, side=16))


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.999])
def test_truncated_model_raises_an_error_with_its_path(tmp_path, fraction):
    content = (SHIPPED_WEIGHTS_DIRECTORY / "drnet-id.onnx").read_bytes()
    (tmp_path / "model.onnx").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(dehazing.DehazingError, match=r"model\.onnx: not a model"):
        dehazing.load(tmp_path)


def test_programming_error_is_not_reported_as_an_invalid_model(monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda: None)
    with pytest.raises(TypeError):
        dehazing.load()


def test_metadata_is_validated_once(field_model_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        model_files, "validate_metadata", lambda *arguments: calls.append(arguments)
    )
    file = ModelFile(field_model_path)
    file.validate()
    assert file.metadata["architecture"] == "synthetic"
    assert len(calls) == 1


def test_missing_invalid_and_newer_models_raise_distinct_errors(tmp_path):
    with pytest.raises(dehazing.DehazingError, match=r"no such model.*drnet-id"):
        dehazing.load(tmp_path)
    (tmp_path / "model.onnx").write_text("nothing")
    with pytest.raises(dehazing.DehazingError, match="not a model"):
        dehazing.load(tmp_path)
    write_model(tmp_path / "model.onnx", {"format_version": 99})
    with pytest.raises(dehazing.DehazingError, match="format 99"):
        dehazing.load(tmp_path)


def test_unreadable_model_raises_an_error_with_its_path(monkeypatch):
    def deny_access(path, mode):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr("pathlib.Path.open", deny_access)
    with pytest.raises(dehazing.DehazingError, match=r"hazefield\.onnx.*Permission denied"):
        dehazing.load()


def test_gpu_provider_is_preferred(monkeypatch):
    available = ["AzureExecutionProvider", "CPUExecutionProvider", "CUDAExecutionProvider"]
    events = []
    session_type = onnxruntime.InferenceSession

    def create_cpu_session(model, options, providers):
        events.append(providers)
        return session_type(model, options, providers[-1:])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: available)
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_cpu_session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: events.append("preloaded"))
    dehazing.load()
    assert events == ["preloaded", ["CUDAExecutionProvider", "CPUExecutionProvider"]]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux's CPU affinity")
def test_every_thread_stays_within_the_cpu_affinity():
    assert subprocess.check_output([sys.executable, "-c", AFFINITY_SCRIPT], text=True) == "True\n"

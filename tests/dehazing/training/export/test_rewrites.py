import keras
import numpy as np
import onnx
import pytest

from dehazing.models.model_files import ModelFile
from dehazing.training.export.onnx_file import Exporter


@pytest.mark.parametrize(("shift", "expected_op"), [(3, "HardSigmoid"), (2, "Clip")])
def test_only_exact_hard_sigmoid_is_fused(tmp_path, shift, expected_op):
    hazy = keras.Input((8, 8, 3))
    x = keras.layers.Conv2D(4, 3, bias_initializer="random_normal")(hazy)
    network = keras.Model(hazy, {"clear": x * (keras.ops.relu6(x + shift) / 6)})
    Exporter(network).save(tmp_path / "model.onnx", network, {})
    op_types = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert op_types & {"HardSigmoid", "Clip", "Squeeze"} == {expected_op}
    images = np.random.default_rng(0).normal(0, 4, (2, 8, 8, 3)).astype(np.float32)
    actual = ModelFile(tmp_path).run(images[0])["clear"]
    np.testing.assert_allclose(actual, network(images)["clear"][0], atol=1e-5)

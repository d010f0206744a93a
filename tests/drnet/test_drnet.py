"""The dehazing stage: its losses, layers, shipped weights and training command."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import dehazing
from dehazing.models.model_files import ModelFile
from dehazing.training import loop
from dehazing.training.command import define_config_flags
from dehazing.training.export.formats import rebuild_network
from drnet.config import Config
from drnet.losses import compute_dehazing_losses
from drnet.networks import build_dehazer
from drnet.steps import DehazingTrainer

EXPERIMENTS_DIRECTORY = Path(__file__).parents[2] / "experiments"
# The paper's parameters of equation 5.
SSIM_RADIUS = 6
SSIM_C1 = 0.02
SSIM_C2 = 0.03


@pytest.fixture
def small_config(scene_directory):
    return Config(data=str(scene_directory), width=32, height=24, batch_size=2, precision="float32")


def compute_reference_ssim_loss(prediction, target):
    """Evaluate equations 5 and 6 one window at a time."""
    similarities = []
    for image, row, column, channel in np.ndindex(prediction.shape):
        rows = slice(max(0, row - SSIM_RADIUS), row + SSIM_RADIUS + 1)
        columns = slice(max(0, column - SSIM_RADIUS), column + SSIM_RADIUS + 1)
        x = prediction[image, rows, columns, channel]
        y = target[image, rows, columns, channel]
        covariance = np.mean((x - x.mean()) * (y - y.mean()))
        luminance = (2 * x.mean() * y.mean() + SSIM_C1) / (x.mean() ** 2 + y.mean() ** 2 + SSIM_C1)
        structure = (2 * covariance + SSIM_C2) / (x.var() + y.var() + SSIM_C2)
        similarities.append(luminance * structure)
    return 1 - np.mean(similarities)


@pytest.mark.parametrize(("height", "width"), [(17, 22), (5, 3)])
def test_losses_match_equations_3_to_9(height, width):
    random = np.random.default_rng(0)
    result, clear = random.random((2, 2, height, width, 3), np.float32)
    coarse, fine, transmission = random.random((3, 2, height, width, 1), np.float32)
    outputs = {"clear": result, "coarse": coarse, "transmission": fine}
    tensors = tf.nest.map_structure(tf.constant, (outputs, clear, transmission))
    terms = compute_dehazing_losses(*tensors, Config())

    pixel_count = 2 * height * width
    expected = {
        "coarse_mse": np.sum((coarse - transmission) ** 2) / pixel_count,
        "fine_mse": np.sum((fine - transmission) ** 2) / pixel_count,
        "fine_ssim": compute_reference_ssim_loss(fine, transmission),
        "removal_mse": np.sum((result - clear) ** 2) / (3 * pixel_count),
        "removal_ssim": compute_reference_ssim_loss(result, clear),
    }
    expected["total"] = sum(expected.values())
    actual = {name: float(value) for name, value in terms.items()}
    assert actual == pytest.approx(expected, abs=1e-5)


def test_kernel_shapes_match_section_3e3():
    shapes = {
        weight.path.removesuffix("/kernel"): tuple(weight.shape)
        for weight in build_dehazer(Config()).weights
        if weight.ndim == 4
    }
    expected_coarse = [(11, 11, 3, 16), (9, 9, 16, 16), (7, 7, 16, 16), (5, 5, 16, 1)]
    expected_fine = [(7, 7, 3, 16), (5, 5, 17, 16), (3, 3, 16, 16), (1, 1, 16, 1)]
    assert [shapes[f"coarse_{layer}"] for layer in range(1, 5)] == expected_coarse
    assert [shapes[f"fine_{layer}"] for layer in range(1, 5)] == expected_fine
    input_channel_counts = [
        shapes[f"removal_{block}_{layer}"][2] for block in (1, 2, 3) for layer in (1, 2, 3)
    ]
    assert input_channel_counts == [4, 32, 32, 64, 32, 32, 64, 32, 32]
    assert shapes["residual"] == (3, 3, 64, 3)


def test_paper_flagfile_matches_default_config():
    flag_values = define_config_flags(Config)
    flag_values(["train", f"--flagfile={EXPERIMENTS_DIRECTORY}/drnet-paper.flags"])
    assert Config(**flag_values.flag_values_dict()) == Config()


@pytest.mark.parametrize("model_name", ["drnet-id", "drnet"])
@pytest.mark.parametrize("size", [(1, 1), (31, 47), (64, 33)])
def test_shipped_onnx_matches_keras(model_name, size):
    model_file = ModelFile(model_name)
    network = rebuild_network(model_file)
    images = np.random.default_rng(0).random((2, *size, 3), np.float32)
    onnx_outputs = model_file.run(images[0])
    for name, expected in network(images).items():
        np.testing.assert_allclose(onnx_outputs[name], expected[0], atol=1e-4)


def test_step_compiles_with_xla_and_reduces_losses(small_config):
    trainer = DehazingTrainer(small_config)
    batch = trainer.data.draw_batch(np.random.default_rng(0))
    step_index = tf.constant(0, tf.int64)
    step = loop.compile_step(trainer, dataclasses.replace(small_config, xla="on"))
    history = [step(batch, step_index) for _ in range(12)]
    for name in ("total", "fine_mse", "removal_mse"):
        assert history[-1][name] < history[0][name]
    program = step.experimental_get_compiler_ir(batch, step_index)(stage="hlo")
    assert "custom_call" not in program


@pytest.mark.parametrize(
    ("flag", "has_transmission"), [("--transmission", True), ("--notransmission", False)]
)
def test_command_trains_from_nyu_mat_file(command, nyu_mat, tmp_path, hazy, flag, has_transmission):
    size_flags = ["--width=16", "--height=16", "--batch_size=2", "--validation_draws=1"]
    status, output, _ = command(
        "drnet.train", f"--data={nyu_mat}", f"--workdir={tmp_path}", "--steps=2", *size_flags, flag
    )
    assert status == 0
    assert "validation" in output
    assert "--refine_hazy" in output
    model = dehazing.load(tmp_path)
    assert model(hazy).shape == hazy.shape
    assert model.has_transmission == has_transmission


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--data=nowhere", "rgb/ and depth/"),
        (f"--data={__file__}", "not a whole nyu"),
        ("--steps=0", "--steps"),
        ("--steps=many", "steps"),
        ("--crop=999", "--crop"),
        ("--precision=double", "--precision"),
        ("--no_such_flag", "no_such_flag"),
        ("--refine_hazy=somewhere", "--refine_clear"),
        ("stray", "stray"),
    ],
)
def test_invalid_argument_gives_one_error_line(
    command, tmp_path, scene_directory, argument, message
):
    status, _, error_lines = command(
        "drnet.train", f"--data={scene_directory}", f"--workdir={tmp_path}", argument
    )
    assert status != 0
    assert len(error_lines) == 1
    assert message in error_lines[0]

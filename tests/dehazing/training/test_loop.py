"""The training loop, on a toy model."""

import dataclasses
import os
import signal
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import dehazing
from dehazing.models.model_files import ModelFile
from dehazing.training import device, loop
from dehazing.training.synthesis.rng import StatelessRng
from tests.dehazing.training.toy_trainer import NoiseData, ToyTrainer, flatten_weights


@pytest.mark.parametrize("precision", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_training_converges_and_exports_loadable_model(config, precision):
    loop.train(
        ToyTrainer,
        dataclasses.replace(config, steps=400, precision=precision, checkpoint_every=400),
    )
    result = dehazing.load(config.workdir)(np.full((3, 5, 3), 200, np.uint8))
    assert np.abs(result.astype(int) - 100).max() <= 3
    metadata = ModelFile(config.workdir).metadata
    assert metadata["step"] == 400
    assert metadata["precision"] == precision
    assert metadata["config"]["workdir"] == "run"


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_ends_with_weights_of_uninterrupted_run(config, tmp_path, signal_number):
    class SignallingData(NoiseData):
        batch_count = 0

        def draw_batch(self, rng):
            self.batch_count += 1
            if self.batch_count == 9:
                os.kill(os.getpid(), signal_number)
            return super().draw_batch(rng)

    class InterruptedTrainer(ToyTrainer):
        data_type = SignallingData

    with pytest.raises(KeyboardInterrupt, match="saved step"):
        loop.train(InterruptedTrainer, config)
    resumed = loop.train(ToyTrainer, config)
    reference_config = dataclasses.replace(config, workdir=str(tmp_path / "reference"))
    reference = loop.train(ToyTrainer, reference_config)
    np.testing.assert_array_equal(flatten_weights(resumed), flatten_weights(reference))


def test_divergence_keeps_last_finite_checkpoint(config):
    class DivergingTrainer(ToyTrainer):
        nan_step = 12

    with pytest.raises(dehazing.DehazingError, match="not finite"):
        loop.train(DivergingTrainer, config)
    assert np.load(f"{config.workdir}/checkpoint.npz")["step"] == 10


def test_init_from_starts_with_parent_weights(config, tmp_path):
    parent = loop.train(ToyTrainer, config)
    changes = {"workdir": str(tmp_path / "child"), "init_from": config.workdir, "learning_rate": 0}
    child = loop.train(ToyTrainer, dataclasses.replace(config, seed=1, **changes))
    np.testing.assert_array_equal(flatten_weights(child), flatten_weights(parent))
    assert ModelFile(tmp_path / "child").metadata["parent"]["step"] == 20


def test_home_is_expanded_in_path_flags(config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    config = dataclasses.replace(config, workdir="~/run", data="~/first,~/second,./third")
    loop.train(ToyTrainer, config)
    assert config.data == f"{tmp_path}/home/first,{tmp_path}/home/second,./third"
    assert (tmp_path / "home/run/model.onnx").exists()
    assert not (tmp_path / "~").exists()


def test_loss_scaling_preserves_gradients_and_skips_overflow(config):
    def build_trainer(policy):
        keras.utils.set_random_seed(0)
        with device.precision_scope(policy):
            return ToyTrainer(config)

    def run_step(trainer, level):
        rng = StatelessRng(tf.constant([0, 0], tf.int64))
        return trainer.step({"hazy": tf.fill((2, 4, 4, 3), level)}, rng, 0)

    unscaled = build_trainer("float32")
    scaled = build_trainer("mixed_float16")
    norms = [run_step(trainer, 1.0)["gradient_norm"] for trainer in (unscaled, scaled)]
    state = unscaled.get_state()
    momenta = [value.numpy().ravel() for name, value in state.items() if "momentum" in name]
    # After one step, the momentum is the gradient times 1 - beta_1, which is 0.1.
    np.testing.assert_allclose(norms, 10 * np.linalg.norm(np.concatenate(momenta)), rtol=0.02)
    momentum_name = "adam/gain_kernel_momentum"
    np.testing.assert_allclose(scaled.get_state()[momentum_name], state[momentum_name], rtol=0.02)

    expected_weights = flatten_weights(scaled)
    initial_scale = float(scaled.optimizer.dynamic_scale)
    run_step(scaled, 1e4)
    np.testing.assert_array_equal(flatten_weights(scaled), expected_weights)
    assert float(scaled.optimizer.dynamic_scale) == initial_scale / 2


def test_documented_example_trains_under_any_keras_backend(tmp_path, scene_directory, hazy):
    documentation = (Path(__file__).parents[3] / "docs/training.md").read_text()
    example = documentation.partition("```python\n")[2].partition("```")[0]
    assert example.count("\n") < 60
    (tmp_path / "tiny.py").write_text(example)
    flags = [f"--data={scene_directory}", "--workdir=run", "--steps=3", "--batch_size=2"]
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    output = subprocess.check_output(
        [sys.executable, "tiny.py", *flags], cwd=tmp_path, env=environment
    )
    assert output.startswith(b"Training on")
    assert dehazing.load(tmp_path / "run/best")(hazy).shape == hazy.shape

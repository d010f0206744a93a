import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.models.model_files import ModelFile
from dehazing.training import checkpoints, loop
from dehazing.training.export.onnx_file import Exporter, read_weights
from dehazing.training.workdir import MAX_COUNTED_PSNR
from tests.dehazing.training.toy_trainer import NoiseData, ToyTrainer, read_record


def measure_psnr(directory):
    """Score the model in `directory` on the toy trainer's validation image."""
    (example,) = NoiseData().validation["grey"]
    result = dehazing.load(directory)(example.hazy)
    return cv2.PSNR(result, example.clear)


def test_best_keeps_step_0_if_fine_tuning_lowers_the_score(config, tmp_path):
    loop.train(ToyTrainer, dataclasses.replace(config, steps=60, checkpoint_every=60))
    child = dataclasses.replace(
        config, workdir=str(tmp_path / "child"), init_from=config.workdir, weight_decay=10
    )
    loop.train(ToyTrainer, dataclasses.replace(child, steps=1, schedule="constant", warmup_steps=0))
    best_directory = tmp_path / "child/best"
    assert read_record(best_directory)["step"] == 0
    assert measure_psnr(best_directory) == measure_psnr(config.workdir)
    assert measure_psnr(best_directory) > measure_psnr(child.workdir)


@pytest.mark.parametrize(
    ("writer", "function_name"), [(checkpoints, "save_checkpoint"), (Exporter, "save")]
)
def test_interrupted_write_of_best_claims_no_score_and_is_completed(
    config, monkeypatch, writer, function_name
):
    best_directory = Path(config.workdir, "best")
    save = getattr(writer, function_name)

    def save_or_fail(*arguments):
        path = next(argument for argument in arguments if isinstance(argument, Path))
        if path.parent == best_directory and path.exists():
            raise OSError("disk full")
        save(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(writer, function_name, save_or_fail)
        with pytest.raises(OSError, match="disk full"):
            loop.train(ToyTrainer, config)
    assert not (best_directory / "run.json").exists()
    claimed_psnr = ModelFile(best_directory).metadata["validation"]["psnr"]
    assert claimed_psnr == pytest.approx(measure_psnr(best_directory), abs=0.01)
    loop.train(ToyTrainer, config)
    record = read_record(best_directory)
    assert record["step"] == 20
    expected_psnr = min(measure_psnr(best_directory), MAX_COUNTED_PSNR)
    assert record["validation"]["psnr"] == pytest.approx(expected_psnr, abs=0.01)
    checkpoint = np.load(best_directory / "checkpoint.npz")
    for name, values in read_weights(best_directory / "model.onnx").items():
        np.testing.assert_array_equal(checkpoint[name], values)


@pytest.mark.parametrize(("target_level", "expected_step"), [(52, 60), (20, 61)])
def test_best_is_rescored_when_validation_pixels_change(config, target_level, expected_step):
    class RetargetedData(NoiseData):
        def __init__(self):
            super().__init__()
            (example,) = self.validation["grey"]
            target = np.full_like(example.clear, target_level)
            self.validation = {"grey": [example._replace(clear=target)]}

    class RetargetedTrainer(ToyTrainer):
        data_type = RetargetedData

    constant_config = dataclasses.replace(
        config, schedule="constant", steps=60, checkpoint_every=60
    )
    loop.train(ToyTrainer, constant_config)
    decaying_config = dataclasses.replace(constant_config, steps=61, weight_decay=10)
    loop.train(RetargetedTrainer, decaying_config)
    assert read_record(f"{config.workdir}/best")["step"] == expected_step


def test_best_survives_worse_validations_and_restart(config):
    config = dataclasses.replace(config, schedule="constant", validate_every=100, steps=300)
    loop.train(ToyTrainer, config)
    loop.train(ToyTrainer, dataclasses.replace(config, steps=301, weight_decay=10))
    grey = np.full((16, 16, 3), 100, np.uint8)
    best_result = dehazing.load(f"{config.workdir}/best")(grey)
    latest_result = dehazing.load(config.workdir)(grey)
    assert np.abs(best_result - 50.0).max() <= 2
    assert np.abs(latest_result - 50.0).max() > 2
    assert np.load(f"{config.workdir}/best/checkpoint.npz")["step"] <= 300

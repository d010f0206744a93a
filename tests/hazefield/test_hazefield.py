"""The whole network: its shipped weights, and its training step on every source."""

import dataclasses

import cv2
import numpy as np
import pytest
import tensorflow as tf

import dehazing
from dehazing.imaging.field import make_thumbnail
from dehazing.models.model_files import ModelFile
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.kernels import rgb as rgb_kernels
from dehazing.pipeline.preparation import prepare_image
from dehazing.training import device, loop
from dehazing.training.export.formats import rebuild_network
from dehazing.training.export.onnx_file import read_weights
from hazefield.config import Config
from hazefield.field import apply_field
from hazefield.trainer import FieldTrainer

SOURCE_NAMES = ("scenes", "photos", "pairs", "unpaired", "haze_free")


@pytest.fixture
def small_config(scene_directory, tmp_path, scene):
    for directory_name, image in {"hazy": scene.hazy, "gt": scene.clear}.items():
        directory = tmp_path / "pairs" / directory_name
        directory.mkdir(parents=True)
        for index in range(3):
            top = 99 * index
            cv2.imwrite(str(directory / f"{index}.png"), image[top : top + 60, :80])
    return Config(
        data=str(scene_directory),
        photos=str(scene_directory / "rgb"),
        pairs=str(tmp_path / "pairs"),
        unpaired=str(tmp_path / "pairs/hazy"),
        workdir=str(tmp_path / "run"),
        size=64,
        batch_size=9,
        warmup_steps=0,
        precision="float32",
    )


def test_shipped_onnx_matches_keras(scene):
    model_file = ModelFile("hazefield")
    network = rebuild_network(model_file)
    images = np.stack([make_thumbnail(image, 224) for image in (scene.hazy, scene.clear)])
    onnx_outputs = model_file.run(images[0])
    for training in (False, True):  # The two modes interpolate with different operations.
        for name, expected in network(images, training=training).items():
            np.testing.assert_allclose(onnx_outputs[name], expected[0], atol=2e-4)


def test_training_and_inference_apply_field_identically(default_model, hazy):
    image = np.float32(hazy / 255)
    outputs = ModelFile("hazefield").run(make_thumbnail(image, 224))
    field = {name: tf.constant(output[None]) for name, output in outputs.items()}
    training_result = apply_field(tf.constant(image[None]), field)[0]
    without_toe = rgb_kernels.apply_field(
        image, estimate_field(default_model.estimator, prepare_image(image)).field._replace(toe=0)
    )
    np.testing.assert_allclose(np.clip(training_result, 0, 1), without_toe, atol=1e-3)


def test_fine_tuning_on_every_source_writes_usable_model(small_config, scene):
    config = dataclasses.replace(small_config, steps=2, learning_rate=1e-5, init_from="hazefield")
    trainer = loop.train(FieldTrainer, config)
    expected_validation_sets = {"scenes", "scenes_white", "photos", "clear", "pairs_pairs"}
    assert trainer.data.validation.keys() == expected_validation_sets
    assert dehazing.load(config.workdir)(scene.hazy).shape == scene.hazy.shape

    initial_values = read_weights(ModelFile("hazefield").path)
    final_values = read_weights(ModelFile(config.workdir).path)
    changed_paths = {
        path
        for path, initial_value in initial_values.items()
        if not np.array_equal(initial_value, final_values[path])
    }
    trainable_paths = {weight.path for weight in trainer.network.trainable_weights}
    assert changed_paths <= trainable_paths
    # A unit that no sample activates has no gradient.
    assert len(changed_paths) > 0.9 * len(trainable_paths)


def test_every_source_has_loss_terms_and_total_decreases(small_config):
    trainer = FieldTrainer(small_config)
    batch = trainer.data.draw_batch(np.random.default_rng(0))
    step = loop.compile_step(trainer, small_config)
    history = [step(batch, tf.constant(0, tf.int64)) for _ in range(15)]
    term_names = history[0].keys()
    for source_name in SOURCE_NAMES:
        assert any(name.startswith(f"{source_name}_") for name in term_names)
    other_names = {name for name in term_names if not name.startswith(SOURCE_NAMES)}
    assert other_names == {"total", "gradient_norm"}
    assert history[-1]["total"] < 0.9 * history[0]["total"]


def test_step_compiles_to_one_xla_program_in_mixed_precision(small_config):
    with device.precision_scope("mixed_bfloat16"):
        trainer = FieldTrainer(small_config)
    batch = tf.nest.map_structure(tf.constant, trainer.data.draw_batch(np.random.default_rng(0)))
    step = loop.compile_step(trainer, dataclasses.replace(small_config, xla="on"))
    program = step.experimental_get_compiler_ir(batch, tf.constant(0, tf.int64))(stage="hlo")
    assert "bf16" in program
    assert "custom_call" not in program

"""The refinement's generator, and its warm-up and adversarial stages."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from dehazing.models.model_files import ModelFile
from dehazing.training import loop
from dehazing.training.export.onnx_file import read_weights
from drnet.config import Config
from drnet.networks import build_drnet, split_weights
from drnet.refinement import AdversarialTrainer, WarmUpTrainer


@pytest.fixture
def small_config(scene_directory):
    photo_directory = str(scene_directory / "rgb")
    return Config(
        refine_hazy=photo_directory,
        refine_clear=photo_directory,
        dehazer="drnet-id",
        refine_width=24,
        refine_height=20,
        batch_size=2,
        discriminator_filters=4,
        learning_rate=2e-3,
        precision="float32",
    )


def test_generator_matches_section_3e3():
    weights = {weight.path: weight for weight in build_drnet(Config()).trainable_weights}
    trainable_dehazer_weights, _ = split_weights(weights)
    assert not trainable_dehazer_weights
    kernel_shapes = [tuple(weight.shape) for weight in weights.values() if weight.ndim == 4]
    assert kernel_shapes == [(3, 3, 3, 32), *[(3, 3, 32, 32)] * 8, (3, 3, 32, 3)]
    batch_norm_scales = [path for path in weights if path.endswith("gamma")]
    assert len(batch_norm_scales) == 9


def test_shipped_drnet_is_drnet_id_with_a_refiner():
    dehazer_values, refiner_values = split_weights(read_weights(ModelFile("drnet").path))
    np.testing.assert_equal(dehazer_values, read_weights(ModelFile("drnet-id").path))
    assert refiner_values


def test_warm_up_reduces_content_losses_and_keeps_dehazer_frozen(small_config):
    trainer = WarmUpTrainer(small_config)
    batch = trainer.data.draw_batch(np.random.default_rng(0))
    step = loop.compile_step(trainer, small_config)
    history = [step(batch, tf.constant(0, tf.int64)) for _ in range(20)]
    assert history[0].keys() == {"content_mse", "content_ssim", "total", "gradient_norm"}
    assert history[-1]["total"] < history[0]["total"] / 2
    values = {weight.path: weight.numpy() for weight in trainer.network.weights}
    dehazer_values, _ = split_weights(values)
    np.testing.assert_equal(dehazer_values, read_weights(ModelFile("drnet-id").path))


@pytest.mark.parametrize("xla", ["off", "on"])
def test_adversarial_losses_match_equations_10_to_12(small_config, xla):
    trainer = AdversarialTrainer(small_config)
    batch = trainer.data.draw_batch(np.random.default_rng(0))
    outputs = trainer.network(np.float32(batch["unpaired"]["hazy"] / 255), training=True)
    images = np.concat([outputs["clear"], np.float32(batch["photos"]["clear"] / 255)])
    logits = trainer.adversary.discriminator(images, training=True)
    fake_probabilities, real_probabilities = np.split(tf.sigmoid(logits), 2)

    step = loop.compile_step(trainer, dataclasses.replace(small_config, xla=xla))
    terms = {name: float(term) for name, term in step(batch, tf.constant(0, tf.int64)).items()}
    real_loss = -np.mean(np.log(real_probabilities))
    fake_loss = -np.mean(np.log(1 - fake_probabilities))
    expected = {
        "discriminator": real_loss + fake_loss,
        "adversarial": -1e-3 * np.mean(np.log(fake_probabilities)),
        "content_mse": np.mean((outputs["clear"] - outputs["dehazed"]) ** 2),
        "total": terms["content_mse"] + terms["content_ssim"] + terms["adversarial"],
    }
    assert {name: terms[name] for name in expected} == pytest.approx(expected, rel=1e-3)

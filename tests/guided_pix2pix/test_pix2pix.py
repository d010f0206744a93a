"""The generator, its shipped weights and the training step."""

import dataclasses
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from dehazing.imaging.field import make_thumbnail
from dehazing.models.model_files import ModelFile
from dehazing.training import loop
from dehazing.training.command import define_config_flags
from dehazing.training.export.formats import rebuild_network
from dehazing.training.synthesis.rng import StatelessRng
from guided_pix2pix import steps
from guided_pix2pix.config import Config
from guided_pix2pix.guided_filter import FastGuidedFilter
from guided_pix2pix.networks import build_generator, high_frequencies
from guided_pix2pix.steps import Pix2pixTrainer
from guided_pix2pix.vgg import FrozenConvolution

EXPERIMENTS_DIRECTORY = Path(__file__).parents[2] / "experiments"


@pytest.fixture(scope="module")
def shipped_network():
    return rebuild_network(ModelFile("pix2pix"))


def build_stub_vgg(_path):
    """Build a one-layer replacement for VGG16, whose features are the pixels and their squares."""
    images = keras.Input((None, None, 3))
    identity_kernel = np.pad(np.eye(3)[None, None], [(1, 1), (1, 1), (0, 0), (0, 0)])
    pixels = FrozenConvolution(identity_kernel, np.zeros(3))(images)
    pixels = keras.layers.Identity(dtype="float32")(pixels)
    squares = keras.layers.Multiply(dtype="float32")([pixels, pixels])
    return keras.Model(images, [pixels, squares])


@pytest.fixture
def small_config(scene_directory, monkeypatch):
    """Return a small config, and make the trainer use `build_stub_vgg`."""
    monkeypatch.setattr(steps, "load_vgg", build_stub_vgg)
    return Config(data=str(scene_directory), size=32, filters=4, batch_size=2, precision="float32")


def test_ten_high_frequency_components_are_guided_by_residue_image():
    images = np.random.default_rng(0).random((2, 20, 28, 3), np.float32)
    residue = np.ptp(images, axis=3, keepdims=True)
    components = high_frequencies(tf.constant(images))
    assert components.shape[3] == 30
    for first_channel, radius, epsilon in [(0, 2, 1e-3), (9, 4, 1e-4), (27, 32, 1e-4)]:
        expected = images - FastGuidedFilter(radius, epsilon)([residue, images])
        actual = components[..., first_channel : first_channel + 3]
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_paper_flagfile_matches_default_config():
    flag_values = define_config_flags(Config)
    flag_values(["train", f"--flagfile={EXPERIMENTS_DIRECTORY}/pix2pix-paper.flags"])
    assert Config(**flag_values.flag_values_dict()) == Config()


def test_generator_is_small_and_applies_one_unet_twice(shipped_network, hazy):
    assert shipped_network.count_params() < 3e6
    images = np.stack([make_thumbnail(hazy, 64)] * 2)
    unet = shipped_network.get_layer("pass")
    np.testing.assert_allclose(shipped_network(images)["clear"], unet(unet(images)), atol=1e-6)


@pytest.mark.parametrize(
    ("guidance", "input_channel_count", "bottleneck_channel_count"),
    [("none", 3, 128), ("input", 33, 128), ("pipeline", 3, 160)],
)
def test_guidance_selects_where_high_frequencies_enter(
    guidance, input_channel_count, bottleneck_channel_count
):
    generator = build_generator(Config(guidance=guidance))
    shapes = {weight.path: weight.shape for weight in generator.weights}
    assert shapes["down_0/kernel"][2] == input_channel_count
    assert shapes["up_5/kernel"][2] == bottleneck_channel_count


@pytest.mark.parametrize(("height", "width"), [(1, 1), (31, 47), (130, 65)])
def test_shipped_onnx_matches_keras(shipped_network, hazy, height, width):
    image = np.float32(hazy.transpose(1, 0, 2)[:height, :width] / 255)
    expected = shipped_network(np.stack([image] * 2))["clear"][0]
    np.testing.assert_allclose(ModelFile("pix2pix").run(image)["clear"], expected, atol=2e-3)


def test_image_is_padded_symmetrically_to_multiples_of_32(hazy):
    model_file = ModelFile("pix2pix")
    image = np.float32(hazy / 255)
    height, width, _ = image.shape
    padded = np.pad(image, ((0, -height % 32), (0, -width % 32), (0, 0)), "symmetric")
    expected = model_file.run(padded)["clear"][:height, :width]
    np.testing.assert_allclose(model_file.run(image)["clear"], expected, atol=1e-5)


def test_losses_match_equation_4_and_decrease_for_both_networks(small_config):
    config = dataclasses.replace(small_config, perceptual_every=3, learning_rate=2e-3)
    trainer = Pix2pixTrainer(config)
    batch = trainer.data.draw_batch(np.random.default_rng(0))
    step = loop.compile_step(trainer, config)
    tensors = tf.nest.map_structure(tf.constant, batch)
    (samples,) = trainer.data.synthesize(tensors, StatelessRng(tf.zeros(2, tf.int64))).values()
    hazy = samples.hazy
    clear = samples.target

    # An untrained generator is the identity, so its result is the hazy image.
    fake_scores = trainer.adversary.discriminator(tf.concat([hazy, hazy], axis=3))
    real_scores = trainer.adversary.discriminator(tf.concat([hazy, clear], axis=3))
    expected = {
        "pixel": 100 * np.mean(np.abs(clear - hazy)),
        "perceptual": 0.003 * (np.mean((clear - hazy) ** 2) + np.mean((clear**2 - hazy**2) ** 2)),
        "adversarial": np.mean((fake_scores - 1) ** 2),
    }
    expected["total"] = sum(expected.values())
    expected["discriminator"] = np.mean((real_scores - 1) ** 2) + np.mean(fake_scores**2)

    history = [step(batch, tf.constant(0, tf.int64)) for _ in range(20)]
    first_terms = {name: float(value) for name, value in history[0].items()}
    gradient_norm = first_terms.pop("gradient_norm")
    assert gradient_norm > 0
    assert first_terms == pytest.approx(expected, rel=1e-4)
    for name in ("pixel", "discriminator"):
        assert history[-1][name] < 0.9 * first_terms[name]
    assert step(batch, tf.constant(1, tf.int64))["perceptual"] == 0


def test_step_compiles_to_one_xla_program_in_mixed_precision(small_config):
    config = dataclasses.replace(small_config, precision="mixed_bfloat16", xla="on")
    trainer = loop.create_trainer(Pix2pixTrainer, config)
    batch = tf.nest.map_structure(tf.constant, trainer.data.draw_batch(np.random.default_rng(0)))
    step = loop.compile_step(trainer, config)
    program = step.experimental_get_compiler_ir(batch, tf.constant(0, tf.int64))(stage="hlo")
    assert "bf16" in program
    assert "custom_call" not in program

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from dehazing.imaging.scattering import linearize
from dehazing.training.synthesis.config import SynthesisConfig
from dehazing.training.synthesis.layout import HazeLayout, sample_photo_layout
from dehazing.training.synthesis.realistic import synthesize_realistic_haze
from tests.dehazing.training.synthesis.helpers import (
    EFFECT_NAMES,
    MAP_SHAPE,
    NO_EFFECTS,
    SIZE,
    make_rng,
    make_top_mask,
)


def test_haze_without_effects_matches_scattering_model(clear):
    density = tf.ones(MAP_SHAPE) * np.linspace(0.3, 1.5, SIZE, dtype=np.float32)[:, None]
    batch = synthesize_realistic_haze(HazeLayout(clear, density), make_rng(), NO_EFFECTS)
    transmission = np.exp(-density)
    airlight = (batch.hazy - clear * transmission).numpy() / (1 - transmission)
    assert airlight.std(axis=(1, 2, 3)).max() < 0.005
    assert airlight.min() > 0.7
    assert airlight.max() < 1.01
    assert np.ptp(airlight) > 0
    np.testing.assert_allclose(batch.target, clear, atol=0.02)
    np.testing.assert_allclose(batch.density, density, atol=1e-5)


@pytest.mark.parametrize("effect", EFFECT_NAMES)
def test_each_effect_flag_changes_hazy_images(clear, effect):
    # Some effects apply only to fog, to blue haze under a sky, or to a dark photo.
    prerequisites = {"night_share": {"deep_share": 1.0}, "ridge_probability": {"blue_share": 1.0}}
    sky = make_top_mask(12 if effect == "ridge_probability" else 0)
    exposure = 0.3 if effect == "glow_probability" else 1.0
    inverse_depth = tf.ones(MAP_SHAPE) / 3

    def synthesize_hazy(config):
        rng = make_rng()
        layout = sample_photo_layout(rng, config, exposure * clear, sky, inverse_depth, 1 - clear)
        return synthesize_realistic_haze(layout, rng, config).hazy.numpy()

    base_config = dataclasses.replace(NO_EFFECTS, **prerequisites.get(effect, {}))
    hazy = synthesize_hazy(dataclasses.replace(base_config, **{effect: 1.0}))
    assert hazy.min() >= 0
    assert hazy.max() <= 1
    assert np.abs(hazy - synthesize_hazy(base_config)).mean() > 2e-4


def test_sample_without_haze_is_its_own_target(clear):
    layout = HazeLayout(clear, density=tf.fill(MAP_SHAPE, 9.0))
    batch = synthesize_realistic_haze(layout, make_rng(), SynthesisConfig(clear_share=1.0))
    np.testing.assert_allclose(batch.target, batch.hazy, atol=1e-6)
    np.testing.assert_allclose(batch.density, 0, atol=1e-6)


def test_target_keeps_opaque_haze(clear):
    layout = HazeLayout(clear, density=tf.fill(MAP_SHAPE, 9.0))
    batch = synthesize_realistic_haze(layout, make_rng(), NO_EFFECTS)
    np.testing.assert_allclose(batch.target, batch.hazy, atol=0.025)
    assert np.max(batch.density) < 0.01
    assert np.max(batch.transmission) < 0.01


def test_target_removes_blue_haze_from_ground_and_keeps_it_in_sky(clear):
    config = dataclasses.replace(NO_EFFECTS, blue_share=1.0)
    rng = make_rng()
    bright = 0.3 + 0.7 * clear
    layout = sample_photo_layout(
        rng, config, bright, make_top_mask(10), tf.zeros(MAP_SHAPE), bright
    )
    batch = synthesize_realistic_haze(layout, rng, config)
    hazy = batch.hazy.numpy()
    target = batch.target.numpy()
    assert np.abs(hazy - bright)[:, :10].mean() > 0.05
    np.testing.assert_allclose(target[:, :10], hazy[:, :10], atol=0.005)
    np.testing.assert_allclose(batch.transmission[:, :10], 0)
    removed_red, _, removed_blue = (hazy - target)[:, 10:14].mean(axis=(0, 1, 2))
    assert removed_blue > removed_red + 0.02


def test_target_is_brightened_only_for_dark_scene_in_haze(clear):
    def measure_target_brightness(scene, density):
        layout = HazeLayout(scene, tf.fill(MAP_SHAPE, density), min_brightness=0.27)
        return synthesize_realistic_haze(layout, make_rng(), NO_EFFECTS).target.numpy().mean()

    dark = 0.15 / clear.numpy().mean() * clear
    bright = 0.35 / clear.numpy().mean() * clear
    assert 0.21 < measure_target_brightness(dark, 0.7) < 0.27
    assert measure_target_brightness(dark, 0.0) == pytest.approx(0.15, abs=0.003)
    assert measure_target_brightness(bright, 0.7) == pytest.approx(0.35, abs=0.003)


def test_haze_with_tone_curve_is_uniform_only_in_linear_light(clear):
    layout = HazeLayout(clear, tf.ones(MAP_SHAPE), tone_curve_probability=1.0)
    batch = synthesize_realistic_haze(layout, make_rng(), NO_EFFECTS)
    assert np.min(batch.curvature) >= 0.35
    assert np.max(batch.curvature) <= 0.8
    assert np.ptp(batch.curvature) > 0
    np.testing.assert_allclose(batch.target, clear, atol=0.04)

    def measure_offset_deviation(curvature):
        offset = linearize(batch.hazy, curvature) - batch.transmission * linearize(clear, curvature)
        return offset.numpy().std(axis=(1, 2, 3)).max()

    assert measure_offset_deviation(batch.curvature) < 0.003
    assert measure_offset_deviation(0) > 0.01

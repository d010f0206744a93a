"""Stream under changes of exposure, and with a model whose gate alternates."""

import itertools

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.imaging import colour
from dehazing.imaging.field import Field
from dehazing.imaging.scattering import CAMERA_CURVATURE, linearize
from dehazing.models.estimator import Estimator, HazeEstimate

WIDTH = 240
GRID_SIDE = 40
FADE = np.r_[np.linspace(0, 1, 20), np.ones(10), np.linspace(1, 0, 20)]
AUTOMATIC_EXPOSURE = np.r_[np.ones(5), np.linspace(1, 0.6, 12), np.linspace(0.6, 1.05, 25)]
EXPOSURE_STEPS = np.repeat([1, 0.85, 0.9, 0.4, 1], 6)


class GatedEstimator(Estimator):
    """A small dark channel prior. It returns the identity whenever `gates` yields False."""

    working_pixels = GRID_SIDE**2

    def __init__(self, gates):
        self._gates = itertools.cycle(gates)
        self.call_count = 0

    def estimate(self, image):
        self.call_count += 1
        is_open = next(self._gates)
        transmission = self.estimate_transmission(image) if is_open else np.ones((GRID_SIDE,) * 2)
        gain = cv2.merge([np.float32(1 / transmission)] * 3)
        offset = self._estimate_airlight(image) * (1 - gain)
        return HazeEstimate(Field(gain, offset, CAMERA_CURVATURE))

    def estimate_transmission(self, image):
        dark_channel = (self._compute_light(image) / self._estimate_airlight(image)).min(axis=2)
        return 1 - 0.7 * np.minimum(cv2.blur(dark_channel, (5, 5)), 1)

    def _estimate_airlight(self, image):
        return np.float32(np.quantile(self._compute_light(image), 0.95, axis=(0, 1)) + 1e-3)

    def _compute_light(self, image):
        return linearize(image.make_srgb_thumbnail(GRID_SIDE), CAMERA_CURVATURE)


def create_model(gates=(True,)):
    return dehazing.Model(GatedEstimator(gates))


@pytest.fixture(scope="module")
def panorama(scene):
    return cv2.resize(scene.hazy, (640, 160), interpolation=cv2.INTER_AREA).astype(np.float32)


def render_frames(panorama, gains, pan_pixels=0, fade_level=0):
    """Return noisy uint8 frames, each mixed with `fade_level` by 1 minus its gain."""
    rng = np.random.default_rng(0)
    frames = []
    for index, gain in enumerate(gains):
        view = panorama[:, index * pan_pixels :][:, :WIDTH]
        frame = view * gain + fade_level * (1 - gain) + rng.normal(0, 1, view.shape)
        frames.append(np.clip(frame, 0, 255).round().astype(np.uint8))
    return frames


def dehaze_frames(model, frames, **options):
    stream = dehazing.Stream(model, **options)
    return np.float32([stream(frame) for frame in frames])


def dehaze_separately(model, frames):
    return np.float32([dehazing.Stream(model)(frame) for frame in frames])


@pytest.mark.parametrize("pan_pixels", [0, 3])
@pytest.mark.parametrize(
    ("gains", "fade_level"),
    [
        pytest.param(FADE, 0, id="fade_to_black"),
        pytest.param(FADE, 255, id="fade_to_white"),
        pytest.param(AUTOMATIC_EXPOSURE, 0, id="automatic_exposure"),
        pytest.param(EXPOSURE_STEPS, 0, id="exposure_steps"),
        pytest.param(np.linspace([1, 1, 1], [0.7, 0.95, 1.1], 30), 0, id="white_balance"),
    ],
)
def test_channel_means_follow_the_exposure(panorama, gains, fade_level, pan_pixels):
    frames = render_frames(panorama, gains, pan_pixels, fade_level)
    actual = dehaze_frames(create_model(), frames)
    expected = dehaze_separately(create_model(), frames)
    assert np.abs((actual - expected).mean(axis=(1, 2))).max() < 6
    black_fractions = [(result.max(axis=3) == 0).mean(axis=(1, 2)) for result in (actual, expected)]
    assert np.subtract(*black_fractions).max() < 0.03


def test_hdr_fade_follows_the_exposure(panorama):
    space = colour.ColourSpace.from_cicp(colour.BT2020, colour.HLG)
    signal = space.from_display(panorama[:, :WIDTH] / 255)
    frames = [np.uint16(signal / signal.max() * 62_000 * gain) for gain in FADE[:26]]
    actual = dehaze_frames(create_model(), frames, transfer=space)
    expected = [dehazing.Stream(create_model(), transfer=space)(frame) for frame in frames]
    assert np.abs((actual - expected).mean(axis=(1, 2, 3))).max() < 6 * 257


def test_exposure_hunting_is_not_amplified(panorama):
    frames = render_frames(panorama, np.random.default_rng(1).normal(0.9, 0.015, 30))
    actual = dehaze_frames(create_model(), frames).mean(axis=(1, 2, 3))
    expected = dehaze_separately(create_model(), frames).mean(axis=(1, 2, 3))
    assert np.abs(np.diff(actual)).mean() < 1.1 * np.abs(np.diff(expected)).mean()


def test_slow_exposure_change_still_reuses_estimates(panorama):
    model = create_model()
    dehaze_frames(model, render_frames(panorama, np.linspace(1, 0.95, 24)))
    assert model.estimator.call_count <= 5  # A constant exposure needs 4.


def test_zero_strength_returns_a_fade_unchanged(panorama):
    frames = render_frames(panorama, FADE, pan_pixels=3)
    np.testing.assert_array_equal(dehaze_frames(create_model(), frames, strength=0), frames)


def test_replaying_the_frames_gives_identical_results(panorama):
    frames = render_frames(panorama, FADE, pan_pixels=3)
    first, second = (dehaze_frames(create_model([True, False]), frames) for _ in range(2))
    np.testing.assert_array_equal(first, second)


# A fast pan reveals content for which an identity field has no estimate, so its bound is wider.
@pytest.mark.parametrize(("pan_pixels", "max_fraction"), [(0, 0.025), (2, 0.04), (8, 0.1)])
@pytest.mark.parametrize("gates", [[True, False], [False, True], [True, False, False, True, True]])
def test_alternating_gate_does_not_flicker(panorama, gates, pan_pixels, max_fraction):
    frames = render_frames(panorama, np.ones(48), pan_pixels)
    corrections = dehaze_frames(create_model(gates), frames) - frames
    gate_jump = np.abs(dehaze_separately(create_model(), frames[:1]) - frames[0]).mean()
    assert gate_jump > 20
    # Compare each point of the scene with itself in the next frame.
    steps = corrections[1:, :, : WIDTH - pan_pixels] - corrections[:-1, :, pan_pixels:]
    mean_steps = np.abs(steps.mean(axis=(1, 2, 3)))
    assert mean_steps.mean() < 0.02 * gate_jump
    assert mean_steps.max() < max_fraction * gate_jump
    block_steps = [cv2.resize(step, (6, 4), interpolation=cv2.INTER_AREA) for step in steps]
    assert np.abs(block_steps).mean(axis=(1, 2, 3)).max() < 2 * max_fraction * gate_jump


def test_large_object_does_not_change_the_background(panorama):
    frames = render_frames(panorama, np.ones(12))
    for index, frame in enumerate(frames):
        frame[40:, : min(25 * index, 125)] = 15
    actual = dehaze_frames(create_model(), frames)
    expected = dehaze_separately(create_model(), frames)
    assert np.abs((actual - expected)[:, :, 170:].mean(axis=(1, 2, 3))).max() < 3


@pytest.mark.parametrize("is_hazy", [True, False])
def test_lasting_gate_change_is_followed(panorama, is_hazy):
    frames = render_frames(panorama, np.ones(80))
    actual = dehaze_frames(create_model([not is_hazy] + [is_hazy] * 80), frames)[-1]
    expected = dehaze_separately(create_model([is_hazy]), frames[-1:])[0]
    assert np.abs(actual - expected).mean() < 2

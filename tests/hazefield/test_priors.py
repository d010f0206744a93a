"""Each prior penalizes one defect, and accepts the most similar field without that defect."""

import numpy as np
import pytest
import tensorflow as tf

from dehazing.imaging.field import make_thumbnail
from hazefield import priors
from hazefield.prior_inputs import PriorInputs

SKY_LEVEL = 0.8
HORIZON_ROW = 32
DUST_COLOUR = (1, 0.8, 0.4)
RIDGE_BLOCKS = np.s_[:, 3:5]  # The blocks in the interior of `blue_ridge`'s ridge.


@pytest.fixture
def landscape():
    """Return a 1×64×64×3 photo of hazy, textured ground under a uniform sky."""
    hazy = np.full((1, 64, 64, 3), SKY_LEVEL, np.float32)
    hazy[:, HORIZON_ROW:] = np.random.default_rng(0).uniform(0.4, 0.6, (64 - HORIZON_ROW, 64, 1))
    return hazy


@pytest.fixture
def blue_ridge():
    """Return a photo of a smooth ridge, as bright as the sky in blue, and its far-ground mask."""
    hazy = np.full((1, 64, 64, 3), SKY_LEVEL, np.float32)
    hazy[:, 16:48] = (0.55, 0.66, 0.79)
    hazy[:, 48:] = 0.1
    far_ground = np.zeros((1, 64, 64, 1), np.float32)
    far_ground[:, 16:48] = 1
    return hazy, far_ground


def make_grid(sky_value, ground_value, horizon_row=HORIZON_ROW):
    """Return a 1×32×32×3 value for each cell of the field."""
    values = np.full((1, 32, 32, 3), sky_value, np.float32)
    values[:, horizon_row // 2 :] = ground_value
    return values


def build_inputs(hazy, gain, offset=None, transmission=0.0, far_ground=0.0):
    """Build `PriorInputs` with a curvature of 0. The default `offset` preserves `SKY_LEVEL`."""
    field = {
        "gain": gain,
        "offset": SKY_LEVEL * (1 - gain) if offset is None else offset,
        "curvature": np.zeros((1, 1, 1, 1)),
        "transmission": np.broadcast_to(transmission, gain.shape)[..., :1],
    }
    far_ground = np.broadcast_to(far_ground, hazy[..., :1].shape)
    tensors = tf.nest.map_structure(lambda x: tf.cast(x, tf.float32), (hazy, field, far_ground))
    return PriorInputs(*tensors)


def compute_error(prior, hazy, gain, offset=None, transmission=0.0):
    """Return the mean of `prior`'s map of errors."""
    return float(tf.reduce_mean(prior(build_inputs(hazy, gain, offset, transmission))))


def test_dark_channel_loss_accepts_dehazing_but_not_darkening_or_exposure(landscape):
    prior = priors.compute_dark_channel_loss
    identity_error = compute_error(prior, landscape, make_grid(1, 1))
    assert identity_error > 0
    assert compute_error(prior, landscape, make_grid(1, 3)) == 0
    assert compute_error(prior, landscape, make_grid(1, 1), make_grid(0, -0.3)) == identity_error
    assert compute_error(prior, landscape, make_grid(1, 3), make_grid(0, 0)) == identity_error


def test_airlight_loss_penalizes_field_that_changes_airlight(landscape):
    prior = priors.compute_airlight_loss
    gain = make_grid(2, 2)
    assert compute_error(prior, landscape, gain) < 1e-3
    assert compute_error(prior, landscape, gain, 0.9 * (1 - gain)) == pytest.approx(0.1, abs=1e-3)


def test_under_exposure_loss_penalizes_darkening_dim_fog_but_not_bright_fog():
    prior = priors.compute_under_exposure_loss
    gain = make_grid(1, 1)
    offset = make_grid(-0.25, -0.25)
    dim_error = compute_error(prior, np.full((1, 64, 64, 3), 0.35), gain, offset)
    bright_error = compute_error(prior, np.full((1, 64, 64, 3), 0.7), gain, offset)
    assert dim_error == pytest.approx(0.75 * 0.35 - 0.1, abs=1e-4)
    assert bright_error == 0


def test_crushed_shadow_loss_penalizes_only_pixels_near_black(landscape):
    prior = priors.compute_crushed_shadow_loss
    assert compute_error(prior, landscape, make_grid(1, 1.5)) == 0
    assert compute_error(prior, landscape, make_grid(1, 3)) > 0.05


def test_sky_change_loss_penalizes_darker_sky_but_not_darker_ground(landscape):
    prior = priors.compute_sky_change_loss
    assert compute_error(prior, landscape, make_grid(1, 1), make_grid(-0.1, 0)) > 0.03
    assert compute_error(prior, landscape, make_grid(1, 1), make_grid(0, -0.1)) < 1e-4


def test_sky_noise_loss_penalizes_gain_that_preserves_sky_colour(landscape):
    prior = priors.compute_sky_noise_loss
    assert compute_error(prior, landscape, make_grid(2, 2)) > 0.2
    assert compute_error(prior, landscape, make_grid(1, 2)) < 1e-6


def test_opaque_sky_loss_penalizes_transmission_on_sky_but_not_on_ground(landscape):
    prior = priors.compute_opaque_sky_loss
    gain = make_grid(1, 1)
    assert compute_error(prior, landscape, gain, transmission=make_grid(0.9, 0.9)) > 0.25
    assert compute_error(prior, landscape, gain, transmission=make_grid(0.05, 0.9)) == 0


def test_visible_ground_loss_penalizes_zero_transmission_on_textured_and_smooth_ground(landscape):
    prior = priors.compute_visible_ground_loss
    gain = make_grid(1, 1)
    smooth_landscape = np.where(landscape < SKY_LEVEL, np.float32(0.4), landscape)
    for hazy in (landscape, smooth_landscape):
        assert compute_error(prior, hazy, gain, transmission=make_grid(0, 0)) > 0.2
        assert compute_error(prior, hazy, gain, transmission=make_grid(0, 0.6)) == 0


def test_only_camera_curve_loss_has_gradient_for_curvature(landscape):
    curvature = tf.Variable(np.float32([[[[0.2]]]]))
    gain = tf.constant(make_grid(1, 2))
    field = {
        "gain": gain,
        "offset": 1 - gain,
        "transmission": gain[..., :1] / 2,
        "curvature": curvature,
    }
    far_ground = np.zeros_like(landscape[..., :1])
    with tf.GradientTape(persistent=True) as tape:
        terms = priors.compute_prior_losses(PriorInputs(landscape, field, far_ground))
    camera_curve_term = terms.pop("prior_camera_curve")
    assert tape.gradient(camera_curve_term, curvature) < 0
    for name, term in terms.items():
        assert tape.gradient(term, curvature) is None, name


def test_halo_loss_penalizes_brightened_sky_along_skyline(landscape):
    prior = priors.compute_halo_loss
    gain = make_grid(1, 2, horizon_row=HORIZON_ROW - 4)
    assert compute_error(prior, landscape, gain, 0.7 * (1 - gain)) > 0.003
    assert compute_error(prior, landscape, gain) < 1e-5


def test_colour_cast_loss_penalizes_change_of_single_channel(landscape):
    prior = priors.compute_colour_cast_loss
    assert compute_error(prior, landscape, make_grid(1, (2, 1, 1))) > 0.005
    assert compute_error(prior, landscape, make_grid(1, 2)) < 1e-6


def test_smoothness_loss_penalizes_striped_field(landscape):
    prior = priors.compute_smoothness_loss
    stripes = np.arange(32) // 2 % 2
    assert compute_error(prior, landscape, make_grid(1, 1) + stripes[:, None]) > 0.03
    assert compute_error(prior, landscape, make_grid(1.5, 1.5)) < 1e-6


def test_total_ranks_ground_truth_before_identity_before_darkening(scene):
    hazy = make_thumbnail(scene.hazy, 160)[None]
    true_gain = 1 / make_thumbnail(np.repeat(scene.transmission, 3, axis=2), 80)[None]
    unit_gain = np.ones_like(true_gain)

    def compute_total(gain, offset):
        return sum(priors.compute_prior_losses(build_inputs(hazy, gain, offset)).values())

    ground_truth_total = compute_total(true_gain, 0.9 * (1 - true_gain))
    identity_total = compute_total(unit_gain, np.zeros_like(unit_gain))
    darkening_total = compute_total(unit_gain, np.full_like(unit_gain, -0.2))
    assert ground_truth_total < identity_total
    assert identity_total < darkening_total


def test_labelled_far_ground_is_not_classified_as_sky(blue_ridge):
    hazy, far_ground = blue_ridge
    unlabelled = build_inputs(hazy, make_grid(1, 1))
    labelled = build_inputs(hazy, make_grid(1, 1), far_ground=far_ground)
    assert np.min(unlabelled.sky_mask[RIDGE_BLOCKS]) == 1
    assert np.max(labelled.sky_mask[RIDGE_BLOCKS]) == 0
    assert np.max(priors.compute_dark_channel_loss(unlabelled)[RIDGE_BLOCKS]) == 0
    assert np.min(priors.compute_dark_channel_loss(labelled)[RIDGE_BLOCKS]) > 0


def test_sky_mislabelled_as_far_ground_is_classified_as_sky(landscape):
    inputs = build_inputs(landscape, make_grid(1, 1), far_ground=1.0)
    assert np.min(inputs.sky_mask[:, :3]) == 1


def test_far_ridge_may_lose_its_blue_but_not_turn_orange(blue_ridge):
    hazy, far_ground = blue_ridge

    def compute_ridge_error(prior, removed_blue):
        offset = np.zeros((1, 32, 32, 3), np.float32)
        offset[:, 8:24] = (removed_blue, 0, -removed_blue)
        inputs = build_inputs(hazy, make_grid(1, 1), offset, far_ground=far_ground)
        return np.max(prior(inputs)[RIDGE_BLOCKS])

    assert compute_ridge_error(priors.compute_blue_ridge_loss, 0) > 0.05
    assert compute_ridge_error(priors.compute_blue_ridge_loss, 0.1) == pytest.approx(0, abs=1e-6)
    assert compute_ridge_error(priors.compute_colour_cast_loss, 0.1) == pytest.approx(0, abs=1e-6)
    assert compute_ridge_error(priors.compute_colour_cast_loss, 0.2) > 0.02


@pytest.mark.parametrize(
    ("illuminant", "active_names", "inactive_names"),
    [
        ((1, 1, 1), {"colour_cast", "dark_channel"}, {"hue_shift", "night_contrast"}),
        (DUST_COLOUR, {"hue_shift", "dark_channel"}, {"colour_cast", "night_contrast"}),
        ((0.3,) * 3, {"hue_shift", "night_contrast"}, {"colour_cast", "dark_channel", "airlight"}),
    ],
    ids=["daylight", "dust", "night"],
)
def test_priors_apply_only_to_their_lighting(landscape, illuminant, active_names, inactive_names):
    hazy = landscape * np.float32(illuminant)
    inputs = build_inputs(hazy, make_grid(1, 1), make_grid(0, (0, 0.01, 0.05)))
    terms = priors.compute_prior_losses(inputs)
    nonzero_names = {name.removeprefix("prior_") for name, term in terms.items() if term > 0}
    assert active_names <= nonzero_names
    assert inactive_names.isdisjoint(nonzero_names)


def test_normalized_dark_channel_is_independent_of_airlight_colour(landscape):
    grey_inputs = build_inputs(landscape, make_grid(1, 1))
    dust_inputs = build_inputs(landscape * np.float32(DUST_COLOUR), make_grid(1, 1))
    np.testing.assert_allclose(
        dust_inputs.normalized_dark_channel, grey_inputs.normalized_dark_channel, atol=0.005
    )


def test_hue_shift_loss_allows_darkening_but_not_a_violet_shift(landscape):
    prior = priors.compute_hue_shift_loss
    hazy = landscape * np.float32(DUST_COLOUR)
    zero_offset = make_grid(0, 0)
    assert compute_error(prior, hazy, make_grid(0.7, 0.7), zero_offset) < 1e-3
    assert compute_error(prior, hazy, make_grid(1, (1, 1, 2)), zero_offset) > 0.01


@pytest.mark.parametrize(
    "prior", [priors.compute_night_contrast_loss, priors.compute_night_glow_loss]
)
def test_night_priors_penalize_haze_but_not_shadows_or_lamps(landscape, prior):
    night_haze = 0.4 * landscape
    shadows = 0.02 * landscape
    lamps = 0.9 + 0.1 * landscape
    assert compute_error(prior, night_haze, make_grid(1, 1)) > 0.02
    assert compute_error(prior, night_haze, make_grid(2, 2), make_grid(-0.42, -0.22)) == 0
    assert compute_error(prior, shadows, make_grid(1, 1)) == 0
    assert compute_error(prior, lamps, make_grid(1, 1)) == 0

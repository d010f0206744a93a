"""Each control, and the full-size transmission map."""

import dataclasses

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color

import dehazing
from dehazing.datasets.skylines import draw_skyline
from dehazing.imaging.colour import DISPLAY_P3, NAMED_SPACES, SRGB_CURVE, ColourSpace
from dehazing.imaging.field import DEFAULT_TOE, IDENTITY, Field
from dehazing.imaging.pixels import resize_image, to_float
from dehazing.models.estimator import HazeEstimate
from dehazing.photos import Photo, dehaze_photo
from dehazing.pipeline.controls import SLIDER_CONTROLS, Controls
from tests.dehazing.pipeline.helpers import ConstantEstimator, add_noise, compute_absolute_error

CONTROL_STRATEGIES = {
    control.name: st.floats(control.metadata["minimum"], control.metadata["maximum"])
    for control in SLIDER_CONTROLS
}
SAND_COLOURS = {"pale": (235, 190, 130), "without_blue": (215, 130, 0)}


@pytest.fixture(scope="module")
def skyline():
    return draw_skyline(900, 600, seed=0)


def create_oracle_model(skyline):
    """Return a model that has the true transmission, on a coarse grid, and removes some haze."""
    transmission = resize_image(np.float32(skyline.transmission), 112, 112)
    airlight = to_float(skyline.hazy[skyline.transmission == 0]).mean(axis=0, dtype=np.float64)
    gain = cv2.merge([1 / (0.6 + 0.4 * transmission)] * 3)
    field = Field(gain, np.float32(airlight) * (1 - gain), toe=DEFAULT_TOE)
    return dehazing.Model(ConstantEstimator(HazeEstimate(field, transmission)))


@pytest.mark.parametrize("name", CONTROL_STRATEGIES)
@pytest.mark.parametrize("value", [-0.1, 2.1, float("nan")])
def test_control_out_of_range_raises_an_error_with_its_name(field_model, hazy, name, value):
    if name == "exposure":
        value += np.sign(value) * 3
    with pytest.raises(dehazing.DehazingError, match=name):
        field_model(hazy, **{name: value})


@given(
    controls=st.builds(Controls, **CONTROL_STRATEGIES),
    dtype=st.sampled_from([np.uint16, np.float16, np.float64]),
)
def test_any_controls_give_the_same_result_for_every_dtype(model, hazy, controls, dtype):
    image = add_noise(hazy)
    converted = image.astype(dtype) * 257 if dtype is np.uint16 else to_float(image).astype(dtype)
    options = dataclasses.asdict(controls)
    result = model(converted, **options)
    assert result.dtype == dtype
    expected = model(image, **options)
    assert compute_absolute_error(to_float(result), to_float(expected)).mean() < 3 / 255


def test_numpy_scalars_equal_python_floats(model, hazy):
    options = dict.fromkeys(CONTROL_STRATEGIES, 0.5)
    result = model(hazy, **{name: np.float64(value) for name, value in options.items()})
    np.testing.assert_array_equal(result, model(hazy, **options))


def test_distance_changes_only_the_distant_ground(skyline):
    model = create_oracle_model(skyline)
    darkening = model(skyline.hazy).astype(float) - model(skyline.hazy, distance=1)
    is_near, is_far, is_sky = (np.isclose(skyline.transmission, value) for value in (0.8, 0.3, 0))
    assert np.median(darkening[is_far]) > 10
    assert np.median(np.abs(darkening[is_near])) <= 1
    assert np.median(np.abs(darkening[is_sky])) <= 1


def test_brighten_lifts_shadows_monotonically_and_preserves_hue(field_model):
    ramp = np.linspace(0, 1, 64, dtype=np.float32)[:, None, None] * np.ones((1, 8, 3), np.float32)
    result = field_model(ramp, 0, brighten=1)[:, 0, 0]
    assert result[0] == 0
    assert result[-1] == pytest.approx(1)
    assert result[6] > 1.7 * ramp[6, 0, 0]
    assert (np.diff(result) > 0).all()
    red, green, _ = field_model(ramp * np.float32([1, 0.5, 0]), 0, brighten=1)[10, 0]
    assert red == pytest.approx(2 * green)


@pytest.mark.parametrize("uses_stream", [False, True])
def test_neutral_makes_a_sandy_sky_grey(field_model, skyline, uses_stream):
    sandy = (skyline.hazy * [1, 0.85, 0.6]).astype(np.uint8)
    stream = dehazing.Stream(field_model, neutral=1)
    result = stream(sandy) if uses_stream else field_model(sandy, neutral=1)
    hazy_cast, clear_cast = (np.ptp(image[:40].mean(axis=(0, 1))) for image in (sandy, result))
    assert clear_cast < 0.2 * hazy_cast


def draw_sandstorm(colour):
    """Return dust that darkens downwards, with a white lamp, a hazy post and a green sign."""
    image = (np.linspace(1, 0.6, 200)[:, None, None] * np.full((1, 300, 3), colour)).astype(
        np.uint8
    )
    image[40:52, 40:52] = 255
    image[60:160, 140:146] = image[60:160, 140:146] // 2 + 30
    image[100:112, 240:252] = (30, 170, 90)
    return image


@pytest.mark.parametrize("colour", SAND_COLOURS.values(), ids=SAND_COLOURS)
@pytest.mark.parametrize("is_colour_given", [False, True])
def test_sandstorm_becomes_neutral_without_violet(field_model, colour, is_colour_given):
    options = {"haze_colour": bytes(colour).hex()} if is_colour_given else {"neutral": 1}
    result = field_model(draw_sandstorm(colour), **options)
    _, green_red, blue_yellow = color.rgb2lab(result).transpose(2, 0, 1)
    assert np.quantile(np.hypot(green_red, blue_yellow), 0.9) < 4
    # The synthetic model itself makes the post bluish, so the bound is relative to its result.
    plain_blue_yellow = color.rgb2lab(field_model(draw_sandstorm(colour)))[..., 2]
    assert (blue_yellow > np.minimum(plain_blue_yellow, 0) - 3).all()
    assert green_red[106, 246] < -25


def test_haze_colour_overrides_the_detected_colour(field_model):
    image = draw_sandstorm(SAND_COLOURS["pale"])
    image[:, 200:] = draw_sandstorm((120, 150, 200))[:, 200:]
    sand_removed, blue_removed = (
        field_model(image, 0, haze_colour=text) for text in ("#EBBE82", "7896c8")
    )
    assert np.ptp(sand_removed[20, 100]) <= 3
    np.testing.assert_array_equal(sand_removed[:, 200:], image[:, 200:])
    assert np.ptp(blue_removed[20, 280]) <= 3
    np.testing.assert_array_equal(blue_removed[:30, :200], image[:30, :200])


@pytest.mark.parametrize("text", ["orange", "#fa0", "d2a0641", "d2a06g", (210, 160, 100)])
def test_malformed_haze_colour_raises_an_error(field_model, hazy, text):
    with pytest.raises(dehazing.DehazingError, match="haze_colour must be RRGGBB"):
        field_model(hazy, haze_colour=text)


def test_haze_colour_with_a_neutral_of_0_raises_an_error(field_model, hazy):
    with pytest.raises(dehazing.DehazingError, match="no effect at a neutral of 0"):
        field_model(hazy, haze_colour="d2a064", neutral=0)


def test_distance_lifts_a_ridge_in_the_models_sky_but_not_a_cloud():
    image = (np.linspace(190, 220, 448)[:, None, None] + np.zeros((1, 672, 3))).astype(np.uint8)
    cv2.ellipse(image, (200, 180), (120, 14), 0, 0, 360, (175, 175, 175), cv2.FILLED)
    skyline_rows = 260 + 12 * np.sin(np.arange(672) / 60)
    is_ridge = np.arange(448)[:, None] > skyline_rows
    is_sky = np.arange(448)[:, None] < skyline_rows - 2
    image[is_ridge] = (188, 196, 204)
    image[300:] = add_noise(np.full_like(image[300:], 70), sigma=10)
    is_ridge[292:] = False
    transmission = np.zeros((112, 112), np.float32)
    transmission[75:] = 0.9
    estimate = HazeEstimate(IDENTITY.resize((112, 112)), transmission)
    darkening = image.astype(float) - dehazing.Model(ConstantEstimator(estimate))(image, distance=1)
    assert np.quantile(darkening[is_ridge].mean(axis=1), 0.1) > 8
    assert np.abs(darkening[is_sky]).max() <= 4
    assert np.abs(darkening[:220]).max() == 0


def test_keep_hue_changes_only_the_luma(model, hazy):
    image = to_float(hazy)
    plain, half, kept = (model(image, keep_hue=amount) for amount in (0, 0.5, 1))
    is_unclipped = (kept.max(axis=2) < 0.999) & (kept.min(axis=2) > 0.01)
    assert is_unclipped.mean() > 0.9
    ratios = (kept / image)[is_unclipped]
    assert np.ptp(ratios, axis=1).max() < 1e-4
    luma_error = color.rgb2yuv(kept)[..., 0] - color.rgb2yuv(plain)[..., 0]
    assert np.abs(luma_error[is_unclipped]).max() < 1e-4
    np.testing.assert_allclose(half, (plain + kept) / 2, atol=1e-5)


@pytest.mark.parametrize("stops", [-2, 0.5])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_exposure_scales_linear_light(field_model, hazy, stops, dtype):
    white_level = 1 if dtype is np.float32 else np.iinfo(dtype).max
    image = (hazy * (white_level / 255)).astype(dtype)
    expected = color.xyz2rgb(color.rgb2xyz(to_float(field_model(image))) * 2**stops)
    result = to_float(field_model(image, exposure=stops))
    assert compute_absolute_error(result, expected).max() < 0.51 / 255


@pytest.mark.parametrize("name", ["linear", "pq", "hlg", "display_p3"])
def test_exposure_keeps_light_beyond_srgb(field_model, name):
    space = NAMED_SPACES.get(name) or ColourSpace.from_cicp(DISPLAY_P3, SRGB_CURVE)
    light = np.random.default_rng(0).uniform(0.01, 2 if space.hdr else 0.45, (40, 60, 3))
    light[:20, :, 0] = 0.001  # Outside sRGB's gamut.
    image = space.transfer.encode(light).astype(np.float32)
    result = field_model(image, 0, exposure=1, transfer=space)
    np.testing.assert_allclose(space.transfer.decode(result), 2 * light, rtol=2e-3)


def test_exposure_of_12_bit_data_clips_at_12_bits(field_model, hazy):
    result = dehaze_photo(field_model, Photo(hazy.astype(np.uint16) * 16), 0, exposure=1).pixels
    assert result.max() == 4095
    assert compute_absolute_error(result / 16, field_model(hazy, 0, exposure=1)).max() < 2


def test_full_size_transmission_has_a_step_at_the_skyline(field_model, skyline):
    coarse = cv2.resize(field_model.transmission(skyline.hazy), (900, 600))
    refined = field_model.transmission(skyline.hazy, full_size=True)
    is_edge = (skyline.transmission[:-1] == 0) & (skyline.transmission[1:] > 0)
    assert np.diff(refined, axis=0)[is_edge].mean() > 4 * np.diff(coarse, axis=0)[is_edge].mean()

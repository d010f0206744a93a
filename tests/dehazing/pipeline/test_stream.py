"""Stream with a still or moving camera, and with native models."""

import av
import cv2
import numpy as np
import pytest

import dehazing
from dehazing.photos import Photo, read_rgb, write_photo
from dehazing.pipeline.estimation import estimate_field
from dehazing.pipeline.preparation import prepare_image
from tests.dehazing.pipeline.helpers import RecordingEstimator, compute_absolute_error


class NoisyEstimator(RecordingEstimator):
    """Varies the strength of each estimate at random, as noise makes a trained network do."""

    def estimate(self, image):
        estimate = super().estimate(image)
        strength = np.random.default_rng(len(self.shapes)).uniform(0.9, 1)
        return estimate._replace(field=estimate.field.scale_strength(strength))


@pytest.fixture
def still_frame(scene):
    return cv2.resize(scene.hazy, (480, 320), interpolation=cv2.INTER_AREA)


def test_smoothing_at_least_halves_flicker(field_model, still_frame):
    noise = np.random.default_rng(0).normal(0, 4, (40, *still_frame.shape))
    frames = np.clip(still_frame + noise, 0, 255).astype(np.uint8)

    def measure_flicker(dehaze_frame):
        return np.abs(np.diff([dehaze_frame(frame).mean() for frame in frames])).mean()

    model = dehazing.Model(NoisyEstimator(field_model.estimator))
    assert measure_flicker(dehazing.Stream(model)) < measure_flicker(model) / 2


def test_cut_or_new_size_resets_the_filter(field_model, still_frame, scene):
    stream = dehazing.Stream(field_model)
    other_shot = cv2.resize(scene.clear, (480, 320))[::-1]
    for frame in (still_frame, other_shot, still_frame, still_frame[:100]):
        np.testing.assert_array_equal(stream(frame), field_model(frame))


def test_moving_object_leaves_no_trail(field_model, still_frame):
    stream = dehazing.Stream(field_model)
    for left in range(20, 380, 30):
        frame = still_frame.copy()
        frame[120:200, left : left + 60] = 10
        result = stream(frame)
    difference = result.astype(float) - field_model(frame)
    trail = (difference - np.median(difference, axis=(0, 1)))[120:200, left - 90 : left]
    assert np.abs(trail).mean() < 3


def test_still_scene_is_estimated_only_at_keyframes(field_model, still_frame):
    estimator = RecordingEstimator(field_model.estimator)
    stream = dehazing.Stream(dehazing.Model(estimator))
    for _ in range(12):
        stream(still_frame)
    assert len(estimator.shapes) == 2
    for shift in (90, 180, 270):
        stream(np.roll(still_frame, shift, axis=1))
    assert len(estimator.shapes) == 2 + 3


def test_pan_warps_the_field_instead_of_estimating_again(field_model, scene):
    estimator = RecordingEstimator(field_model.estimator)
    stream = dehazing.Stream(dehazing.Model(estimator))
    for left in range(0, 48, 4):
        frame = scene.hazy[:, left : left + 640]
        result = stream(frame)
    assert len(estimator.shapes) <= 4
    assert compute_absolute_error(result, field_model(frame)).mean() < 3


def test_filtered_estimate_has_the_keyframes_haze_score(field_model, hazy):
    expected = estimate_field(field_model.estimator, prepare_image(hazy)).haze_score
    stream = dehazing.Stream(field_model)
    scores = [stream.estimate_frame(hazy)[1].haze_score for _ in range(2)]
    assert scores == [expected, expected]


def dehaze_as_sequence(dehaze, frame, directory, flags):
    write_photo(Photo(frame), directory / "in/0.png")
    assert dehaze(directory / "in", "--sequence", "--overwrite", *flags)[0] == 0
    return read_rgb(directory / "in_dehazed/0.png")


def dehaze_as_video(dehaze, frame, directory, flags):
    with av.open(directory / "in.mkv", "w") as writer:
        stream = writer.add_stream("ffv1", 25, width=frame.shape[1], height=len(frame))
        stream.codec_context.pix_fmt = "bgr0"
        writer.mux([*stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")), *stream.encode()])
    assert dehaze(directory / "in.mkv", "--codec=ffv1", "--overwrite", *flags)[0] == 0
    with av.open(directory / "in_dehazed.mkv") as reader:
        return next(reader.decode(video=0)).to_ndarray(format="rgb24")


@pytest.mark.parametrize("dehaze_frame", [dehaze_as_sequence, dehaze_as_video])
def test_native_runs_the_network_at_full_size(
    dehaze, scene, image_model_path, tmp_path, dehaze_frame
):
    expected = dehazing.load(image_model_path, native=True)(scene.hazy)
    errors = {}
    for flag in ("--native", "--nonative"):
        result = dehaze_frame(dehaze, scene.hazy, tmp_path, [f"--model={image_model_path}", flag])
        errors[flag] = compute_absolute_error(result, expected).mean()
    assert errors["--native"] < 1.5
    assert errors["--native"] < 0.5 * errors["--nonative"]

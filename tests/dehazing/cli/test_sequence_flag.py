"""`dehaze --sequence` treats numbered photos as the frames of a video."""

import cv2
import numpy as np

import dehazing


def test_sequence_is_filtered_in_numeric_order(tmp_path, hazy, dehaze, default_model):
    image = cv2.GaussianBlur(hazy[:80, :120], (0, 0), 1.5)
    noise = np.random.default_rng(0).normal(0, 2, (12, *image.shape))
    frames = np.clip(image + noise, 0, 255).astype(np.uint8)
    (tmp_path / "in").mkdir()
    for index, frame in enumerate(frames):
        cv2.imwrite(tmp_path / f"in/{index}.png", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    status, _, _ = dehaze(tmp_path / "in", "--sequence")
    assert status == 0
    stream = dehazing.Stream(default_model)
    for index, frame in enumerate(frames):
        result = cv2.imread(tmp_path / f"in_dehazed/{index}.png", cv2.IMREAD_COLOR_RGB)
        np.testing.assert_array_equal(result, stream(frame))

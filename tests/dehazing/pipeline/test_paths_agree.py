"""The array API, files, Stream, YUV video, --together and the preview give one result."""

import dataclasses

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.io.video.conversion import FrameConverter, get_planes
from dehazing.photos import Photo, read_rgb, write_photo
from dehazing.pipeline.borders import NO_BORDERS, Borders
from dehazing.pipeline.controls import Controls
from dehazing.pipeline.rendering import can_render_yuv
from tests.dehazing.pipeline.helpers import (
    RecordingEstimator,
    add_borders,
    compute_absolute_error,
    make_yuv_frame,
    render_preview,
)


def decode_as_rgb(frame):
    """Return the RGB pixels that a transform receives for `frame`."""
    images = []
    FrameConverter(frame).transform_frame(frame, lambda rgb: images.append(rgb) or rgb, "yuv420p")
    return images[0].copy()


@pytest.mark.parametrize(
    ("controls", "borders", "mask"),
    [
        (Controls(), NO_BORDERS, None),
        (Controls(strength=0.8, distance=0.5, neutral=0.5), Borders(top=40, bottom=40), None),
        (Controls(neutral=0.7, haze_colour="c8beaa"), NO_BORDERS, None),
        (
            Controls(brighten=0.2, neutral=0.5, keep_hue=0.5, exposure=-0.5),
            Borders(top=40, bottom=40),
            np.uint8([[0, 255, 255], [128, 255, 200]]),
        ),
    ],
)
def test_all_six_paths_agree(
    field_model, dehaze_synthetic, scene, tmp_path, controls, borders, mask
):
    frame = make_yuv_frame(add_borders(cv2.resize(scene.hazy, (1080, 720)), borders, 0))
    hazy = decode_as_rgb(frame)
    options = dataclasses.asdict(controls)
    flags = [f"--{name}={value}" for name, value in options.items() if value != ""]
    if mask is not None:
        write_photo(Photo(mask), tmp_path / "mask.png")
        flags.append(f"--mask={tmp_path / 'mask.png'}")
    options["mask"] = mask
    expected = field_model(hazy, **options)
    assert compute_absolute_error(expected, hazy).mean() > 10

    write_photo(Photo(hazy), tmp_path / "hazy.tif")
    dehaze_synthetic(tmp_path / "hazy.tif", "-o", tmp_path / "file.tif", *flags)
    dehaze_synthetic(tmp_path / "hazy.tif", "-o", tmp_path / "set.tif", "--together", *flags)
    del options["denoise"]
    results = {
        "file": read_rgb(tmp_path / "file.tif"),
        "together": read_rgb(tmp_path / "set.tif"),
        "stream": dehazing.Stream(field_model, **options)(hazy),
        "preview": render_preview(Photo(hazy), field_model, controls, mask),
    }
    for path_name, result in results.items():
        assert compute_absolute_error(result, expected).max() <= 1, path_name

    # The YUV kernel dehazes 2×2 blocks, so its bound is on the mean.
    estimator = RecordingEstimator(field_model.estimator)
    stream = dehazing.Stream(dehazing.Model(estimator), **options)
    converter = FrameConverter(frame)
    yuv_result = converter.transform_frame(frame, stream, "yuv420p")
    if can_render_yuv(controls):
        assert estimator.shapes == [(360, 540, 3)]
    yuv_expected = converter.transform_frame(frame, lambda _: expected, "yuv420p")
    for planes in zip(get_planes(yuv_result), get_planes(yuv_expected), strict=True):
        assert np.mean(compute_absolute_error(*planes)) < 1

"""4:2:0 video, compared with an independent stream that dehazes every RGB pixel."""

import cv2
import numpy as np
import pytest

import dehazing
from dehazing.io.video.conversion import FrameConverter, get_planes
from tests.dehazing.pipeline.helpers import RecordingEstimator, make_yuv_frame


def measure_error_against_rgb(converter, frame, result, model):
    """Return the largest mean error of a plane of `result`, in 8-bit levels."""
    rgb_stream = dehazing.Stream(model)
    # The bound method is not a YuvTransform, so it receives RGB.
    expected = converter.transform_frame(frame, rgb_stream.__call__, frame.format.name)
    level = 2 ** (frame.format.components[0].bits - 8)
    plane_pairs = zip(get_planes(result), get_planes(expected), strict=True)
    return max(cv2.absdiff(*planes).mean() for planes in plane_pairs) / level


@pytest.mark.parametrize(
    ("pixel_format", "matrix", "colour_range", "degrees", "bar_height"),
    [
        ("yuv420p", 1, 1, 0, 0),
        ("yuv420p", 6, 2, 90, 0),
        ("yuv420p", 1, 1, -90, 120),
        ("yuv420p10le", 9, 1, 180, 0),
    ],
)
def test_yuv_result_is_within_a_level_of_rgb(
    field_model, scene, pixel_format, matrix, colour_range, degrees, bar_height
):
    image = cv2.resize(scene.hazy, (1280, 864), interpolation=cv2.INTER_CUBIC)
    image[:bar_height] = 0
    frame = make_yuv_frame(np.rot90(image, -degrees // 90), pixel_format, matrix, colour_range)
    converter = FrameConverter(frame)
    cosine = round(np.cos(np.radians(degrees)))
    sine = round(np.sin(np.radians(degrees)))
    converter.display_matrix = [cosine, -sine, 0, sine, cosine, 0, 0, 0, 1]
    estimator = RecordingEstimator(field_model.estimator)
    stream = dehazing.Stream(dehazing.Model(estimator))
    result = converter.transform_frame(frame, stream, pixel_format)
    assert estimator.shapes == [
        ((864 - bar_height) // 2, 640, 3)
    ]  # Upright blocks, without the bar.
    assert (result.colorspace, result.color_range) == (matrix, colour_range)
    assert measure_error_against_rgb(converter, frame, result, field_model) < 1


# dcp reads 960×540 pixels of a frame. These sizes have fewer blocks, as many, and more.
@pytest.mark.parametrize("size", [(1280, 720), (1920, 1080), (2560, 1440)])
def test_dcp_through_yuv_is_within_a_level_of_rgb(scene, size):
    model = dehazing.load("dcp")
    frame = make_yuv_frame(cv2.resize(scene.hazy, size, interpolation=cv2.INTER_CUBIC))
    converter = FrameConverter(frame)
    result = converter.transform_frame(frame, dehazing.Stream(model), "yuv420p")
    assert measure_error_against_rgb(converter, frame, result, model) < 1


def test_native_model_gets_every_pixel_of_a_yuv_frame(scene, image_model_path):
    model = dehazing.load(image_model_path, native=True)
    frame = make_yuv_frame(cv2.resize(scene.hazy, (720, 720)))
    converter = FrameConverter(frame)
    result = converter.transform_frame(frame, dehazing.Stream(model), "yuv420p")
    assert measure_error_against_rgb(converter, frame, result, model) == 0

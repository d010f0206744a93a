"""Estimators and image operations for the pipeline's tests."""

import av
import cv2
import numpy as np

from dehazing.models.estimator import Estimator
from dehazing.web.preview import Preview
from dehazing.web.views import View


class ConstantEstimator(Estimator):
    """Returns one estimate for every image."""

    working_pixels = 1

    def __init__(self, estimate):
        self._estimate = estimate

    def estimate(self, image):
        return self._estimate

    def estimate_transmission(self, image):
        return self._estimate.transmission


class RecordingEstimator(Estimator):
    """Delegates to a field estimator, and records the shape of each image in `shapes`."""

    def __init__(self, estimator):
        self._estimator = estimator
        self.working_pixels = estimator.working_pixels
        self.shapes = []

    def estimate(self, image):
        self.shapes.append(image.content.shape)
        return self._estimator.estimate(image)

    def estimate_transmission(self, image):
        return self._estimator.estimate_transmission(image)


def add_borders(image, borders, level):
    return cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT, value=[level] * 3)


def add_noise(image, sigma=3):
    noise = np.random.default_rng(0).normal(0, sigma, image.shape)
    return np.clip(image + noise, 0, 255).round().astype(np.uint8)


def encode_jpeg_round_trip(image, quality):
    _, content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(content, cv2.IMREAD_COLOR)


def make_yuv_frame(image, pixel_format="yuv420p", matrix=1, colour_range=1):
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
    frame.colorspace = matrix
    return frame.reformat(format=pixel_format, dst_color_range=colour_range)


def render_preview(photo, model, controls, mask=None):
    """Return what the web UI shows for all of `photo` at 100%."""
    preview = Preview(photo, model)
    view = View(preview.bounds, preview.bounds.size, is_draft=True)  # A draft is a window.
    return preview.render_result(view, preview.create_rendering(controls, mask))


def compute_absolute_error(actual, expected):
    return np.abs(np.subtract(actual, expected, dtype=np.float32))

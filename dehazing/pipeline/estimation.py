"""The second stage: runs an estimator on a prepared image, and constrains its prediction."""

import math

import numpy as np

from dehazing.errors import DehazingError
from dehazing.imaging.geometry import get_size
from dehazing.imaging.pixels import downscale_image, to_float
from dehazing.models.estimator import Estimator, HazeEstimate, ImageEstimator
from dehazing.pipeline.monochrome import remove_tint
from dehazing.pipeline.noise import measure_blotch_step, measure_noise
from dehazing.pipeline.panorama import make_estimate_periodic, make_grid_periodic
from dehazing.pipeline.preparation import PreparedImage
from dehazing.pipeline.refinement import refine_transmission
from dehazing.pipeline.restoration import MAX_FIT_PIXELS, fit_estimate, restore_image
from dehazing.pipeline.sky_correction import correct_sky


def estimate_photo_haze(
    estimator: Estimator, prepared: PreparedImage, with_noise: bool = True
) -> HazeEstimate:
    """Return the most detailed estimate of a still image. Denoising requires `with_noise`.

    It has a restorer if an `ImageEstimator` can run at the content's full size.
    """
    if isinstance(estimator, ImageEstimator) and (
        estimator.native or prepared.content_rect.size.pixel_count <= estimator.working_pixels
    ):
        estimate = _run_estimator(estimator, prepared)
    else:
        estimate = estimate_field(estimator, prepared)
    return complete_photo_estimate(estimate, prepared, with_noise)


def estimate_field(
    estimator: Estimator, prepared: PreparedImage, is_frame: bool = False
) -> HazeEstimate:
    """Return an estimate without a restorer, which can be filtered or matched with others.

    `is_frame` says that the image is a video frame, to which `max_frame_pixels` applies.
    """
    if not isinstance(estimator, ImageEstimator):
        return _run_estimator(estimator, prepared)
    source = prepared
    if not estimator.native:
        max_pixels = int(get_field_input_pixels(estimator, is_frame))
        downscaled = downscale_image(prepared.content, max_pixels)
        source = PreparedImage.from_srgb(to_float(downscaled))
    clear = restore_image(source.content, _run_estimator(estimator, source))
    return fit_estimate(source.content, clear, prepared.is_periodic)


def get_field_input_pixels(estimator: Estimator, is_frame: bool) -> float:
    """Return the pixel count to which `estimate_field` downscales. It is infinite if `native`."""
    if isinstance(estimator, ImageEstimator) and estimator.native:
        return math.inf
    max_pixels = min(estimator.working_pixels, MAX_FIT_PIXELS)
    return min(max_pixels, estimator.max_frame_pixels) if is_frame else max_pixels


def constrain_estimate(estimate: HazeEstimate, prepared: PreparedImage) -> HazeEstimate:
    """Return `estimate` with no tint on a monochrome image, and no seam on a 360° panorama."""
    estimate = remove_tint(estimate, prepared.colour_weight)
    return make_estimate_periodic(estimate) if prepared.is_periodic else estimate


def complete_photo_estimate(
    estimate: HazeEstimate, prepared: PreparedImage, with_noise: bool
) -> HazeEstimate:
    """Add what only still images get: the noise levels, if `with_noise`."""
    if not with_noise:
        return estimate
    content = prepared.content
    return estimate._replace(noise=measure_noise(content), blotch_step=measure_blotch_step(content))


def replace_restorer(estimate: HazeEstimate, prepared: PreparedImage) -> HazeEstimate:
    """Evaluate the estimate's restorer, if it has one, and return an equivalent field instead.

    The field reproduces the restored image exactly up to MAX_FIT_PIXELS, and can be rendered
    repeatedly or by windows without running the estimator again.
    """
    if estimate.restorer is None:
        return estimate
    clear = restore_image(prepared.content, estimate)
    fitted = fit_estimate(prepared.content, clear, estimate.is_periodic, is_exact=True)
    return estimate._replace(field=fitted.field, restorer=None)


def estimate_transmission_map(
    estimator: Estimator, prepared: PreparedImage, full_size: bool
) -> np.ndarray:
    """Return a float32 map in [0, 1] that spans the source, and is 1 outside the content.

    It is h×w at the estimator's resolution or, at `full_size`, H×W with the image's edges.
    """
    if not estimator.has_transmission:
        raise DehazingError("this model has no transmission map")
    transmission = np.clip(estimator.estimate_transmission(prepared), 0, 1)
    if full_size:
        transmission = refine_transmission(transmission, prepared.content)
    if prepared.is_periodic:
        transmission = np.clip(make_grid_periodic(transmission), 0, 1)
    rect, size = prepared.content_rect, get_size(prepared.pixels)
    margins = [(rect.top, size.height - rect.bottom), (rect.left, size.width - rect.right)]
    cells_per_pixel = np.divide(transmission.shape, (rect.height, rect.width))[:, None]
    return np.pad(transmission, np.rint(margins * cells_per_pixel).astype(int), constant_values=1)


def _run_estimator(estimator: Estimator, prepared: PreparedImage) -> HazeEstimate:
    estimate = correct_sky(estimator.estimate(prepared), prepared)
    return constrain_estimate(estimate, prepared)

"""The size at which images are cached, and the random transforms of samples on the CPU."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dehazing.imaging.pixels import resize_image, to_uint8
from dehazing.training.data.pipeline import Sample

DEFAULT_VALIDATION_SIZE = (310, 230)  # Width and height, in pixels.

MAX_UPSCALE = 1.3  # Beyond this factor, a crop is blurrier than any real thumbnail.
MAX_CUBIC_DOWNSCALE = 1.5
MAX_CROP_SCALE = 1.1  # The scale is clipped to 1, so some crops are the whole image.
CROP_ASPECT_JITTER_RANGE = (0.85, 1.15)  # A factor on each side.
MIRROR_PROBABILITY = 0.5

SOFTENING_SCALE_RANGE = (0.45, 0.95)
SHARPENING_AMOUNT_RANGE = (0.2, 1.3)
SHARPENING_SIGMA_RANGE = (0.5, 1)  # In pixels.
SQUARE_QUARTER_TURN_CHOICES = (0, 0, 0, 1, 2, 3)
RECTANGLE_QUARTER_TURN_CHOICES = (0, 2)


class Transform(NamedTuple):
    """How a trainer's images are resized and cropped. Sizes are (width, height).

    Attributes:
        stored_size: The size at which images are cached.
        crop: Applies one random crop to every array of a sample.
        validation_size: The size of validation images with synthetic haze.
        allows_upscaling: If False, a side that is shorter than in `stored_size` keeps its length.
    """

    stored_size: tuple[int, int]
    crop: Callable[[Sample, np.random.Generator], Sample]
    validation_size: tuple[int, int] = DEFAULT_VALIDATION_SIZE
    allows_upscaling: bool = True

    def resize_for_cache(self, image: np.ndarray) -> np.ndarray:
        """Convert an H×W×3 `image` to uint8, at the size at which it is cached."""
        size = (
            self.stored_size
            if self.allows_upscaling
            else np.minimum(self.stored_size, image.shape[1::-1])
        )
        return to_uint8(resize_image(image, *size))


def crops(stored_size: tuple[int, int], size: int) -> Transform:
    """Make a transform that resizes to `stored_size`, and crops and mirrors squares of `size`.

    With a `size` of 0, it neither crops nor mirrors.
    """
    crop = functools.partial(_crop_square, size=size) if size else lambda sample, _: sample
    return Transform(stored_size, crop, validation_size=stored_size)


def make_resized_crop_transform(size: int, min_scale: float) -> Transform:
    """Make a transform that resizes randomly mirrored windows to squares of `size`.

    A window covers at least the fraction `min_scale` of each side.
    """
    crop = functools.partial(_crop_and_resize, size=size, min_scale=min_scale)
    # Windows are then downscaled by a factor of at most 2, which needs no anti-aliasing filter.
    return Transform((2 * size, 2 * size), crop, allows_upscaling=False)


def soften_sample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Downscale every array by a random factor, and upscale it to its original size."""
    size = _get_shape(sample)[::-1]
    reduced_size = (size * rng.uniform(*SOFTENING_SCALE_RANGE, 2)).astype(int)
    return {
        key: resize_image(resize_image(array, *reduced_size), *size).reshape(array.shape)
        for key, array in sample.items()
    }


def sharpen_sample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Apply a random unsharp mask to the RGB arrays, but not to depth or masks."""
    amount = rng.uniform(*SHARPENING_AMOUNT_RANGE)
    sigma = rng.uniform(*SHARPENING_SIGMA_RANGE)
    result = dict(sample)
    for key, array in sample.items():
        if array.shape[2] == 3:
            blurred = cv2.GaussianBlur(array, (0, 0), sigma)
            result[key] = cv2.addWeighted(array, 1 + amount, blurred, -amount, 0)
    return result


def rotate_sample(sample: Sample, rng: np.random.Generator) -> Sample:
    """Rotate half of all samples by a multiple of 90 degrees that keeps their shape."""
    height, width = _get_shape(sample)
    choices = SQUARE_QUARTER_TURN_CHOICES if height == width else RECTANGLE_QUARTER_TURN_CHOICES
    quarter_turn_count = rng.choice(choices)
    return {key: np.rot90(array, quarter_turn_count) for key, array in sample.items()}


def _crop_square(sample: Sample, rng: np.random.Generator, size: int) -> Sample:
    top, left = rng.integers(_get_shape(sample) - size + 1)
    column_step = rng.choice([1, -1])
    window = np.s_[top : top + size, left : left + size]
    return {key: array[window][:, ::column_step] for key, array in sample.items()}


def _crop_and_resize(
    sample: Sample, rng: np.random.Generator, size: int, min_scale: float
) -> Sample:
    shape = _get_shape(sample)
    min_scale = min(1, max(min_scale, size / MAX_UPSCALE / shape.max()))
    scales = rng.uniform(min_scale, MAX_CROP_SCALE) * rng.uniform(*CROP_ASPECT_JITTER_RANGE, 2)
    height, width = np.maximum(shape * np.clip(scales, min_scale, 1), 1).astype(int)
    top, left = rng.integers(shape - (height, width) + 1)
    is_mirrored = rng.random() < MIRROR_PROBABILITY
    # At a scale near 1, linear interpolation lowers local contrast, which resembles haze.
    interpolation = cv2.INTER_CUBIC if width < MAX_CUBIC_DOWNSCALE * size else cv2.INTER_LINEAR

    result = {}
    for key, array in sample.items():
        window = array[top : top + height, left : left + width]
        crop = cv2.resize(window, (size, size), interpolation=interpolation)
        if is_mirrored:
            crop = cv2.flip(crop, 1)
        result[key] = crop.reshape(size, size, -1)
    return result


def _get_shape(sample: Sample) -> np.ndarray:
    """Return the height and width that all arrays of `sample` have."""
    return np.array(next(iter(sample.values())).shape[:2])

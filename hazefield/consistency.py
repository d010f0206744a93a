"""Consistency losses: the network must predict the same field for altered copies of a photo."""

import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.nn.filters import average_pool, upsample
from dehazing.training.nn.tensors import Tensors
from dehazing.training.synthesis.batch import TrainingBatch
from dehazing.training.synthesis.rng import StatelessRng
from hazefield.field import apply_field
from hazefield.losses import compute_rms_loss

BLUR_WEIGHT_RANGE = (0.4, 1)  # The weight of the half-resolution image in a small copy.
CROP_FRACTION_RANGE = (0.55, 0.85)  # Of each side.


def make_small_copies(images: tf.Tensor, rng: StatelessRng) -> tf.Tensor:
    """Blur N×S×S×3 float32 thumbnails in [0, 1], as if their photos were smaller than S×S."""
    count, height, width, _ = images.shape
    blurred = upsample(average_pool(images, 2), height, width)
    return lerp(images, blurred, rng.fork(count).uniform(*BLUR_WEIGHT_RANGE))


class RandomCrop:
    """A random window for each of N square images, which is enlarged to their size."""

    def __init__(self, images: tf.Tensor, rng: StatelessRng) -> None:
        count, size = images.shape[:2]
        rng = rng.fork(count)
        self._row_weights = _sample_interpolation_weights(size, rng)
        self._column_weights = _sample_interpolation_weights(size, rng)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        """Crop N×S×S×C float32 `images`, to the same windows in every call."""
        planes = tf.einsum("nyh,nhwc->ncyw", self._row_weights, images)
        return tf.einsum("nxw,ncyw->nyxc", self._column_weights, planes)


def compute_scale_consistency_loss(
    samples: TrainingBatch, field: Tensors, small_copy_field: Tensors, stride: int
) -> tf.Tensor:
    """Compare the results of the photos' fields with those of their small copies' fields.

    Args:
        samples: N samples, with N×S×S×3 float32 hazy images in [0, 1].
        field: The network's outputs for those images.
        small_copy_field: Its outputs for the small copies of `samples.hazy[::stride]`.
        stride: The interval between the samples that have a small copy.

    Returns:
        The scalar RMS difference divided by `stride`, so that each copy has one sample's weight.
    """
    hazy = samples.hazy[::stride]
    reference = apply_field(hazy, {name: output[::stride] for name, output in field.items()})
    if samples.target is not None:
        # A supervised field is the more accurate of the two, so only the copy's is trained.
        reference = tf.stop_gradient(reference)
    return compute_rms_loss(apply_field(hazy, small_copy_field), reference) / stride


def compute_framing_consistency_loss(
    hazy: tf.Tensor, field: Tensors, cropped_field: Tensors, crop: RandomCrop
) -> tf.Tensor:
    """Compute the scalar RMS difference between dehazing a crop and cropping the dehazed photo.

    Args:
        hazy: N×S×S×3 float32 images in [0, 1].
        field: The network's outputs for `hazy`.
        cropped_field: Its outputs for `crop(hazy)`.
        crop: The windows.
    """
    dehazed_crop = apply_field(crop(hazy), cropped_field)
    cropped_result = crop(apply_field(hazy, field))
    return compute_rms_loss(dehazed_crop, cropped_result)


def _sample_interpolation_weights(size: int, rng: StatelessRng) -> tf.Tensor:
    """Sample N×S×S matrices that interpolate a random interval of S pixels linearly."""
    fraction = rng.uniform(*CROP_FRACTION_RANGE, shape=(1, 1))
    start = rng.uniform(0, 1, shape=(1, 1)) * (1 - fraction) * (size - 1)
    indices = tf.range(size, dtype=tf.float32)
    coordinates = start + fraction * indices[:, None]
    return tf.nn.relu(1 - tf.abs(coordinates - indices))

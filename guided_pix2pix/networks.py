"""The generator with its guided module, and the discriminator (section 3.1)."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import KerasTensor, layers, ops

from dehazing.training.nn.filters import upsample_like
from guided_pix2pix.config import Config
from guided_pix2pix.guided_filter import FastGuidedFilter, Shape

FILTER_RADII = (2, 4, 8, 16, 32)  # In pixels of the guided filter's downsampled copies.
FILTER_EPSILONS = (1e-3, 1e-4)
HIGH_FREQUENCY_SCALE = 8  # High frequencies have a far smaller amplitude than the image.

# Each tuple has one entry per level, from full resolution down to 1/32 of it.
FILTER_MULTIPLIERS = (1, 1.5, 2, 4, 6, 8)  # Of `config.filters`.
RESIDUAL_BLOCK_COUNTS = (0, 0, 1, 1, 1, 1)  # In the encoder, and again in the decoder.
TOTAL_STRIDE = 2 ** (len(FILTER_MULTIPLIERS) - 1)  # In pixels.
PIPELINE_FILTER_MULTIPLIERS = (1, 1, 2, 2, 2)  # From 1/2 of full resolution down to 1/32.
OUTPUT_RESIDUAL_SCALE = 0.25  # Undoes the input's scaling from [0, 1] to [-2, 2].

DISCRIMINATOR_STRIDES = (2, 2, 2, 1)
DISCRIMINATOR_KERNEL_SIZE = 4  # In pixels.
NEGATIVE_SLOPE = 0.2  # Of every leaky ReLU.


class UpsampleLike(layers.Layer):
    """Resizes its first input to the height and width of its second."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Interpolate N×h×w×C features bilinearly to N×H×W×C, keeping their dtype."""
        features, reference = inputs
        return upsample_like(features, reference)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        """Return the reference's shape with the features' channel count."""
        features_shape, reference_shape = input_shape
        return (*reference_shape[:3], features_shape[3])


class MirrorPad(layers.Layer):
    """Pads images to multiples of `TOTAL_STRIDE`, because odd sizes would misalign the levels."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        """Extend N×H×W×C `images` symmetrically at the bottom and right, keeping their dtype."""
        # Unlike `tf.pad`, gathering allows padding that is larger than the image.
        for axis in (1, 2):
            size = ops.shape(images)[axis]
            padded_size = (size + TOTAL_STRIDE - 1) // TOTAL_STRIDE * TOTAL_STRIDE
            periodic_indices = tf.range(padded_size) % (2 * size)
            mirrored_indices = tf.minimum(periodic_indices, 2 * size - 1 - periodic_indices)
            images = tf.gather(images, mirrored_indices, axis=axis)
        return images


class CropLike(layers.Layer):
    """Crops its first input to the height and width of its second."""

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Return the top-left N×H×W×C part of the images, for a reference of H×W pixels."""
        images, reference = inputs
        _, height, width, _ = ops.shape(reference)
        return images[:, :height, :width]


def build_generator(config: Config) -> keras.Model:
    """Build G of equations 5 and 6 (section 3.1.2), which applies one U-Net twice (section 3.3).

    Returns:
        A model that maps N×H×W×3 hazy images in [0, 1] to "clear": N×H×W×3 float32, unclipped.
    """
    hazy = keras.Input((None, None, 3), name="hazy")
    unet = _build_unet(config)
    padded = MirrorPad(dtype="float32")(hazy)
    first_result = unet(padded)
    second_result = unet(first_result)
    clear = CropLike(dtype="float32")([second_result, hazy])
    return keras.Model(hazy, {"clear": clear}, name="pix2pix")


def build_discriminator(config: Config) -> keras.Model:
    """Build D of equation 5 (section 3.1.3): pix2pix's conditional PatchGAN.

    Returns:
        A model that maps N×H×W×6 pairs of a hazy and a clear image in [0, 1] to N×H/8×W/8×1
        float32 scores, one for each 70×70 patch.
    """
    image_pairs = keras.Input((None, None, 6))
    x = layers.Rescaling(2.0, offset=-1.0)(image_pairs)
    for level, stride in enumerate(DISCRIMINATOR_STRIDES):
        filters = config.discriminator_filters * 2**level
        x = _convolve(x, filters, DISCRIMINATOR_KERNEL_SIZE, f"judge_{level}", stride)
        if level > 0:
            x = _normalize_instances(x, f"judge_{level}_norm")
        x = layers.LeakyReLU(NEGATIVE_SLOPE)(x)
    scores = _convolve(x, 1, DISCRIMINATOR_KERNEL_SIZE, "judge_score")
    return keras.Model(image_pairs, layers.Identity(dtype="float32")(scores), name="discriminator")


def high_frequencies(images: KerasTensor) -> KerasTensor:
    """Extract the ten high-frequency components of section 3.1.1.

    Each is the image minus its guided filtering (equations 2 and 3) for one radius and one ε.
    The guide is the residue image: the largest channel minus the smallest.

    Args:
        images: N×H×W×3 floats, nominally in [0, 1].

    Returns:
        N×H×W×30 signed floats, with ε varying faster than the radius.
    """
    residue = ops.max(images, axis=3, keepdims=True) - ops.min(images, axis=3, keepdims=True)
    guided_filter = FastGuidedFilter(FILTER_RADII, FILTER_EPSILONS, name="guided_filter")
    low_frequencies = guided_filter([residue, images])
    component_count = len(FILTER_RADII) * len(FILTER_EPSILONS)
    return layers.Concatenate()([images] * component_count) - low_frequencies


def _build_unet(config: Config) -> keras.Model:
    """Build one pass of the generator, which adds a residual to its N×H×W×3 input."""
    images = keras.Input((None, None, 3))
    x = layers.Rescaling(4.0, offset=-2.0)(images)
    if config.guidance != "none":
        detail = HIGH_FREQUENCY_SCALE * high_frequencies(images)
    if config.guidance == "input":
        x = layers.Concatenate()([x, detail])

    skips = _encode_features(x, config.filters)
    bottleneck = skips[-1]
    if config.guidance == "pipeline":
        mapped_detail = _map_high_frequencies(detail, config.filters)
        bottleneck = layers.Concatenate()([bottleneck, mapped_detail])
    x = _decode_features(bottleneck, skips)

    residual = layers.Conv2D(3, 1, kernel_initializer="zeros", name="change")(x)
    result = layers.Add(dtype="float32")([images, OUTPUT_RESIDUAL_SCALE * residual])
    return keras.Model(images, result, name="pass")


def _encode_features(x: KerasTensor, base_filters: int) -> list[KerasTensor]:
    """Apply the encoder, and return each level's features, finest first."""
    skips = []
    for level, multiplier in enumerate(FILTER_MULTIPLIERS):
        stride = 1 if level == 0 else 2
        x = _convolve(x, int(multiplier * base_filters), 3, f"down_{level}", stride)
        x = layers.LeakyReLU(NEGATIVE_SLOPE)(x)
        x = _apply_residual_blocks(x, RESIDUAL_BLOCK_COUNTS[level], f"encode_{level}")
        skips.append(x)
    return skips


def _map_high_frequencies(x: KerasTensor, base_filters: int) -> KerasTensor:
    """Apply the feature-mapping pipeline of section 3.1.1, down to the bottleneck's size."""
    for level, multiplier in enumerate(PIPELINE_FILTER_MULTIPLIERS):
        kernel_size = 2 if level == 0 else 3
        x = _convolve(x, multiplier * base_filters, kernel_size, f"map_{level}", stride=2)
        x = layers.LeakyReLU(NEGATIVE_SLOPE)(x)
    return x


def _decode_features(x: KerasTensor, skips: Sequence[KerasTensor]) -> KerasTensor:
    """Apply the decoder to the bottleneck `x`, adding the encoder's features at each level."""
    for level, skip in reversed(list(enumerate(skips))):
        x = _convolve(x, skip.shape[3], 1, f"up_{level}")
        x = UpsampleLike()([x, skip])
        x = layers.Add()([x, skip])
        if RESIDUAL_BLOCK_COUNTS[level] > 0:
            x = _apply_residual_blocks(x, RESIDUAL_BLOCK_COUNTS[level], f"decode_{level}")
        else:
            x = ops.silu(x)
    return x


def _apply_residual_blocks(x: KerasTensor, block_count: int, name: str) -> KerasTensor:
    """Normalize only the residual branches, so that `x` retains the image's brightness."""
    filters = x.shape[3]
    for index in range(block_count):
        branch = _convolve(x, filters, 3, f"{name}_{index}_a")
        branch = ops.relu(_normalize_instances(branch, f"{name}_{index}_norm"))
        x = x + _convolve(branch, filters, 3, f"{name}_{index}_b", initializer="zeros")
    return x


def _normalize_instances(x: KerasTensor, name: str) -> KerasTensor:
    """Apply instance normalization, which equals the paper's batch normalization of one image."""
    return layers.GroupNormalization(groups=-1, name=name)(x)


def _convolve(
    x: KerasTensor,
    filters: int,
    kernel_size: int,
    name: str,
    stride: int = 1,
    initializer: str = "lecun_normal",
) -> KerasTensor:
    return layers.Conv2D(
        filters, kernel_size, stride, padding="same", kernel_initializer=initializer, name=name
    )(x)

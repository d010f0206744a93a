"""Sensor noise, compression artefacts and quantization."""

import numpy as np
import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.synthesis.config import SynthesisConfig
from dehazing.training.synthesis.rng import StatelessRng

NOISE_SIGMA_RANGE = (0, 0.01)
UNIT_VARIANCE_RANGE = (-(3**0.5), 3**0.5)
COLOUR_NOISE_PROBABILITY = 0.6  # Of noisy samples. The others get monochrome noise.
QUANTIZATION_STEP_RANGE = (0.005, 0.03)
MIN_QUANTIZATION_STEP = 1e-5  # Keeps the divisor positive for uncompressed samples.
DCT_BLOCK_SIZE = 4  # In pixels. JPEG's is 8, but the network's input is downscaled.


def degrade_images(images: tf.Tensor, rng: StatelessRng, config: SynthesisConfig) -> tf.Tensor:
    """Add noise and compression artefacts to N×H×W×3 `images`, and round to 8 bits in [0, 1]."""
    if config.noise_share:
        sigma = rng.uniform(*NOISE_SIGMA_RANGE) * rng.bernoulli(config.noise_share)
        # Colour noise lowers the dark channel, which a network must not interpret as less haze.
        noise = rng.uniform(*UNIT_VARIANCE_RANGE, images.shape[1:])
        images += sigma * lerp(noise[..., :1], noise, rng.bernoulli(COLOUR_NOISE_PROBABILITY))
    if config.compression_share:
        step = rng.uniform(*QUANTIZATION_STEP_RANGE) * rng.bernoulli(config.compression_share)
        images = _quantize_dct(images, step + MIN_QUANTIZATION_STEP)
    return tf.round(tf.clip_by_value(images, 0, 1) * 255) / 255


def _quantize_dct(images: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    """Round the block DCT of N×H×W×3 `images` to multiples of the N×1×1×1 `step`, as JPEG does."""
    spatial_basis = _build_dct_basis(DCT_BLOCK_SIZE)
    colour_basis = _build_dct_basis(3)  # The first vector is luminance, and the others are chroma.
    basis = np.kron(np.kron(spatial_basis, spatial_basis), colour_basis).astype(np.float32)

    _, height, width, _ = images.shape
    padding = [(0, 0), (0, -height % DCT_BLOCK_SIZE), (0, -width % DCT_BLOCK_SIZE), (0, 0)]
    blocks = tf.nn.space_to_depth(tf.pad(images, padding, "REFLECT"), DCT_BLOCK_SIZE)
    coefficients = tf.tensordot(blocks, basis, 1)
    blocks = tf.tensordot(tf.round(coefficients / step) * step, basis.T, 1)
    return tf.nn.depth_to_space(blocks, DCT_BLOCK_SIZE)[:, :height, :width]


def _build_dct_basis(size: int) -> np.ndarray:
    """Return the orthonormal `size`×`size` DCT-II basis, with one vector in each column."""
    basis = np.cos(np.pi * np.outer(np.arange(size) + 0.5, np.arange(size)) / size)
    return basis / np.linalg.norm(basis, axis=0)

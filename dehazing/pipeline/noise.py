"""Measures an image's noise and JPEG blocking, from its flattest blocks."""

import cv2
import numpy as np

from dehazing.imaging.pixels import apply_ramp, get_white_level, resize_image

BLOCK_SIDE = 16  # Pixels.
JPEG_BLOCK_SIDE = 8  # Pixels.
MAX_BLOCKS_PER_SIDE = 40
MIN_BLOCK_COUNT = 100
FINE_WINDOW = (3, 3)  # Pixels.
COARSE_WINDOW = (7, 7)  # Pixels.
MID_GREY = 127.5  # In 8-bit levels.
CLIPPING_MARGIN = 5  # In 8-bit levels from black or white, within which noise is clipped.
FLATTEST_QUANTILE = 0.04  # Of the blocks' fine energy.
FLAT_QUANTILE = 0.12
# Ratios of coarse to fine energy.
TEXTURE_COARSENESS = 0.6
MAX_NOISE_COARSENESS = 0.35
VARIANCE_CORRECTION = 1.5  # The flattest blocks' fine energy underestimates the variance.
QUANTIZATION_VARIANCE = 0.25  # In 8-bit levels squared. A clean file has it too.
MIN_STEP_RATIO = 1.5  # Of the energy at JPEG's block edges to that between other pixels.
MAX_NOISE = 8.0  # In 8-bit levels.

MIN_BLOTCHED_SIDE = 128  # Pixels.
SAMPLED_LINE_COUNT = 48
MAX_LINE_LENGTH = 2048  # Pixels.
RGB_TO_COLOUR_DIFFERENCES = np.array([[1, -1, 0], [0, -1, 1]], np.float32)
CHROMA_STEP_WIDTH = 3  # Pixels.
MIN_CHROMA_STEP = 1.0  # In 8-bit levels.
MAX_CHROMA_STEP = 8  # In 8-bit levels. A larger step is the edge of an object.
CHROMA_TEXTURE_WEIGHT = 0.25  # Of the energy within blocks, which chance can add at their edges.


def measure_noise(image: np.ndarray) -> float:
    """Return the standard deviation of the noise of an H×W×3 `image`, in 8-bit levels.

    It is 0 for a clean image, and for one in which noise cannot be distinguished from texture.
    """
    if min(image.shape[:2]) < 2 * BLOCK_SIDE:
        return 0.0
    blocks = _sample_blocks(image)
    smoothed_blocks = cv2.blur(blocks, FINE_WINDOW)
    fine_energy = _compute_block_energies(blocks, smoothed_blocks)
    coarse_energy = _compute_block_energies(smoothed_blocks, cv2.blur(blocks, COARSE_WINDOW))
    block_means = resize_image(blocks, 1, len(fine_energy))[:, 0]
    is_unclipped = (np.abs(block_means - MID_GREY) < MID_GREY - CLIPPING_MARGIN).all(axis=1)
    if is_unclipped.sum() < MIN_BLOCK_COUNT:
        return 0.0

    # Noise gives many blocks the same minimum energy. Texture tends to 0, and is coarser.
    flattest, flat = np.quantile(fine_energy[is_unclipped], [FLATTEST_QUANTILE, FLAT_QUANTILE])
    grain_variance = VARIANCE_CORRECTION * max(0, flattest - 2 * (flat - flattest))
    is_flat = is_unclipped & (fine_energy <= flat)
    coarseness = np.median(coarse_energy[is_flat]) / (flat + QUANTIZATION_VARIANCE)
    grain_variance *= apply_ramp(coarseness, TEXTURE_COARSENESS, MAX_NOISE_COARSENESS)

    green_blocks = blocks[..., 1].reshape(-1, BLOCK_SIDE, BLOCK_SIDE)
    blocking_variance = _measure_blocking(green_blocks[is_unclipped & (fine_energy <= 2 * flat)])
    variance = max(0, grain_variance + blocking_variance - QUANTIZATION_VARIANCE)
    return min(float(np.sqrt(variance)), MAX_NOISE)


def _sample_blocks(image: np.ndarray) -> np.ndarray:
    """Return N evenly spread blocks, stacked as (N·BLOCK_SIDE)×BLOCK_SIDE×3 float32 levels."""
    tops, lefts = (_list_block_offsets(side) for side in image.shape[:2])
    rows = np.vstack([image[top : top + BLOCK_SIDE] for top in tops])
    blocks = np.vstack([rows[:, left : left + BLOCK_SIDE] for left in lefts])
    return np.multiply(blocks, 255 / get_white_level(image.dtype), dtype=np.float32)


def _list_block_offsets(length: int) -> np.ndarray:
    block_count = length // BLOCK_SIDE
    indices = np.linspace(0, block_count - 1, min(block_count, MAX_BLOCKS_PER_SIDE))
    return BLOCK_SIDE * indices.astype(int)


def _compute_block_energies(sharper: np.ndarray, smoother: np.ndarray) -> np.ndarray:
    """Return each block's mean squared difference, over the rows that no other block blurs."""
    margin = COARSE_WINDOW[0] // 2
    first, second = (
        blocks.reshape(-1, BLOCK_SIDE, 3 * BLOCK_SIDE)[:, margin:-margin]
        for blocks in (sharper, smoother)
    )
    detail = (first - second).reshape(len(first), -1)
    return np.vecdot(detail, detail) / detail.shape[1]


def _measure_blocking(blocks: np.ndarray) -> float:
    """Return the variance of the steps between JPEG's blocks, at any offset of their grid."""
    excess_energies = []
    for lines in (blocks, blocks.swapaxes(1, 2)):
        energies = (np.diff(lines[:, : JPEG_BLOCK_SIDE + 1], axis=1) ** 2).mean(axis=(0, 2))
        excess_energies.append(energies.max() - MIN_STEP_RATIO * np.median(energies))
    return max(0.0, min(excess_energies))


def measure_blotch_step(image: np.ndarray) -> float:
    """Return the typical step of chroma between JPEG's blocks in an H×W×3 `image`, in 8-bit levels.

    It is 0 unless the steps recur at one offset of a 16-pixel grid, both across and down.
    """
    if min(image.shape[:2]) < MIN_BLOTCHED_SIDE:
        return 0.0
    return min(_measure_chroma_steps(image), _measure_chroma_steps(image.swapaxes(0, 1)))


def _measure_chroma_steps(image: np.ndarray) -> float:
    """Return the root of the energy that chroma has only at block edges, along sampled rows."""
    rows = image[:: max(1, len(image) // SAMPLED_LINE_COUNT), :MAX_LINE_LENGTH]
    levels = np.multiply(rows, 255 / get_white_level(image.dtype), dtype=np.float32, order="C")
    chroma = cv2.transform(levels, RGB_TO_COLOUR_DIFFERENCES)
    # A decoder's interpolation spreads each step over three differences.
    steps = cv2.absdiff(chroma[:, CHROMA_STEP_WIDTH:], chroma[:, :-CHROMA_STEP_WIDTH])
    column_energies = np.square(np.minimum(steps, MAX_CHROMA_STEP)).mean(axis=0).sum(axis=1)
    block_count = len(column_energies) // BLOCK_SIDE
    blocks = column_energies[: block_count * BLOCK_SIDE].reshape(block_count, BLOCK_SIDE)
    # The median over the blocks ignores the edges of objects.
    energies = np.median(blocks - np.median(blocks, axis=1, keepdims=True), axis=0)
    excess = energies.max() - CHROMA_TEXTURE_WEIGHT * np.median(blocks)
    return float(np.sqrt(excess)) if excess > MIN_CHROMA_STEP**2 else 0.0

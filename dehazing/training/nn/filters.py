"""Filters on N×H×W×C floating-point tensors. Results have the dtype of the input.

The linear spatial filters are separable, so unlike cumulative sums they accumulate no rounding
error. At training sizes each pass is a matrix product, whose gradient is fast on a CPU and compiles
under XLA. Larger and unknown sizes use TensorFlow's pooling and resizing ops.
"""

import numpy as np
import tensorflow as tf

from dehazing.imaging.field import compute_interpolation_weights

MAX_MATMUL_SIDE = 640  # In pixels.
MIN_CHANNELS_LAST_COUNT = 16  # With this many channels, a product is faster without a transpose.
POOLING_CHANNEL_MULTIPLE = 8  # ONNX Runtime pools multiples of it several times faster.


def compute_channel_mean(images: tf.Tensor) -> tf.Tensor:
    """Return the N×H×W×1 mean over the channels."""
    return tf.reduce_mean(images, axis=3, keepdims=True)


def compute_spatial_mean(images: tf.Tensor) -> tf.Tensor:
    """Return the N×1×1×C mean over the pixels."""
    return tf.reduce_mean(images, axis=[1, 2], keepdims=True)


def ramp_between(values: tf.Tensor, start: float, end: float) -> tf.Tensor:
    """Map `values` of any shape linearly from `start` and `end` to 0 and 1, and clip to [0, 1]."""
    return tf.clip_by_value((values - start) / (end - start), 0, 1)


def brighten_images(
    images: tf.Tensor, gain: tf.Tensor, shoulder: float | tf.Tensor = 1.0
) -> tf.Tensor:
    """Multiply the shadows of N×H×W×C `images` in [0, 1] by `gain`, and compress the highlights.

    A `shoulder` of 1 keeps white at 1, and one of 0 gives a plain multiplication.
    """
    return images * gain / (1 + (gain - 1) * images * shoulder)


def box_filter(images: tf.Tensor, window: int) -> tf.Tensor:
    """Average the `window`×`window` pixels around each pixel, excluding those outside the image.

    `window` is odd. The result has the shape of `images`.
    """
    _, height, width, channel_count = images.shape
    if _should_use_matmul(images):
        row_weights = _compute_box_weights(height, window)
        return _apply_separable_filter(images, row_weights, _compute_box_weights(width, window))
    if channel_count > POOLING_CHANNEL_MULTIPLE:
        padding = -channel_count % POOLING_CHANNEL_MULTIPLE
        images = tf.pad(images, [(0, 0), (0, 0), (0, 0), (0, padding)])
    vertical_means = tf.nn.avg_pool2d(images, (window, 1), 1, "SAME")
    return tf.nn.avg_pool2d(vertical_means, (1, window), 1, "SAME")[..., :channel_count]


def upsample(images: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """Interpolate bilinearly between pixel centres, to N×`height`×`width`×C."""
    row_weights = compute_interpolation_weights(images.shape[1], height)
    column_weights = compute_interpolation_weights(images.shape[2], width)
    return _apply_separable_filter(images, row_weights, column_weights)


def upsample_like(images: tf.Tensor, reference: tf.Tensor) -> tf.Tensor:
    """Interpolate `images` to the height and width of `reference`, whose shape may be dynamic."""
    if _should_use_matmul(reference):
        return upsample(images, *reference.shape[1:3])
    return tf.cast(tf.image.resize(images, tf.shape(reference)[1:3]), images.dtype)


def average_pool(images: tf.Tensor, size: int) -> tf.Tensor:
    """Return the mean of each `size`×`size` block. Incomplete blocks are dropped."""
    _, height, width, channel_count = images.shape
    height -= height % size
    width -= width % size
    images = images[:, :height, :width]
    vertical_means = tf.reduce_mean(tf.reshape(images, [-1, size, width * channel_count]), axis=1)
    # `reduce_mean` over an axis as short as `size` is several times slower than this product.
    weights = tf.cast(np.tile(np.eye(channel_count) / size, (size, 1)), images.dtype)
    block_means = tf.reshape(vertical_means, [-1, size * channel_count]) @ weights
    return tf.reshape(block_means, [-1, height // size, width // size, channel_count])


def compute_dark_channel(images: tf.Tensor, size: int) -> tf.Tensor:
    """Return the minimum over all channels of each `size`×`size` block, as one channel."""
    return -tf.nn.max_pool2d(-tf.reduce_min(images, axis=3, keepdims=True), size, size, "VALID")


def _should_use_matmul(images: tf.Tensor) -> bool:
    # On a GPU, the rounding error of TensorFloat-32 products is as large as SSIM's constants.
    uses_tensor_float_32 = tf.config.experimental.tensor_float_32_execution_enabled()
    if uses_tensor_float_32 and tf.config.list_physical_devices("GPU"):
        return False
    return all(side is not None and side <= MAX_MATMUL_SIDE for side in images.shape[1:3])


def _compute_box_weights(size: int, window: int) -> np.ndarray:
    """Return the `size`×`size` band matrix of a one-dimensional box filter. Its rows sum to 1."""
    distances = np.abs(np.arange(size)[:, None] - np.arange(size))
    weights = np.where(distances <= window // 2, 1.0, 0.0)
    return weights / weights.sum(axis=1, keepdims=True)


def _apply_separable_filter(
    images: tf.Tensor, row_weights: np.ndarray, column_weights: np.ndarray
) -> tf.Tensor:
    """Multiply by H'×H `row_weights` and W'×W `column_weights`, to give N×H'×W'×C."""
    _, height, width, channel_count = images.shape
    output_height = len(row_weights)
    output_width = len(column_weights)
    if channel_count >= MIN_CHANNELS_LAST_COUNT:
        rows = tf.reshape(images, [-1, width, channel_count])
        rows = tf.matmul(tf.cast(column_weights, images.dtype), rows)
        rows = tf.reshape(rows, [-1, height, output_width * channel_count])
        rows = tf.matmul(tf.cast(row_weights, images.dtype), rows)
        return tf.reshape(rows, [-1, output_height, output_width, channel_count])
    # In N×H×C×W order, the innermost axis is long in both products.
    planes = tf.reshape(tf.transpose(images, [0, 1, 3, 2]), [-1, width])
    planes = tf.matmul(planes, tf.cast(column_weights.T, images.dtype))
    planes = tf.reshape(planes, [-1, height, channel_count * output_width])
    planes = tf.matmul(tf.cast(row_weights, images.dtype), planes)
    planes = tf.reshape(planes, [-1, output_height, channel_count, output_width])
    return tf.transpose(planes, [0, 1, 3, 2])

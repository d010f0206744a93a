"""The guided filter as differentiable Keras layers, for images of any size.

He, Sun and Tang, "Guided Image Filtering" (2010), and Wu et al., "Fast End-to-End Trainable Guided
Filter" (2018). In each window the output is the linear function of the guide that best fits the
source. These are equations 2 and 3 of the pix2pix dehazing paper:

    a = cov(guide, source) / (var(guide) + ε)      b = mean(source) - a · mean(guide)      (2)
    output = mean(a) · guide + mean(b)                                                     (3)

Windows are truncated at the border. Both layers compute in float32 under any precision policy,
because the variance is a difference of nearly equal values, which half precision rounds away.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from dehazing.training.nn.filters import box_filter, upsample_like

type Shape = tuple[int | None, int | None, int | None, int]  # N×H×W×C, where C is static.


@keras.saving.register_keras_serializable("dehazing")
class GuidedFilter(keras.Layer):
    """Maps [guide, source] to the filtered source, by equations 2 and 3 at full resolution.

    Given several radii or several values of `epsilon`, the layer concatenates the results of all
    combinations along the channel axis, with `epsilon` varying fastest.

    Args:
        radius: In pixels. A window's side is 2 × `radius` + 1.
        epsilon: The regularizer ε, in squared units of the guide's values.
        **options: Arguments of `keras.Layer`.
    """

    def __init__(
        self,
        radius: int | Sequence[int],
        epsilon: float | Sequence[float] = 1e-4,
        **options: object,
    ) -> None:
        super().__init__(**{**options, "autocast": False})
        self.radii: list[int] = np.ravel(radius).tolist()
        self.epsilons: list[float] = np.ravel(epsilon).tolist()
        if any(value < 0 or value % 1 != 0 for value in self.radii):
            raise ValueError(f"radius must be a non-negative integer, not {radius}")
        if not min(self.epsilons) > 0:
            raise ValueError(f"epsilon must be positive, not {epsilon}")

    def build(self, input_shape: Sequence[Shape]) -> None:
        """Check that the guide has one channel, or as many as the source."""
        guide_shape, source_shape = input_shape
        if guide_shape[3] not in (1, source_shape[3]):
            raise ValueError(
                f"the guide must have 1 channel or the source's {source_shape[3]}, "
                f"not {guide_shape[3]}"
            )

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Filter the source.

        Args:
            inputs: The N×H×W×1 or N×H×W×C guide and the N×H×W×C source, of any float dtype and
                any range.

        Returns:
            N×H×W×(C·K) values in the layer's compute dtype, for K combinations of radius and ε.
        """
        guide, source = (tf.cast(images, tf.float32) for images in inputs)
        return tf.cast(self._filter_source(guide, source), self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        """Return the source's shape, with its channels repeated for each radius and ε."""
        batch_size, height, width, channel_count = input_shape[1]
        return batch_size, height, width, channel_count * len(self.radii) * len(self.epsilons)

    def get_config(self) -> dict[str, object]:
        """Return the constructor's arguments, for serialization."""
        return {**super().get_config(), "radius": self.radii, "epsilon": self.epsilons}

    def _filter_source(self, guide: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
        slope, intercept = self._fit_coefficients(guide, source)
        return _apply_coefficients(slope, intercept, guide)

    def _fit_coefficients(self, guide: tf.Tensor, source: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Solve equation 2, and return mean(a) and mean(b) for every radius and ε."""
        moments = [guide, source, guide * guide, guide * source]
        channel_counts = [moment.shape[3] for moment in moments]
        mean_slopes = []
        mean_intercepts = []
        for radius in self.radii:
            window_size = 2 * radius + 1
            means = box_filter(tf.concat(moments, axis=3), window_size)
            mean_guide, mean_source, mean_square, mean_product = tf.split(means, channel_counts, 3)
            variance = tf.nn.relu(mean_square - mean_guide * mean_guide)
            covariance = mean_product - mean_guide * mean_source
            slopes = [covariance / (variance + epsilon) for epsilon in self.epsilons]
            intercepts = [mean_source - slope * mean_guide for slope in slopes]
            mean_coefficients = box_filter(tf.concat(slopes + intercepts, axis=3), window_size)
            mean_slope, mean_intercept = tf.split(mean_coefficients, 2, axis=3)
            mean_slopes.append(mean_slope)
            mean_intercepts.append(mean_intercept)
        return tf.concat(mean_slopes, axis=3), tf.concat(mean_intercepts, axis=3)


@keras.saving.register_keras_serializable("dehazing")
class FastGuidedFilter(GuidedFilter):
    """Solves equation 2 on downsampled copies, and applies equation 3 at full resolution.

    Args:
        radius: In pixels of the downsampled copies.
        epsilon: As for `GuidedFilter`.
        scale: The downsampling factor.
        guide_size: The kernel size of a trainable convolution on the guide, which starts as the
            identity. 0 omits the convolution.
        **options: Arguments of `keras.Layer`.
    """

    def __init__(
        self,
        radius: int | Sequence[int],
        epsilon: float | Sequence[float] = 1e-4,
        scale: int = 4,
        guide_size: int = 3,
        **options: object,
    ) -> None:
        super().__init__(radius, epsilon, **options)
        if scale < 1:
            raise ValueError(f"scale must be at least 1, not {scale}")
        if guide_size < 0 or (guide_size > 0 and guide_size % 2 == 0):
            raise ValueError(f"guide_size must be 0 or a positive odd number, not {guide_size}")
        self.scale = scale
        self.guide_size = guide_size

    def build(self, input_shape: Sequence[Shape]) -> None:
        """Check the shapes, and create the kernel of the guide's residual convolution."""
        super().build(input_shape)
        if self.guide_size:
            channel_count = input_shape[0][3]
            kernel_shape = (self.guide_size, self.guide_size, channel_count, channel_count)
            self.change = self.add_weight(kernel_shape, "zeros", autocast=False, name="change")

    def get_config(self) -> dict[str, object]:
        """Return the constructor's arguments, for serialization."""
        return {**super().get_config(), "scale": self.scale, "guide_size": self.guide_size}

    def _filter_source(self, guide: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
        if self.guide_size:
            guide = guide + tf.nn.conv2d(guide, self.change, 1, "SAME")
        small_guide = tf.nn.avg_pool2d(guide, self.scale, self.scale, "SAME")
        small_source = tf.nn.avg_pool2d(source, self.scale, self.scale, "SAME")
        small_slope, small_intercept = self._fit_coefficients(small_guide, small_source)
        slope = upsample_like(small_slope, guide)
        intercept = upsample_like(small_intercept, guide)
        return _apply_coefficients(slope, intercept, guide)


def _apply_coefficients(slope: tf.Tensor, intercept: tf.Tensor, guide: tf.Tensor) -> tf.Tensor:
    """Evaluate equation 3. A guide with one channel is broadcast, and any other is tiled."""
    if guide.shape[3] > 1:
        guide = tf.tile(guide, [1, 1, 1, slope.shape[3] // guide.shape[3]])
    return slope * guide + intercept

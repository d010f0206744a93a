"""The U-Net of one pass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf
from keras import KerasTensor, layers, ops

from dehazing.training.nn.filters import upsample

CONTEXT_CHANNELS = 128
MAX_POOLING_SCALE = 0.5  # A feature map's maximum is far larger than its mean.


class Upsample(layers.Layer):
    """Doubles the height and the width by bilinear interpolation."""

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Resize N×H×W×C to N×2H×2W×C, keeping the dtype."""
        height = 2 * x.shape[1]
        width = 2 * x.shape[2]
        # Matrix products have the faster gradient, but runtimes have to transpose around them.
        if training:
            return upsample(x, height, width)
        return tf.cast(tf.image.resize(x, (height, width)), x.dtype)


class Add(layers.Layer):
    """A plain addition.

    Keras's `Add` turns a 1×1 map into a bias, and tf2onnx cannot move transposes past that.
    """

    def call(self, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        """Add two tensors of one dtype, whose shapes broadcast."""
        return first + second


class UNetOutputs(NamedTuple):
    """What a U-Net computes from an S×S thumbnail."""

    features: list[KerasTensor]  # The decoder's, at 1/4, 1/8, 1/16 and 1/32 of S.
    context: KerasTensor  # N×1×1×`CONTEXT_CHANNELS`, pooled from the whole image.


class UNet(NamedTuple):
    """The hyperparameters of a U-Net. Calling it creates its layers.

    Attributes:
        prefix: Starts the name of every layer that has weights.
        filters_per_level: At 1/4, 1/8, 1/16 and 1/32 of the thumbnail's size.
        activation: Used by all hidden layers.
    """

    prefix: str
    filters_per_level: tuple[int, ...]
    activation: Callable[[KerasTensor], KerasTensor]

    def __call__(
        self, haze_features: KerasTensor, side_inputs: Sequence[KerasTensor]
    ) -> UNetOutputs:
        """Apply the U-Net to N×S/4×S/4×C `haze_features`, with a side input for each level."""
        skips = self._encode_features(haze_features, side_inputs)
        context = self._pool_context(skips)
        return UNetOutputs(self._decode_features(skips, context), context)

    def apply_head(
        self, x: KerasTensor, filters: int, name: str, kernel_size: int = 1
    ) -> KerasTensor:
        """Convolve N×H×W×C `x` to N×H×W×`filters`, with no activation.

        The kernel starts at zero, so adding a head to a trained network does not change its result.
        """
        return self._convolve(x, filters, name, kernel_size, initializer="zeros")

    def _encode_features(
        self, x: KerasTensor, side_inputs: Sequence[KerasTensor]
    ) -> list[KerasTensor]:
        """Return the encoder's features at each level, finest first."""
        skips = []
        for level, filters in enumerate(self.filters_per_level):
            if level == 0:
                x = self._convolve(x, filters, f"down_{level}")
            else:
                x = self._convolve(x, filters, f"down_{level}", kernel_size=3, stride=2)
            side_features = self._convolve(side_inputs[level], filters, f"semantics_{level}")
            x = self.activation(x + side_features)
            if level > 0:
                x = self._apply_residual_block(x, f"encode_{level}")
            skips.append(x)
        return skips

    def _pool_context(self, skips: Sequence[KerasTensor]) -> KerasTensor:
        """Compute one vector for the whole image from the encoder's features."""
        means = [ops.mean(skip, (1, 2), keepdims=True) for skip in skips]
        maxima = [MAX_POOLING_SCALE * ops.max(skip, (1, 2), keepdims=True) for skip in skips[1:]]
        x = ops.concatenate(means + maxima, 3)
        x = self.activation(self._convolve(x, CONTEXT_CHANNELS, "context_1"))
        return self.activation(self._convolve(x, CONTEXT_CHANNELS, "context_2"))

    def _decode_features(
        self, skips: Sequence[KerasTensor], context: KerasTensor
    ) -> list[KerasTensor]:
        """Return the decoder's features, finest first. `context` scales and shifts each level."""
        coarsest_level = len(skips) - 1
        x = skips[coarsest_level]
        features = []
        for level, filters in reversed(list(enumerate(self.filters_per_level))):
            if level < coarsest_level:
                x = skips[level] + Upsample()(self._convolve(x, filters, f"up_{level}"))
            scale = self.apply_head(context, filters, f"scale_{level}")
            shift = self.apply_head(context, filters, f"shift_{level}")
            x = self._apply_residual_block(Add()(x * (1 + scale), shift), f"decode_{level}")
            features.append(x)
        return features[::-1]

    def _apply_residual_block(self, x: KerasTensor, name: str) -> KerasTensor:
        filters = x.shape[-1]
        branch = self.activation(self._convolve(x, filters, f"{name}_a", kernel_size=3))
        return x + self.apply_head(branch, filters, f"{name}_b", kernel_size=3)

    def _convolve(
        self,
        x: KerasTensor,
        filters: int,
        name: str,
        kernel_size: int = 1,
        stride: int = 1,
        initializer: str = "lecun_normal",
    ) -> KerasTensor:
        return layers.Conv2D(
            filters,
            kernel_size,
            stride,
            padding="same",
            kernel_initializer=initializer,
            name=self.prefix + name,
        )(x)

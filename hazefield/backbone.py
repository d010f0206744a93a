"""The architecture of MobileNetV3-Small (Howard et al., 2019), without batch normalization.

Its semantic features help the U-Nets to distinguish sky, white surfaces and fog. Layers have timm's
names, and backbone_weights.py folds timm's batch normalization into them.
"""

import functools
from typing import NamedTuple

import keras
import tensorflow as tf
from keras import KerasTensor, layers, ops

from dehazing.training.nn.pretrained import ImageNetScaling

STEM_FILTERS = 16
FIRST_TUNED_STAGE = 2  # Earlier stages have the highest resolution, so the costliest gradients.
KERNEL_DELTA_SCALE = 4.0  # Multiplies the effective learning rate of a `TunedConvolution`.


class BlockSpec(NamedTuple):
    """The hyperparameters of one inverted residual block."""

    kernel_size: int
    stride: int
    expanded_filters: int
    squeeze_filters: int  # 0 omits squeeze-and-excitation.
    output_filters: int
    activation: str


STAGES = (
    (BlockSpec(3, 2, 16, 8, 16, "relu"),),
    (
        BlockSpec(3, 2, 72, 0, 24, "relu"),
        BlockSpec(3, 1, 88, 0, 24, "relu"),
    ),
    (
        BlockSpec(5, 2, 96, 24, 40, "hard_silu"),
        BlockSpec(5, 1, 240, 64, 40, "hard_silu"),
        BlockSpec(5, 1, 240, 64, 40, "hard_silu"),
    ),
    (
        BlockSpec(5, 1, 120, 32, 48, "hard_silu"),
        BlockSpec(5, 1, 144, 40, 48, "hard_silu"),
    ),
    (
        BlockSpec(5, 2, 288, 72, 96, "hard_silu"),
        BlockSpec(5, 1, 576, 144, 96, "hard_silu"),
        BlockSpec(5, 1, 576, 144, 96, "hard_silu"),
    ),
)


class TunedConvolution(layers.Conv2D):
    """A 1×1 convolution whose trainable `kernel` is a delta on a frozen, pretrained kernel.

    Folding batch normalization leaves the filters at very different scales, so the delta is
    relative to each filter's root mean square. Weight decay pulls towards the pretrained kernel.
    """

    def __init__(self, filters: int, **options: object) -> None:
        super().__init__(filters, 1, kernel_initializer="zeros", **options)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        """Create the convolution's weights, and `pretrained` with the shape of `kernel`."""
        super().build(input_shape)
        self.pretrained = self.add_weight(self.kernel.shape, trainable=False, name="pretrained")

    def convolution_op(self, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        """Convolve N×H×W×C `inputs` to N×H×W×F with the pretrained kernel plus its delta."""
        filter_rms = ops.sqrt(ops.mean(ops.square(self.pretrained), axis=2, keepdims=True))
        tuned_kernel = self.pretrained + KERNEL_DELTA_SCALE * filter_rms * kernel
        return super().convolution_op(inputs, tuned_kernel)


class StridedDepthwise(layers.DepthwiseConv2D):
    """A strided depthwise convolution that trains at a stride of 1 and then subsamples.

    oneDNN's gradient of the strided convolution is fifty times slower.
    """

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Convolve padded N×H×W×C features. The result does not depend on `training`."""
        if not training:
            return super().call(x)
        row_stride, column_stride = self.strides
        unstrided = ops.depthwise_conv(x, self.kernel)
        return self.activation(unstrided[:, ::row_stride, ::column_stride] + self.bias)


def build_backbone(size: int) -> keras.Model:
    """Build the backbone, in which only the `TunedConvolution` layers are trainable.

    Returns:
        A model that maps N×`size`×`size`×3 images in [0, 1] to four feature maps, at 1/4, 1/8,
        1/16 and 1/32 of `size`, with 16, 24, 48 and 96 channels.
    """
    images = keras.Input((size, size, 3))
    x = ImageNetScaling()(images)
    x = layers.ZeroPadding2D()(x)
    x = layers.Conv2D(STEM_FILTERS, 3, strides=2, activation="hard_silu", name="conv_stem")(x)
    features_by_size = {}  # The last stage at each resolution replaces the earlier ones.
    for stage_index, block_specs in enumerate(STAGES):
        is_tuned = stage_index >= FIRST_TUNED_STAGE
        for block_index, spec in enumerate(block_specs):
            x = _apply_block(x, spec, is_tuned, f"blocks.{stage_index}.{block_index}")
        features_by_size[x.shape[1]] = x
    backbone = keras.Model(images, list(features_by_size.values()), name="backbone")
    for layer in backbone.layers:
        layer.trainable = isinstance(layer, TunedConvolution)
    return backbone


def _apply_block(inputs: KerasTensor, spec: BlockSpec, is_tuned: bool, name: str) -> KerasTensor:
    """Apply an inverted residual block: expansion, depthwise convolution and projection."""
    pointwise = TunedConvolution if is_tuned else functools.partial(layers.Conv2D, kernel_size=1)
    has_expansion = spec.expanded_filters != inputs.shape[-1]
    x = inputs
    if has_expansion:
        x = pointwise(spec.expanded_filters, activation=spec.activation, name=f"{name}.conv_pw")(x)
    x = _convolve_depthwise(x, spec, is_tuned, f"{name}.conv_dw")
    if spec.squeeze_filters > 0:
        x = _apply_squeeze_excitation(x, spec, f"{name}.se")
    projection_name = f"{name}.conv_pwl" if has_expansion else f"{name}.conv_pw"
    x = pointwise(spec.output_filters, name=projection_name)(x)
    return inputs + x if inputs.shape == x.shape else x


def _convolve_depthwise(x: KerasTensor, spec: BlockSpec, is_tuned: bool, name: str) -> KerasTensor:
    is_strided = spec.stride > 1
    if is_strided:
        # PyTorch pads symmetrically. With a stride, Keras's "same" pads more at the end.
        x = layers.ZeroPadding2D(spec.kernel_size // 2)(x)
    padding = "valid" if is_strided else "same"
    layer_type = StridedDepthwise if is_tuned and is_strided else layers.DepthwiseConv2D
    layer = layer_type(
        spec.kernel_size, spec.stride, padding, activation=spec.activation, name=name
    )
    return layer(x)


def _apply_squeeze_excitation(x: KerasTensor, spec: BlockSpec, name: str) -> KerasTensor:
    pooled = layers.GlobalAveragePooling2D(keepdims=True)(x)
    squeeze = layers.Conv2D(spec.squeeze_filters, 1, activation="relu", name=f"{name}.conv_reduce")
    excite = layers.Conv2D(spec.expanded_filters, 1, name=f"{name}.conv_expand")
    return x * ops.hard_sigmoid(excite(squeeze(pooled)))

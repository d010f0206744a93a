"""VGG16 with torchvision's ImageNet weights, for the perceptual loss of equation 7."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from dehazing.training.nn.pretrained import ImageNetScaling, open_pretrained_weights

REPOSITORY = "timm/vgg16.tv_in1k"
CONVOLUTIONS_PER_STAGE = (2, 2, 3, 3, 3)
OUTPUT_STAGES = (2, 5)  # Numbered from 1, as in equation 7.


class FrozenConvolution(layers.Conv2D):
    """A convolution with a ReLU and constant weights.

    The input's gradient is a forward convolution with the flipped kernel, which is twice as fast
    on a CPU as TensorFlow's own gradient.

    Args:
        kernel: K×K×C×F floats, for an odd K, C input channels and F filters.
        bias: F floats.
    """

    def __init__(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        kernel_size, _, channel_count, filters = kernel.shape
        super().__init__(filters, kernel_size, padding="same", activation="relu", trainable=False)
        flipped_kernel = kernel[::-1, ::-1].swapaxes(2, 3)
        self.flipped_kernel = self.add_weight(flipped_kernel.shape, "zeros", trainable=False)
        self.flipped_kernel.assign(flipped_kernel)
        self.build((None, None, None, channel_count))
        self.kernel.assign(kernel)
        self.bias.assign(bias)

    def convolution_op(self, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        """Convolve N×H×W×C `inputs` to N×H×W×F, in the layer's compute dtype."""
        # `tf.custom_gradient` would require a gradient for any variable that is read inside it.
        forward_kernel = tf.identity(kernel)
        backward_kernel = tf.identity(self.flipped_kernel)

        def compute_input_gradient(output_gradient: tf.Tensor) -> tf.Tensor:
            return tf.nn.conv2d(output_gradient, backward_kernel, strides=1, padding="SAME")

        @tf.custom_gradient
        def convolve(images: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            outputs = tf.nn.conv2d(images, forward_kernel, strides=1, padding="SAME")
            return outputs, compute_input_gradient

        return convolve(inputs)


def load_vgg(path: str) -> keras.Model:
    """Build ϕ of equation 7 from timm's weights.

    Args:
        path: A model.safetensors file. If empty, it is downloaded from the Hugging Face hub.

    Returns:
        A frozen model that maps N×H×W×3 images in [0, 1] to the float32 outputs of the second and
        fifth pooling layers, N×H/4×W/4×128 and N×H/32×W/32×512.
    """
    images = keras.Input((None, None, 3))
    x = ImageNetScaling()(images)
    features_by_stage = {}
    module_index = 0  # In torchvision's `features`, which also holds the ReLUs and the poolings.
    with open_pretrained_weights(REPOSITORY, path, "vgg_weights") as read_tensor:
        for stage, convolution_count in enumerate(CONVOLUTIONS_PER_STAGE, start=1):
            for _ in range(convolution_count):
                kernel = read_tensor(f"features.{module_index}.weight").transpose(2, 3, 1, 0)
                bias = read_tensor(f"features.{module_index}.bias")
                x = FrozenConvolution(kernel, bias)(x)
                module_index += 2
            x = layers.MaxPooling2D()(x)
            module_index += 1
            features_by_stage[stage] = layers.Identity(dtype="float32")(x)
    outputs = [features_by_stage[stage] for stage in OUTPUT_STAGES]
    return keras.Model(images, outputs, name="vgg", trainable=False)

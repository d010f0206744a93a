"""Converts timm's ImageNet weights of MobileNetV3-Small for the model in backbone.py."""

from collections.abc import Callable

import keras
import numpy as np

from dehazing.training.nn.pretrained import open_pretrained_weights
from hazefield.backbone import TunedConvolution

REPOSITORY = "timm/mobilenetv3_small_100.lamb_in1k"
BATCH_NORM_EPSILON = 1e-5
BLOCK_WITHOUT_EXPANSION = "blocks.0.0"
# PyTorch's kernels are output×input×height×width. A depthwise one has an input size of 1.
KERNEL_AXES = (2, 3, 1, 0)
DEPTHWISE_KERNEL_AXES = (2, 3, 0, 1)

type TensorReader = Callable[[str], np.ndarray]


def load_imagenet_weights(backbone: keras.Model, path: str) -> None:
    """Assign timm's weights to a model from `build_backbone`.

    Args:
        backbone: The model to modify.
        path: A model.safetensors file. If empty, it is downloaded from the Hugging Face hub.
    """
    with open_pretrained_weights(REPOSITORY, path, "backbone_weights") as read_tensor:
        for layer in backbone.layers:
            if not layer.weights:
                continue
            kernel, bias = _convert_convolution(read_tensor, layer.name)
            if isinstance(layer, TunedConvolution):
                layer.pretrained.assign(kernel)
            else:
                layer.kernel.assign(kernel)
            layer.bias.assign(bias)


def _convert_convolution(read_tensor: TensorReader, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel, in Keras's axis order, and the bias of the convolution `name`."""
    kernel = read_tensor(f"{name}.weight")
    if ".se." in name:  # Squeeze-and-excitation has biases, and no batch normalization.
        bias = read_tensor(f"{name}.bias")
    else:
        kernel, bias = _fold_batch_norm(read_tensor, kernel, _get_batch_norm_name(name))
    axes = DEPTHWISE_KERNEL_AXES if name.endswith(".conv_dw") else KERNEL_AXES
    return kernel.transpose(axes), bias


def _fold_batch_norm(
    read_tensor: TensorReader, kernel: np.ndarray, norm_name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and bias that equal `kernel` followed by the normalization `norm_name`."""
    variance = read_tensor(f"{norm_name}.running_var") + BATCH_NORM_EPSILON
    scale = read_tensor(f"{norm_name}.weight") / np.sqrt(variance)
    bias = read_tensor(f"{norm_name}.bias") - read_tensor(f"{norm_name}.running_mean") * scale
    return kernel * scale[:, None, None, None], bias


def _get_batch_norm_name(convolution_name: str) -> str:
    """Return timm's name for the batch normalization that follows a convolution."""
    if convolution_name == "conv_stem":
        return "bn1"
    block_name, _, local_name = convolution_name.rpartition(".")
    # timm numbers a block's normalizations from 1, in the order of its convolutions.
    if block_name == BLOCK_WITHOUT_EXPANSION:
        convolution_order = ["conv_dw", "conv_pw"]
    else:
        convolution_order = ["conv_pw", "conv_dw", "conv_pwl"]
    return f"{block_name}.bn{convolution_order.index(local_name) + 1}"

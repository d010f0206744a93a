"""The frozen VGG16 of the perceptual loss."""

import huggingface_hub
import keras
import numpy as np
import pytest
import safetensors.numpy
import skimage.data
import tensorflow as tf

import dehazing
from dehazing.imaging.field import make_thumbnail
from guided_pix2pix import vgg

IMAGENET_CAT_CLASSES = range(281, 286)


def test_frozen_convolution_gradient_matches_conv2d():
    images = tf.random.stateless_normal((2, 7, 10, 3), (1, 2))
    conv2d = keras.layers.Conv2D(5, 3, padding="same", activation="relu", bias_initializer="ones")
    conv2d.build(images.shape)
    frozen_convolution = vgg.FrozenConvolution(*conv2d.get_weights())
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(images)
        frozen_result = frozen_convolution(images) ** 2
        conv2d_result = conv2d(images) ** 2
    expected = tape.gradient(conv2d_result, images)
    np.testing.assert_allclose(tape.gradient(frozen_result, images), expected, atol=1e-5)


@pytest.mark.usefixtures("public_data")
def test_imagenet_classifier_recognizes_cat_from_vgg_features():
    """The classifier works only on features that are computed as torchvision computes them."""
    path = huggingface_hub.hf_hub_download(vgg.REPOSITORY, "model.safetensors")
    images = np.stack([make_thumbnail(skimage.data.chelsea(), 224)] * 2)
    pool2, pool5 = vgg.load_vgg(path)(images)
    assert pool2.shape == (2, 56, 56, 128)
    weights = safetensors.numpy.load_file(path)
    x = pool5[0].numpy().transpose(2, 0, 1).ravel()
    for name in ("pre_logits.fc1", "pre_logits.fc2", "head.fc"):
        kernel = weights[f"{name}.weight"]
        x = np.maximum(kernel.reshape(len(kernel), -1) @ x + weights[f"{name}.bias"], 0)
    assert np.argmax(x) in IMAGENET_CAT_CLASSES


@pytest.mark.parametrize(
    "content",
    [None, b"<html>", safetensors.numpy.save({"other": np.zeros(1)})],
    ids=["missing_file", "not_safetensors", "other_tensors"],
)
def test_unusable_weights_file_raises_error(tmp_path, content):
    path = tmp_path / "vgg.safetensors"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(dehazing.DehazingError, match="--vgg_weights"):
        vgg.load_vgg(str(path))

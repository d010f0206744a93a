"""The conversion of timm's MobileNetV3-Small weights."""

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
import skimage.data

import dehazing
from dehazing.imaging.field import make_thumbnail
from hazefield.backbone import build_backbone
from hazefield.backbone_weights import REPOSITORY, load_imagenet_weights

IMAGENET_CAT_CLASSES = range(281, 286)


def apply_hard_swish(values):
    return values * np.clip(values + 3, 0, 6) / 6


def compute_imagenet_logits(features, weights):
    """Apply the layers that the backbone omits to its last H×W×96 feature map."""
    x = features @ weights["blocks.5.0.conv.weight"][..., 0, 0].T
    scale = weights["blocks.5.0.bn1.weight"] / np.sqrt(weights["blocks.5.0.bn1.running_var"] + 1e-5)
    x = (x - weights["blocks.5.0.bn1.running_mean"]) * scale + weights["blocks.5.0.bn1.bias"]
    x = apply_hard_swish(x).mean(axis=(0, 1))
    x = apply_hard_swish(weights["conv_head.weight"][..., 0, 0] @ x + weights["conv_head.bias"])
    return weights["classifier.weight"] @ x + weights["classifier.bias"]


@pytest.mark.usefixtures("public_data")
def test_imagenet_classifier_recognizes_cat_from_backbone_features():
    """The classifier works only on features that are computed as timm computes them."""
    path = huggingface_hub.hf_hub_download(REPOSITORY, "model.safetensors")
    backbone = build_backbone(224)
    load_imagenet_weights(backbone, path)
    images = np.stack([make_thumbnail(skimage.data.chelsea(), 224)] * 2)
    features = backbone(images)[-1][0].numpy()
    logits = compute_imagenet_logits(features, safetensors.numpy.load_file(path))
    assert np.argmax(logits) in IMAGENET_CAT_CLASSES


def test_error_for_missing_weights_file_names_flag(tmp_path):
    with pytest.raises(dehazing.DehazingError, match="--backbone_weights"):
        load_imagenet_weights(None, str(tmp_path / "none.safetensors"))

"""The network: from a thumbnail to a field of gains and offsets at half its size, in two passes.

Residual haze is easier to detect in a dehazed image than haze is to measure in the original. So the
second pass receives features of the first pass's result, and predicts a correction to its logits.
"""

import functools
from typing import NamedTuple

import keras
from keras import KerasTensor, layers, ops

from hazefield.backbone import build_backbone
from hazefield.config import Config
from hazefield.cues import BlockRange, HazeCues, ResultCues
from hazefield.field import (
    CELL_SIZE,
    LOCAL_CHANNELS,
    OVERALL_CHANNELS,
    TRANSMISSION_CHANNELS,
    CurvatureHead,
    FieldHead,
    HazeScoreHead,
    TransmissionHead,
)
from hazefield.unet import Add, UNet, UNetOutputs, Upsample

# Plain ReLUs can die in whole blocks. The first pass keeps them, because stored weights need them.
FIRST_UNET = UNet(prefix="", filters_per_level=(24, 48, 64, 96), activation=ops.relu)
SECOND_UNET = UNet(
    prefix="second_",
    filters_per_level=(32, 64, 96, 128),
    activation=functools.partial(ops.leaky_relu, negative_slope=0.1),
)
BACKBONE_FEATURE_SCALE = 0.2  # Gives them roughly the magnitude of the haze features.
FIRST_PASS_FEATURE_SCALE = 0.5  # Applied after layer normalization.
FIRST_PASS_PREFIX = "first_"  # Of the layers that output the first pass's field.
FINAL_HEAD_NAME = "final_field_head"


class InputFeatures(NamedTuple):
    """The N×S×S×3 input, and what is computed from it before the first U-Net."""

    hazy: KerasTensor
    backbone_features: list[KerasTensor]  # At 1/4, 1/8, 1/16 and 1/32 of S.
    block_statistics: list[KerasTensor]  # The outputs of `BlockRange`.
    haze_features: KerasTensor  # N×S/4×S/4×16.
    detail: KerasTensor  # N×S/2×S/2×3: the frequencies that the U-Nets' resolution lacks.


class FieldLogits(NamedTuple):
    """What a pass predicts, before `FieldHead` and `CurvatureHead`."""

    local: KerasTensor  # N×S/4×S/4×10.
    overall: KerasTensor  # N×1×1×4.
    curve: KerasTensor  # N×1×1×1.


class TwoPassOutputs(NamedTuple):
    """The results of both passes, before the gate."""

    logits: FieldLogits  # The sums over both passes.
    transmission: KerasTensor  # N×S/2×S/2×1, in [0, 1].
    contexts: list[KerasTensor]  # Each pass's N×1×1×C context vector.


def build_network(config: Config) -> keras.Model:
    """Build the network of the current file format.

    Returns:
        A model that maps N×S×S×3 thumbnails in [0, 1], where S is `config.size`, to float32
        outputs: N×S/2×S/2×3 "gain" and "offset", N×S/2×S/2×1 "density" and "transmission", and
        N×1×1×1 "curvature" and "haze_score". See "Model files" in docs/api.md.
    """
    inputs = build_input_features(config.size)
    passes = apply_both_passes(inputs)
    gate_output = FIRST_UNET.apply_head(ops.concatenate(passes.contexts, 3), 1, "gate_head")
    outputs = {
        "transmission": passes.transmission,
        "haze_score": HazeScoreHead(dtype="float32")(gate_output),
        **apply_field_heads(inputs.detail, passes.logits, gate_output, FINAL_HEAD_NAME),
    }
    return keras.Model(inputs.hazy, outputs, name="hazefield")


def build_training_network(network: keras.Model) -> keras.Model:
    """Build a model that shares the layers of `network`, and has further outputs.

    Those are the first pass's field, whose keys start with `FIRST_PASS_PREFIX`, and the inputs of
    the final `FieldHead`, from which the trainer computes a field with the gate forced open.
    """
    first_pass_field = {
        layer.name: layer.output
        for layer in network.layers
        if layer.name.startswith(FIRST_PASS_PREFIX)
    }
    detail, local_logits, overall_logits, gate_output = network.get_layer(FINAL_HEAD_NAME).input
    head_inputs = {
        "detail": detail,
        "local_logits": local_logits,
        "overall_logits": overall_logits,
        "gate_output": gate_output,
    }
    return keras.Model(network.input, {**network.output, **first_pass_field, **head_inputs})


def build_input_features(size: int) -> InputFeatures:
    """Create the N×`size`×`size`×3 input, and apply the backbone and the fixed filters to it."""
    hazy = keras.Input((size, size, 3), name="hazy")
    backbone = build_backbone(size)
    backbone_features = [BACKBONE_FEATURE_SCALE * features for features in backbone(hazy)]
    block_statistics = BlockRange(dtype="float32")(hazy)
    block_means = block_statistics[0]
    detail = ops.average_pool(hazy, CELL_SIZE) - upsample_to_cells(block_means)
    haze_features = HazeCues(dtype="float32")(block_statistics)
    return InputFeatures(hazy, backbone_features, block_statistics, haze_features, detail)


def apply_both_passes(inputs: InputFeatures) -> TwoPassOutputs:
    """Apply the first U-Net, and then the second to the first's features and result."""
    first_pass = FIRST_UNET(inputs.haze_features, inputs.backbone_features)
    first_logits = _predict_field_logits(FIRST_UNET, first_pass)
    first_field = {
        name: layers.Identity(name=FIRST_PASS_PREFIX + name, dtype="float32")(output)
        for name, output in apply_field_heads(inputs.detail, first_logits).items()
    }

    side_inputs = _concatenate_side_inputs(first_pass.features, inputs.backbone_features)
    result_features = ResultCues(dtype="float32")(inputs.block_statistics, first_field)
    haze_features = ops.concatenate([inputs.haze_features, result_features], 3)
    second_pass = SECOND_UNET(haze_features, side_inputs)
    corrections = _predict_field_logits(SECOND_UNET, second_pass)
    logits = FieldLogits(
        local=Add(dtype="float32")(first_logits.local, corrections.local),
        overall=Add(dtype="float32")(first_logits.overall, corrections.overall),
        curve=Add(dtype="float32")(first_logits.curve, corrections.curve),
    )

    transmission = _predict_transmission(second_pass, inputs.detail)
    return TwoPassOutputs(logits, transmission, [first_pass.context, second_pass.context])


def predict_haze_logits(unet: UNet, outputs: UNetOutputs) -> tuple[KerasTensor, KerasTensor]:
    """Predict the N×S/4×S/4×10 local and N×1×1×4 overall logits from the `outputs` of `unet`."""
    local_logits = unet.apply_head(outputs.features[0], sum(LOCAL_CHANNELS), "local_head")
    overall_logits = unet.apply_head(outputs.context, sum(OVERALL_CHANNELS), "overall_head")
    return local_logits, overall_logits


def apply_field_heads(
    detail: KerasTensor,
    logits: FieldLogits,
    gate_output: KerasTensor | None = None,
    name: str | None = None,
) -> dict[str, KerasTensor]:
    """Convert `logits` to a field.

    Args:
        detail: N×S/2×S/2×3, from `InputFeatures`.
        logits: Those of the first pass, or their sums over both.
        gate_output: N×1×1×1, or None for a field without a gate.
        name: The name of the `FieldHead` layer, or None for Keras's default.

    Returns:
        The outputs of `FieldHead`, and the N×1×1×1 "curvature".
    """
    field_head = FieldHead(name=name, dtype="float32")
    field = field_head(detail, upsample_to_cells(logits.local), logits.overall, gate_output)
    return {**field, "curvature": CurvatureHead(dtype="float32")(logits.curve)}


def upsample_to_cells(block_values: KerasTensor) -> KerasTensor:
    """Interpolate N×S/4×S/4×C `block_values` to the field's N×S/2×S/2×C, in float32."""
    return Upsample(dtype="float32")(block_values)


def _predict_field_logits(unet: UNet, outputs: UNetOutputs) -> FieldLogits:
    local_logits, overall_logits = predict_haze_logits(unet, outputs)
    curve_logit = unet.apply_head(outputs.context, 1, "curve_head")
    return FieldLogits(local_logits, overall_logits, curve_logit)


def _predict_transmission(second_pass: UNetOutputs, detail: KerasTensor) -> KerasTensor:
    logits = SECOND_UNET.apply_head(second_pass.features[0], sum(TRANSMISSION_CHANNELS), "map_head")
    return TransmissionHead(dtype="float32")(detail, upsample_to_cells(logits))


def _concatenate_side_inputs(
    first_pass_features: list[KerasTensor], backbone_features: list[KerasTensor]
) -> list[KerasTensor]:
    """Join both at each level. The first pass's features have no fixed scale until normalized."""
    side_inputs = []
    for decoded, pretrained in zip(first_pass_features, backbone_features, strict=True):
        normalized = layers.LayerNormalization(center=False, scale=False)(decoded)
        side_inputs.append(ops.concatenate([FIRST_PASS_FEATURE_SCALE * normalized, pretrained], 3))
    return side_inputs

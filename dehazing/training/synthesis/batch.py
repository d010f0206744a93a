"""The inputs and targets of one training step."""

from collections.abc import Iterable
from typing import NamedTuple

import tensorflow as tf


class TrainingBatch(NamedTuple):
    """N hazy images and their labels, as float32 tensors.

    Only synthetic haze has `density`, `transmission` and `curvature`.

    Attributes:
        hazy: N×H×W×3, in [0, 1].
        target: N×H×W×3, in [0, 1]: the expected result. None for unpaired photos.
        density: N×H×W×1, non-negative: the optical density that `target` has less than `hazy`.
        transmission: N×H×W×1, in [0, 1]. It includes the haze that `target` keeps.
        curvature: N×1×1×1, the tone curve's parameter in `scattering.linearize`.
        far_ground: N×H×W×1 mask in [0, 1] of the distant land in a real hazy photo.
    """

    hazy: tf.Tensor
    target: tf.Tensor | None = None
    density: tf.Tensor | None = None
    transmission: tf.Tensor | None = None
    curvature: tf.Tensor | None = None
    far_ground: tf.Tensor | None = None


def concatenate_batches(batches: Iterable[TrainingBatch]) -> TrainingBatch:
    """Concatenate `batches`, starting with those that have a `density`.

    A field that some batches lack has rows only for the others, so `density` labels the first rows.
    """
    sorted_batches = sorted(batches, key=lambda batch: batch.density is None)
    fields = []
    for field_values in zip(*sorted_batches, strict=True):
        tensors = [value for value in field_values if value is not None]
        fields.append(tf.concat(tensors, axis=0) if tensors else None)
    return TrainingBatch(*fields)

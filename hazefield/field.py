"""The field in TensorFlow: the heads that predict it, and its application to an image.

A field has a gain and an offset for each channel of each cell, and one curvature for the image.
"""

import tensorflow as tf
from keras import layers

from dehazing.imaging.scattering import MAX_CURVATURE, delinearize, linearize
from dehazing.training.nn.filters import upsample
from dehazing.training.nn.tensors import Tensors
from hazefield.gate import compute_gate, compute_haze_logit

CELL_SIZE = 2  # In pixels of the thumbnail.
MAX_DENSITY = 3.0  # The negative logarithm of the transmission.

# The channels of the heads' inputs.
LOCAL_CHANNELS = (1, 3, 3, 3)  # Base density, its slope, colour balance and airlight shift.
OVERALL_CHANNELS = (1, 3)  # Strength and airlight.
TRANSMISSION_CHANNELS = (1, 3)  # Base logit and its slope.

# With these biases, logits of 0 describe typical haze.
STRENGTH_BIAS = 2.0
AIRLIGHT_BIAS = 0.85
DENSITY_BIAS = 0.6
CURVATURE_MIDPOINT = 1  # The logit that gives half of `MAX_CURVATURE`.

# These scale the logits. Most are below 1, so that early updates change the field little.
LOCAL_SCALE = 0.3
AIRLIGHT_SCALE = 0.125
AIRLIGHT_SHIFT_SCALE = 0.1
COLOUR_BALANCE_SCALE = 0.2
SLOPE_SCALE = 2


def apply_coefficients(
    hazy: tf.Tensor, gain: tf.Tensor, offset: tf.Tensor, curvature: tf.Tensor
) -> tf.Tensor:
    """Solve linearize(clear) = linearize(`hazy`) × `gain` + `offset` for clear.

    All arguments are float32 and broadcast to the shape of `hazy`, which is in [0, 1]. The result
    is not clipped, because clipping would stop gradients.
    """
    return delinearize(linearize(hazy, curvature) * gain + offset, curvature, tf)


def apply_field(hazy: tf.Tensor, field: Tensors) -> tf.Tensor:
    """Interpolate a field to the images' size, and apply it.

    Args:
        hazy: N×H×W×3 float32 images in [0, 1].
        field: N×h×w×3 "gain" and "offset", and N×1×1×1 "curvature", all float32.

    Returns:
        N×H×W×3 float32 dehazed images, unclipped.
    """
    height, width = hazy.shape[1:3]
    gain = upsample(field["gain"], height, width)
    offset = upsample(field["offset"], height, width)
    return apply_coefficients(hazy, gain, offset, field["curvature"])


def to_planes(images: tf.Tensor) -> tf.Tensor:
    """Transpose N×H×W×C to N×C×H×W. Every runtime is slow across a last axis of size 1 or 3."""
    return tf.transpose(images, [0, 3, 1, 2])


def from_planes(planes: tf.Tensor) -> tf.Tensor:
    """Transpose N×C×H×W to N×H×W×C."""
    return tf.transpose(planes, [0, 2, 3, 1])


class FieldHead(layers.Layer):
    """Inverts the scattering model: clear = (hazy - airlight) / transmission + airlight."""

    def call(
        self,
        detail: tf.Tensor,
        local_logits: tf.Tensor,
        overall_logits: tf.Tensor,
        gate_output: tf.Tensor | None = None,
    ) -> Tensors:
        """Convert float32 logits to a field of h×w cells.

        Args:
            detail: The N×h×w×3 high frequencies of the thumbnail, which guide the density.
            local_logits: N×h×w×10, laid out as `LOCAL_CHANNELS`.
            overall_logits: N×1×1×4, laid out as `OVERALL_CHANNELS`. The strength scales the
                density and the colour balance of the whole field.
            gate_output: N×1×1×1. If given, the gate multiplies the strength.

        Returns:
            N×h×w×3 "gain", which is positive, and "offset", and N×h×w×1 "density", which is at
            most `MAX_DENSITY`. All are float32.
        """
        local_planes = LOCAL_SCALE * to_planes(local_logits)
        base, slope, colour, airlight_shift = tf.split(local_planes, LOCAL_CHANNELS, axis=1)
        overall_planes = to_planes(overall_logits)
        strength_logit, airlight_logits = tf.split(overall_planes, OVERALL_CHANNELS, axis=1)

        strength = tf.sigmoid(strength_logit + STRENGTH_BIAS)
        if gate_output is not None:
            strength *= compute_gate(gate_output)
        full_density = DENSITY_BIAS + _evaluate_linear_model(base, slope, to_planes(detail))
        density = strength * tf.minimum(full_density, MAX_DENSITY)
        inverse_transmission = tf.exp(density)
        colour_balance = tf.exp(COLOUR_BALANCE_SCALE * strength * colour)
        global_airlight = AIRLIGHT_BIAS + AIRLIGHT_SCALE * airlight_logits
        airlight = global_airlight + AIRLIGHT_SHIFT_SCALE * airlight_shift

        offset = airlight * (1 - inverse_transmission) * colour_balance
        gain = inverse_transmission * colour_balance
        return {
            "gain": from_planes(gain),
            "offset": from_planes(offset),
            "density": from_planes(density),
        }


class HazeScoreHead(layers.Layer):
    """Predicts the probability that the photo is hazy."""

    def call(self, gate_output: tf.Tensor) -> tf.Tensor:
        """Map the N×1×1×1 float32 `gate_output` to [0, 1]."""
        return tf.sigmoid(compute_haze_logit(gate_output))


class CurvatureHead(layers.Layer):
    """Predicts the curvature of the camera's tone curve."""

    def call(self, logit: tf.Tensor) -> tf.Tensor:
        """Map an N×1×1×1 float32 `logit` to [0, `MAX_CURVATURE`]."""
        return MAX_CURVATURE * tf.sigmoid(logit - CURVATURE_MIDPOINT)


class TransmissionHead(layers.Layer):
    """Predicts the transmission of all the haze.

    The field's density cannot provide it: that counts only removed haze, and is 0 in opaque fog.
    """

    def call(self, detail: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Map N×h×w×3 `detail` and N×h×w×4 `logits` to N×h×w×1 float32 transmission in [0, 1]."""
        base, slope = tf.split(to_planes(logits), TRANSMISSION_CHANNELS, axis=1)
        return from_planes(tf.sigmoid(_evaluate_linear_model(base, slope, to_planes(detail))))


def _evaluate_linear_model(base: tf.Tensor, slope: tf.Tensor, detail: tf.Tensor) -> tf.Tensor:
    """Evaluate a local linear function of `detail`, which has its edges, as in a guided filter."""
    return base + SLOPE_SCALE * tf.reduce_sum(slope * detail, axis=1, keepdims=True)

"""The gate and the strength, which scale the whole field."""

import numpy as np
import pytest
import tensorflow as tf

from dehazing.training.synthesis.batch import TrainingBatch
from hazefield import gate
from hazefield.field import FieldHead, HazeScoreHead
from hazefield.losses import compute_strength_loss


def to_batch(values):
    """Convert one value per image to N×1×1×1 float32."""
    return tf.reshape(tf.constant(values, tf.float32), (-1, 1, 1, 1))


def test_labels_separate_clear_thin_and_visible_haze():
    target = tf.zeros((3, 4, 4, 3))
    labels, weights = gate.label_haze(TrainingBatch(target + to_batch([0, 0.01, 0.2]), target))
    np.testing.assert_array_equal(labels, to_batch([0, 1, 1]))
    np.testing.assert_array_equal(weights, to_batch([1, 0, 1]))


def test_photo_without_target_is_labelled_hazy():
    labels, weights = gate.label_haze(TrainingBatch(tf.zeros((2, 4, 4, 3))))
    np.testing.assert_array_equal(labels * weights, to_batch([1, 1]))


def test_gate_loss_is_cross_entropy_of_haze_score():
    gate_output = to_batch([-9, -2, 0, 5])
    labels = to_batch([0, 1, 0, 1])
    scores = HazeScoreHead()(gate_output).numpy()
    targets = np.where(labels, 1 - gate.LABEL_SMOOTHING, gate.LABEL_SMOOTHING)
    expected = -np.mean(targets * np.log(scores) + (1 - targets) * np.log(1 - scores))
    actual = float(gate.compute_gate_loss(gate_output, labels, 1.0))
    assert actual == pytest.approx(expected, rel=1e-5)


def test_forced_gate_opens_for_hazy_images_and_has_no_gradient():
    gate_output = tf.Variable(to_batch([-8, -8]))
    with tf.GradientTape() as tape:
        fractions = gate.compute_gate(gate.force_gate_open(gate_output, to_batch([1, 0])))
    np.testing.assert_allclose(fractions, to_batch([1, 0]), atol=0.003)
    assert tape.gradient(fractions, gate_output) is None


def test_half_open_gate_halves_density_everywhere():
    detail = tf.zeros((1, 8, 8, 3))
    local_logits = np.random.default_rng(0).normal(size=(1, 8, 8, 10)).astype(np.float32)
    overall_logits = tf.zeros((1, 1, 1, 4))

    def compute_density(gate_output):
        field = FieldHead().call(detail, local_logits, overall_logits, to_batch([gate_output]))
        return field["density"]

    expected = compute_density(gate.OPEN_GATE_OUTPUT) / 2
    np.testing.assert_allclose(compute_density(-gate.GATE_BIAS), expected, rtol=1e-4)


def test_strength_loss_has_gradient_only_for_hazy_images_with_low_strength():
    overall_logits = tf.Variable(to_batch([-8, -8, 0]) * tf.ones(4))
    with tf.GradientTape() as tape:
        loss = compute_strength_loss(overall_logits, hazy_weights=to_batch([1, 0, 1]))
    np.testing.assert_allclose(tape.gradient(loss, overall_logits)[:, 0, 0, 0], [-1 / 3, 0, 0])

"""Muon (Jordan et al., 2024) for convolutions. Keras's Muon updates 4-D kernels with Adam."""

import keras
import numpy as np
import tensorflow as tf

MIN_CHANNEL_COUNT = 16  # Kernels with fewer, such as output heads, train better with Adam.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
ITERATIONS_PER_GRAM_MATRIX = (2, 3)
NORM_EPSILON = 1e-12
ADAM_UPDATE_RMS = 0.2  # Muon's update is scaled to it, so that one learning rate suits both rules.


class ConvolutionMuon(keras.optimizers.Adam):
    """Adam, except that convolution kernels follow their orthogonalized Nesterov momentum."""

    def update_step(
        self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor
    ) -> None:
        """Update `variable` from a `gradient` of the same shape."""
        if len(variable.shape) != 4 or min(variable.shape[2:]) < MIN_CHANNEL_COUNT:
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        self.assign_add(momentum, (gradient - momentum) * (1 - self.beta_1))
        nesterov_momentum = gradient + (momentum - gradient) * self.beta_1
        direction = orthogonalize_matrix(tf.reshape(nesterov_momentum, [-1, variable.shape[-1]]))
        step_size = learning_rate * ADAM_UPDATE_RMS * max(direction.shape) ** 0.5
        self.assign_sub(variable, step_size * tf.reshape(direction, variable.shape))


def orthogonalize_matrix(matrix: tf.Tensor) -> tf.Tensor:
    """Move the singular values of an M×N float32 `matrix` towards 1 by Newton-Schulz iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = tf.transpose(matrix) if is_tall else matrix
    x /= tf.norm(x) + NORM_EPSILON
    # Iterating on the smaller Gram matrix is faster. Recomputing it once limits rounding error.
    for iteration_count in ITERATIONS_PER_GRAM_MATRIX:
        gram = tf.matmul(x, x, transpose_b=True)
        factor = _evaluate_polynomial(gram)
        product = factor
        for _ in range(iteration_count - 1):
            gram = factor @ gram @ factor
            factor = _evaluate_polynomial(gram)
            product = factor @ product
        x = product @ x
    return tf.transpose(x) if is_tall else x


def _evaluate_polynomial(gram: tf.Tensor) -> tf.Tensor:
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    identity = np.eye(gram.shape[0], dtype=np.float32)
    return a * identity + (b * identity + c * gram) @ gram

"""Borders and captions, which a network must not interpret as part of the scene."""

import numpy as np
import tensorflow as tf

from dehazing.imaging.pixels import lerp
from dehazing.training.synthesis.coordinates import make_coordinates
from dehazing.training.synthesis.rng import StatelessRng

BORDER_WIDTH_RANGE = (0, 0.22)  # As a fraction of the image's side.
BORDER_AXIS_PROBABILITY = 0.6
BORDER_SIDE_PROBABILITY = 0.8  # For each side of an axis that has a border.
RAISED_BLACK_PROBABILITY = 0.3
RAISED_BLACK_RANGE = (0, 0.07)
WHITE_BORDER_PROBABILITY = 0.15

TOP_CAPTION_Y_RANGE = (0.03, 0.12)  # In image heights.
BOTTOM_CAPTION_Y_RANGE = (0.88, 0.97)  # In image heights.
BOTTOM_CAPTION_PROBABILITY = 0.5
CAPTION_HALF_HEIGHT_RANGE = (0.008, 0.03)  # In image heights.
CAPTION_X_RANGE = (0.1, 0.9)  # In image widths.
CAPTION_HALF_WIDTH_RANGE = (0.05, 0.3)  # In image widths.
WHITE_TEXT_PROBABILITY = 0.7
TEXT_OPACITY_RANGE = (-1.5, 1.5)  # It is clipped to [0, 1], so half of the pixels are transparent.
CAPTION_BACKGROUND_PROBABILITY = 0.4


def add_border(images: tf.Tensor, probability: float, rng: StatelessRng) -> tf.Tensor:
    """Draw black or white bars along the edges of N×H×W×3 `images` in [0, 1]."""
    y, x = make_coordinates(images)
    mask = tf.maximum(_sample_bar_mask(y, rng), _sample_bar_mask(x, rng))
    mask *= rng.bernoulli(probability)
    black_level = rng.uniform(*RAISED_BLACK_RANGE) * rng.bernoulli(RAISED_BLACK_PROBABILITY)
    border_level = lerp(black_level, 1, rng.bernoulli(WHITE_BORDER_PROBABILITY))
    return lerp(images, border_level, mask)


def add_caption(images: tf.Tensor, probability: float, rng: StatelessRng) -> tf.Tensor:
    """Draw a line of text, such as a timestamp, on N×H×W×3 `images` in [0, 1].

    Noise replaces the glyphs, because a thumbnail does not resolve them.
    """
    y, x = make_coordinates(images)
    top_y = rng.uniform(*TOP_CAPTION_Y_RANGE)
    bottom_y = rng.uniform(*BOTTOM_CAPTION_Y_RANGE)
    centre_y = lerp(top_y, bottom_y, rng.bernoulli(BOTTOM_CAPTION_PROBABILITY))
    in_rows = tf.abs(y - centre_y) < rng.uniform(*CAPTION_HALF_HEIGHT_RANGE)
    centre_x = rng.uniform(*CAPTION_X_RANGE)
    in_columns = tf.abs(x - centre_x) < rng.uniform(*CAPTION_HALF_WIDTH_RANGE)
    mask = tf.cast(in_rows & in_columns, tf.float32) * rng.bernoulli(probability)

    text_level = rng.bernoulli(WHITE_TEXT_PROBABILITY)
    text_opacity = tf.clip_by_value(rng.uniform(*TEXT_OPACITY_RANGE, (*images.shape[1:3], 1)), 0, 1)
    images = lerp(images, 1 - text_level, mask * rng.bernoulli(CAPTION_BACKGROUND_PROBABILITY))
    return lerp(images, text_level, mask * text_opacity)


def _sample_bar_mask(coordinate: np.ndarray, rng: StatelessRng) -> tf.Tensor:
    """Sample a mask of the bars at both ends of one axis, whose `coordinate` is in [0, 1]."""
    start_width = rng.uniform(*BORDER_WIDTH_RANGE) * rng.bernoulli(BORDER_SIDE_PROBABILITY)
    end_width = rng.uniform(*BORDER_WIDTH_RANGE) * rng.bernoulli(BORDER_SIDE_PROBABILITY)
    is_bar = (coordinate < start_width) | (coordinate > 1 - end_width)
    return tf.cast(is_bar, tf.float32) * rng.bernoulli(BORDER_AXIS_PROBABILITY)

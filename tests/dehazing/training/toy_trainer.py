"""A trainer whose one convolution learns to halve its input."""

import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from dehazing.datasets.example import Example
from dehazing.training.nn.losses import mse
from dehazing.training.nn.optimizer import minimize
from dehazing.training.trainer import Trainer


class NoiseData:
    """A stand-in for `Mixture`, with uniform noise as its batches."""

    def __init__(self):
        grey = np.full((16, 16, 3), 100, np.uint8)
        self.validation = {"grey": [Example("grey", grey, grey // 2)]}
        self.held_out_hazy_images = []

    def draw_batch(self, rng):
        return {"hazy": rng.random((2, 4, 4, 3), np.float32)}


class ToyTrainer(Trainer):
    name = "toy"
    data_type = NoiseData
    kernel_size = 1
    nan_step = -1  # The index of the step whose input is NaN.

    def __init__(self, config):
        super().__init__(config, self.data_type())

    def build_network(self):
        hazy = keras.Input((None, None, 3))
        clear = keras.layers.Conv2D(3, self.kernel_size, padding="same", name="gain")(hazy)
        return keras.Model(hazy, {"clear": keras.layers.Identity(dtype="float32")(clear)})

    def interface(self):
        return {"kind": "image", "reach": 0}

    def step(self, batch, rng, step_index):
        hazy = batch["hazy"] * rng.fork(2).uniform(0.5, 1)
        hazy = tf.where(step_index == self.nan_step, np.nan, hazy)
        with tf.GradientTape() as tape:
            loss = mse(self.network(hazy)["clear"], hazy / 2)
        return {"total": loss, **minimize(self.optimizer, self.network, tape, loss)}


def flatten_weights(trainer):
    return np.concatenate([weight.numpy().ravel() for weight in trainer.network.weights])


def read_record(directory):
    return json.loads(Path(directory, "run.json").read_text())

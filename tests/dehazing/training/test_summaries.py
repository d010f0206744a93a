import keras
import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dehazing.datasets.example import Example
from dehazing.training import loop
from dehazing.training.summaries import Summaries
from tests.dehazing.training.toy_trainer import ToyTrainer


def read_events(workdir):
    return EventAccumulator(f"{workdir}/logs", {"tensors": 0}).Reload()


def test_tensorboard_logs_have_losses_speed_scores_and_images(config):
    loop.train(ToyTrainer, config)
    events = read_events(config.workdir)
    assert set(events.Tags()["tensors"]) == {
        "loss/total",
        "learning_rate",
        "gradient_norm",
        "settings",
        "_hparams_/session_start_info",
        "speed/images_per_second",
        "speed/input_wait_share",
        "validation/grey/psnr",
        "validation/grey/ssim",
        "validation/grey: hazy, transmission, result, truth",
    }
    assert [event.step for event in events.Tensors("validation/grey/psnr")] == [0, 20]
    rates = [tf.make_ndarray(event.tensor_proto) for event in events.Tensors("learning_rate")]
    expected = 0.025 * (1 + np.cos(np.pi * (np.array([5, 10, 15, 20]) - 3) / 17))
    np.testing.assert_allclose(rates, expected, atol=1e-6)


def test_fraction_of_dead_units_is_logged(config):
    class DeadUnitTrainer(ToyTrainer):
        def build_network(self):
            hazy = keras.Input((None, None, 3))
            bias = keras.initializers.Constant([9, 9, 9, -9])
            x = keras.layers.Conv2D(4, 1, activation="relu", bias_initializer=bias, name="a")(hazy)
            return keras.Model(hazy, {"clear": keras.layers.Conv2D(3, 1, name="b")(x)})

    loop.train(DeadUnitTrainer, config)
    events = read_events(config.workdir)
    fractions = [tf.make_ndarray(event.tensor_proto) for event in events.Tensors("dead_units")]
    assert fractions == [0.25, 0.25]


def test_decision_errors_count_changed_clear_images_and_unchanged_hazy_ones(tmp_path):
    model = np.zeros_like  # It changes each image by that image's level.
    images = [np.full((4, 4, 3), level, np.uint8) for level in (0, 3, 6, 9)]
    validation_sets = {
        "clear": [Example("", image, image) for image in images],
        "pairs": [Example("", images[1], images[0])],
    }
    errors = Summaries(tmp_path).log_decision_errors(model, validation_sets, images, step=0)
    assert errors == {"clear/changed": 0.5, "unpaired/unchanged": 0.25}

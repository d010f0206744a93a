"""Times training steps, input pipelines and the papers' networks, against plain float32 Keras.

Plain Keras is the same graph with TensorFlow's default kernels and gradients. TensorFlow selects
its kernels on import, so each measurement runs in a separate process.
"""

import dataclasses
import json
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from timing import make_hazy_photo, measure_median_seconds, print_header, print_row

from dehazing.imaging.pixels import to_float
from dehazing.models.model_files import ModelFile
from dehazing.training.command import define_config_flags
from dehazing.training.config import TrainingConfig
from dehazing.training.startup import start_tensorflow

if TYPE_CHECKING:
    import tensorflow as tf


class Recipe(NamedTuple):
    """One row of the table of training steps."""

    flagfile_stem: str
    package: str
    trainer: str  # "module:class", relative to `package`.
    round_count: int
    is_refinement: bool = False


RECIPES = {
    "drnet-paper": Recipe("drnet-paper", "drnet", "steps:DehazingTrainer", 1),
    "drnet, dehazing": Recipe("drnet", "drnet", "steps:DehazingTrainer", 3),
    "drnet, refinement": Recipe(
        "drnet", "drnet", "refinement:AdversarialTrainer", 5, is_refinement=True
    ),
    "pix2pix-paper": Recipe("pix2pix-paper", "guided_pix2pix", "steps:Pix2pixTrainer", 2),
    "pix2pix, without VGG": Recipe("pix2pix", "guided_pix2pix", "steps:Pix2pixTrainer", 7),
    "hazefield": Recipe("hazefield", "hazefield", "trainer:FieldTrainer", 9),
}
FLAGFILE_DIRECTORY = Path(__file__).resolve().parents[1]
INFERENCE_MODELS = ("drnet-id", "drnet", "pix2pix")
IMAGE_SIZE = (640, 480)  # Width and height, in pixels.
INPUT_BATCH_COUNT = 20  # Batches per timing of the input pipeline.
MATRIX_SIZE = 2048
FLOPS_PER_MULTIPLY_ADD = 2

PLACEHOLDER_IMAGE_COUNT = 4
PLACEHOLDER_SHIFT_PIXELS = 50  # Between consecutive images.
# For each config field that names data, the placeholder subdirectory that replaces it.
PLACEHOLDER_SUBDIRECTORIES = {
    "scenes": "",
    "pairs": "",
    "photos": "rgb",
    "skies": "rgb",
    "inverse_depths": "depth",
    "unpaired": "rgb",
    "haze_free": "rgb",
    "refine_hazy": "rgb",
    "refine_clear": "rgb",
}


def write_placeholder_data(directory: Path) -> None:
    """Write a few images in every layout that the trainers read.

    Samples are cached in memory at a fixed size, so their count and content do not affect speed.
    """
    photo = make_hazy_photo(*IMAGE_SIZE)
    for subdirectory in ("rgb", "depth", "hazy", "gt"):
        (directory / subdirectory).mkdir()
        for index in range(PLACEHOLDER_IMAGE_COUNT):
            image = np.roll(photo, PLACEHOLDER_SHIFT_PIXELS * index, axis=1)
            cv2.imwrite(str(directory / subdirectory / f"scene{index}.png"), image)


def create_config(recipe: Recipe, is_plain: bool, data_directory: Path) -> TrainingConfig:
    """Return the config of the recipe's flagfile, with its data replaced by `data_directory`."""
    config_type = pkgutil.resolve_name(f"{recipe.package}.config:Config")
    flag_values = define_config_flags(config_type)
    flag_values(["bench", f"--flagfile={FLAGFILE_DIRECTORY / recipe.flagfile_stem}.flags"])
    settings = flag_values.flag_values_dict()
    settings["data"] = str(data_directory)
    for name, subdirectory in PLACEHOLDER_SUBDIRECTORIES.items():
        if settings.get(name):
            settings[name] = str(data_directory / subdirectory)
    if is_plain:
        settings["precision"] = "float32"
    config = config_type(**settings)
    if recipe.is_refinement:
        return dataclasses.replace(config, dehazer="drnet-id", batch_size=config.refine_batch_size)
    return config


def find_required_operations(graph: tf.Graph) -> set[tf.Operation]:
    """Return the operations that the outputs and side effects of a function's graph depend on."""
    required = set()
    pending = [*graph.control_outputs, *(output.op for output in graph.outputs)]
    while pending:
        operation = pending.pop()
        if operation not in required:
            required.add(operation)
            pending += operation.control_inputs
            pending += [tensor.op for tensor in operation.inputs]
    return required


def count_convolution_flops(operation: tf.Operation) -> int:
    """Return the FLOPs of a convolution or of one of its gradients, and 0 for other operations."""
    match operation.type:
        case "Conv2D":
            kernel = operation.inputs[1]
            feature_map = operation.outputs[0]
        case "Conv2DBackpropInput":
            kernel = operation.inputs[1]
            feature_map = operation.inputs[2]
        case "Conv2DBackpropFilter":
            kernel = operation.outputs[0]
            feature_map = operation.inputs[2]
        case _:
            return 0
    output_pixel_count = feature_map.shape[:3].num_elements()  # The layout is N×H×W×C.
    return FLOPS_PER_MULTIPLY_ADD * kernel.shape.num_elements() * output_pixel_count


def measure_training_step(recipe: Recipe, is_plain: bool, data_directory: Path) -> dict[str, float]:
    """Return the seconds per step and per input batch, the batch size, and the FLOPs per step."""
    config = create_config(recipe, is_plain, data_directory)
    if not is_plain:
        start_tensorflow(single_images=config.batch_size == 1)
    import tensorflow as tf

    from dehazing.training import loop
    from dehazing.training.data import pipeline

    if is_plain:  # Without this override, the layer uses Keras's convolution.
        del pkgutil.resolve_name("guided_pix2pix.vgg:FrozenConvolution").convolution_op
    trainer_type = pkgutil.resolve_name(f"{recipe.package}.{recipe.trainer}")
    trainer = loop.create_trainer(trainer_type, config)
    batches = pipeline.build_batch_dataset(trainer.data.draw_batch, config.seed)
    step_arguments = (next(iter(batches)), tf.constant(1, tf.int64))
    train_step = loop.compile_step(trainer, config).get_concrete_function(*step_arguments)
    tasks = {
        "step": lambda: train_step(*step_arguments),
        "input": lambda: list(batches.take(INPUT_BATCH_COUNT)),
    }
    seconds = measure_median_seconds(tasks, recipe.round_count)
    return {
        "step_seconds": seconds["step"],
        "input_seconds": seconds["input"] / INPUT_BATCH_COUNT,
        "batch_size": config.batch_size,
        "flops": sum(map(count_convolution_flops, find_required_operations(train_step.graph))),
    }


def measure_inference(model_name: str) -> dict[str, float]:
    """Return the seconds per image of a shipped network, in Keras and in ONNX Runtime."""
    import tensorflow as tf

    from dehazing.training.export.formats import rebuild_network

    model_file = ModelFile(model_name)
    image = to_float(make_hazy_photo(*IMAGE_SIZE))
    network = tf.function(rebuild_network(model_file), autograph=False)
    tasks = {"keras": lambda: network(image[None]), "onnx": lambda: model_file.run(image)}
    return measure_median_seconds(tasks, round_count=3)


def measure_in_subprocess(*arguments: str) -> dict[str, float]:
    """Run this script with `arguments`, and return the measurements that it prints."""
    command = [sys.executable, __file__, *arguments]
    process = subprocess.run(command, check=True, capture_output=True)
    return json.loads(process.stdout.splitlines()[-1])


def measure_peak_flops_per_second() -> float:
    """Return the machine's throughput for a float32 matrix product."""
    matrix = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32)
    seconds = measure_median_seconds({"product": lambda: matrix @ matrix}, round_count=7)["product"]
    return FLOPS_PER_MULTIPLY_ADD * MATRIX_SIZE**3 / seconds


def print_training_times() -> None:
    """Print a row for each of `RECIPES`."""
    flops_per_second = measure_peak_flops_per_second()
    title = (
        "Milliseconds per step; "
        f"the floor is its convolutions at {flops_per_second / 1e9:.0f} GFLOP/s"
    )
    print_header(title, "Recipe", "Batch", "Step", "Floor", "Plain Keras", "Speed-up", "Input")
    for name in RECIPES:
        optimized = measure_in_subprocess("step", name, "optimized")
        step_seconds = optimized["step_seconds"]
        floor_seconds = optimized["flops"] / flops_per_second
        plain_seconds = measure_in_subprocess("step", name, "plain")["step_seconds"]
        times = [
            f"{1000 * seconds:.0f}" for seconds in (step_seconds, floor_seconds, plain_seconds)
        ]
        speedup = f"{plain_seconds / step_seconds:.1f}×"
        input_fraction = f"{optimized['input_seconds'] / step_seconds:.1%}"
        print_row([name, optimized["batch_size"], *times, speedup, input_fraction])


def print_inference_times() -> None:
    """Print a row for each of `INFERENCE_MODELS`."""
    width, height = IMAGE_SIZE
    title = f"Milliseconds for a network at {width}×{height}"
    print_header(title, "", "Ours", "Plain Keras", "Speed-up")
    for model_name in INFERENCE_MODELS:
        seconds = measure_in_subprocess("inference", model_name)
        times = [f"{1000 * seconds[runtime]:.0f}" for runtime in ("onnx", "keras")]
        print_row([model_name, *times, f"{seconds['keras'] / seconds['onnx']:.1f}×"])


def main(arguments: list[str]) -> None:
    """Print both tables, or the one measurement that `measure_in_subprocess` requests."""
    match arguments:
        case ["step", recipe_name, variant]:
            with tempfile.TemporaryDirectory() as directory_name:
                data_directory = Path(directory_name)
                write_placeholder_data(data_directory)
                recipe = RECIPES[recipe_name]
                print(json.dumps(measure_training_step(recipe, variant == "plain", data_directory)))
        case ["inference", model_name]:
            print(json.dumps(measure_inference(model_name)))
        case _:
            print_training_times()
            print_inference_times()


if __name__ == "__main__":
    main(sys.argv[1:])

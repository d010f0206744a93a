"""Export a model as ONNX and, if TensorFlow is installed, as SavedModel and LiteRT.

dehaze-export --model=NAME_OR_PATH -o NEW_DIRECTORY [--width=640 --height=480]
"""

import importlib.util
import shutil
import tempfile
from pathlib import Path
from typing import NoReturn

from absl import flags

from dehazing.app import runner
from dehazing.errors import DehazingError
from dehazing.io.paths import expand_home
from dehazing.models.loading import DEFAULT_MODEL
from dehazing.models.model_files import WORKDIR_MODEL, ModelFile
from dehazing.training.startup import start_tensorflow, suppress_stderr

MAX_SIDE = 4096  # In pixels.
IMAGE_TO_IMAGE_NAME = "image_to_image.onnx"

FLAGS = flags.FlagValues()
flags.DEFINE_string("model", DEFAULT_MODEL, "A name, a model file or a workdir.", FLAGS)
flags.DEFINE_string("output", None, "The directory to create.", FLAGS, short_name="o")
flags.DEFINE_integer(
    "width", 640, "Width of LiteRT's input, for the papers' models.", 1, MAX_SIDE, FLAGS
)
flags.DEFINE_integer(
    "height", 480, "Height of LiteRT's input, for the papers' models.", 1, MAX_SIDE, FLAGS
)
flags.DEFINE_bool("onnx_only", False, "Skip SavedModel and LiteRT, which need TensorFlow.", FLAGS)
flags.DEFINE_string(
    "builder", None, "A `module:function` that returns a Keras network with custom layers.", FLAGS
)


def main(arguments: list[str]) -> None:
    """Export `--model`. The directory `--output` is created only if every format is correct."""
    if arguments or not FLAGS.output:
        raise DehazingError("name the model with --model and a new directory with -o (see --help)")
    output_directory = Path(expand_home(FLAGS.output))
    if output_directory.exists():
        raise DehazingError(f"{output_directory} exists")
    if FLAGS.model == "dcp":
        raise DehazingError("dcp is not a network, so there is nothing to export")
    model_file = ModelFile(FLAGS.model)
    model_file.validate()  # Before TensorFlow loads, which takes seconds.
    if importlib.util.find_spec("onnx") is None:
        raise DehazingError("exporting needs the `export` extra: pip install '.[export]'")

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=output_directory.parent) as scratch_directory:
        staging_directory = Path(scratch_directory, "export")
        staging_directory.mkdir()
        notes = _write_onnx_files(model_file, staging_directory)
        skip_reason = _find_skip_reason(model_file)
        if skip_reason is None:
            notes |= _write_tensorflow_files(model_file, staging_directory)
        staging_directory.rename(output_directory)
    for name, note in notes.items():
        print(f"{output_directory / name}: {note}")
    if skip_reason is not None:
        print(f"SavedModel and LiteRT were skipped: {skip_reason}")


def _write_onnx_files(model_file: ModelFile, directory: Path) -> dict[str, str]:
    """Write the files that need no TensorFlow, and return a description of each by its name."""
    from dehazing.training.export import image_to_image

    shutil.copyfile(model_file.path, directory / WORKDIR_MODEL)
    notes = {WORKDIR_MODEL: "the network"}
    if model_file.metadata["interface"]["kind"] == "field":
        path = directory / IMAGE_TO_IMAGE_NAME
        image_to_image.write_image_to_image_graph(model_file, path)
        errors = image_to_image.compare_with_pipeline(model_file, path)
        notes[IMAGE_TO_IMAGE_NAME] = (
            "image to image, at any size. On a synthetic skyline, it differs from dehazing by "
            f"{errors.mean():.2f} levels on average, and at most {errors.max()}"
        )
    return notes


def _find_skip_reason(model_file: ModelFile) -> str | None:
    """Return why TensorFlow's formats are not to be written, or None if they are."""
    from dehazing.training.export.architectures import find_entry_point, read_keras_config

    if FLAGS.onnx_only:
        return "--onnx_only is set"
    if importlib.util.find_spec("tensorflow") is None:
        return "they need the `train` extra"
    if FLAGS.builder or find_entry_point(model_file.metadata) or read_keras_config(model_file.path):
        return None
    return "the file does not describe its Keras layers; pass --builder=MODULE:FUNCTION"


def _write_tensorflow_files(model_file: ModelFile, directory: Path) -> dict[str, str]:
    """Write SavedModel and LiteRT, and return a description of each checked file by its name."""
    start_tensorflow(single_images=True)
    from dehazing.training.export.formats import export_formats, rebuild_network

    with suppress_stderr():
        network = rebuild_network(model_file, FLAGS.builder)
        differences = export_formats(network, directory, (FLAGS.width, FLAGS.height))
    return {name: f"within {difference:.0e} of Keras" for name, difference in differences.items()}


def run() -> NoReturn:
    """Run `dehaze-export`, and exit."""
    runner.run_command(main, FLAGS, __doc__)


if __name__ == "__main__":
    run()

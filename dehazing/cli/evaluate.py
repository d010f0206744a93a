"""Score dehazers against ground truth, or without it by haze, contrast and colourfulness.

    dehaze-eval --model=A,B --hazy=DIR [--gt=DIR] [--results=DIR,DIR]
    dehaze-eval --results=DIR,DIR --gt=DIR
    dehaze-eval --model=A,B --benchmark=NAME --data=NYU
    dehaze-eval --benchmark=NAME --data=NYU --save=DIR

The model "input" scores the hazy images unchanged.
"""

from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import NoReturn

import tqdm
from absl import flags

from dehazing.app import runner
from dehazing.datasets.benchmarks import BENCHMARKS
from dehazing.datasets.example import Example
from dehazing.datasets.scenes import open_scenes
from dehazing.errors import DehazingError
from dehazing.evaluation import tables
from dehazing.evaluation.cases import Case, DirectoryCases, name_result_directories
from dehazing.evaluation.metrics import MetricOptions
from dehazing.evaluation.report import Report
from dehazing.evaluation.results import evaluate_models, load_dehazer
from dehazing.io.paths import expand_home
from dehazing.io.photos.photo import Photo
from dehazing.io.photos.writing import write_photo
from dehazing.models.loading import DEFAULT_MODEL

# Which of these flags are set selects one of the modes in the usage text.
DIRECTORY_FLAGS = {"hazy", "gt", "results"}
BENCHMARK_FLAGS = {"benchmark", "data"}
SAVE_FLAGS = {*BENCHMARK_FLAGS, "save"}
REPORT_FILE_NAME = "index.html"

FLAGS = flags.FlagValues()
flags.DEFINE_list("model", [DEFAULT_MODEL], "Model names, model files or workdirs.", FLAGS)
flags.DEFINE_string("hazy", None, "A directory of hazy photos, or a whole paired data set.", FLAGS)
flags.DEFINE_string("gt", None, "The directory of ground truth images.", FLAGS)
flags.DEFINE_list("results", [], "Directories of other methods' results.", FLAGS)
flags.DEFINE_bool("y_channel", False, "Compute PSNR and SSIM on luma instead of RGB.", FLAGS)
flags.DEFINE_integer(
    "crop_border", 0, "Pixels to exclude at each edge.", lower_bound=0, flag_values=FLAGS
)
flags.DEFINE_bool("ciede2000", True, "Also compute the colour difference, which is slow.", FLAGS)
flags.DEFINE_string("csv", None, "Write every image's scores to this file.", FLAGS)
flags.DEFINE_enum("benchmark", None, list(BENCHMARKS), "A test set to build from --data.", FLAGS)
flags.DEFINE_string("data", None, "NYU's .mat file, or a directory with rgb/ and depth/.", FLAGS)
flags.DEFINE_string(
    "save", None, "Write --benchmark to this new directory instead of scoring it.", FLAGS
)
flags.DEFINE_string(
    "report", None, f"Write {REPORT_FILE_NAME}, with scores and images, to this directory.", FLAGS
)
flags.DEFINE_bool("native", False, "Run the papers' models at full resolution.", FLAGS)
flags.DEFINE_bool("overwrite", False, "Replace an existing report or CSV file.", FLAGS)
flags.DEFINE_bool("json", False, "Print JSON, with every image's scores.", FLAGS)


def main(arguments: list[str]) -> None:
    """Score the methods that the flags name, or save a benchmark's images."""
    if arguments:
        raise DehazingError(f"unexpected argument {arguments[0]} (see --help)")
    mode_flags = {name for name in DIRECTORY_FLAGS | SAVE_FLAGS if FLAGS[name].value}
    if mode_flags == SAVE_FLAGS:
        _save_examples(_generate_benchmark(), Path(expand_home(FLAGS.save)))
    else:
        _score_methods(mode_flags)


def _score_methods(mode_flags: Set[str]) -> None:
    model_names = _get_model_names(mode_flags)
    cases = _open_cases(mode_flags, model_names)
    if not model_names and not FLAGS.results:
        raise DehazingError("--model is empty")
    report_directory = _get_flag_path("report")
    report_path = report_directory / REPORT_FILE_NAME if report_directory else None
    csv_path = _get_flag_path("csv")
    for path in (report_path, csv_path):
        if path and path.exists() and not FLAGS.overwrite:
            raise DehazingError(f"{path} exists; --overwrite replaces it")

    models = {name: load_dehazer(name, FLAGS.native) for name in model_names}
    options = MetricOptions(FLAGS.y_channel, FLAGS.crop_border, FLAGS.ciede2000)
    report = Report()
    scores = evaluate_models(models, cases, options, report.add_case if report_path else None)

    print(tables.format_json(scores) if FLAGS.json else tables.format_text_table(scores))
    if report_path:
        report.write_html(scores, report_path)
    if csv_path:
        tables.write_csv(scores, csv_path)


def _get_model_names(mode_flags: Set[str]) -> list[str]:
    """Return the models to run, which are none if there are no hazy images."""
    if "hazy" in mode_flags or "benchmark" in mode_flags:
        return FLAGS.model
    if FLAGS["model"].present and FLAGS.model:
        raise DehazingError("--model needs hazy photos: give --hazy, or --benchmark and --data")
    return []


def _get_flag_path(flag_name: str) -> Path | None:
    value = FLAGS[flag_name].value
    return Path(expand_home(value)) if value else None


def _open_cases(mode_flags: Set[str], model_names: list[str]) -> Iterable[Case | Example]:
    if mode_flags == BENCHMARK_FLAGS:
        return _generate_benchmark()
    has_images_to_score = "hazy" in mode_flags or "results" in mode_flags
    if not has_images_to_score or not mode_flags <= DIRECTORY_FLAGS:
        raise DehazingError(
            "give --hazy or --results, with or without --gt, or --benchmark and --data"
        )
    result_directories = name_result_directories(list(map(expand_home, FLAGS.results)), model_names)
    cases = DirectoryCases(_get_flag_path("hazy"), _get_flag_path("gt"), result_directories)
    return _show_progress(cases, len(cases))


def _generate_benchmark() -> Iterable[Example]:
    benchmark = BENCHMARKS[FLAGS.benchmark]
    scenes = open_scenes(Path(expand_home(FLAGS.data)))
    return _show_progress(benchmark.generate_examples(scenes), benchmark.example_count)


def _show_progress[Item](items: Iterable[Item], item_count: int) -> Iterator[Item]:
    """Yield `items` with a progress bar, which appears only when iteration starts."""
    yield from tqdm.tqdm(items, total=item_count, unit="image", leave=False, disable=None)


def _save_examples(examples: Iterable[Example], output_directory: Path) -> None:
    """Write hazy/SCENE_VARIANT.png for each example, and gt/SCENE.png for each scene."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise DehazingError(f"{output_directory}: the directory is not empty")
    for example in examples:
        write_photo(Photo(example.hazy), output_directory / "hazy" / f"{example.name}.png")
        scene_name, _, _ = example.name.partition("_")
        ground_truth_path = output_directory / "gt" / f"{scene_name}.png"
        if not ground_truth_path.exists():
            write_photo(Photo(example.clear), ground_truth_path)


def run() -> NoReturn:
    """Run the `dehaze-eval` command, and exit the process."""
    runner.run_command(main, FLAGS, __doc__)


if __name__ == "__main__":
    run()

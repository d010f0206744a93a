"""Print a table of PSNR and SSIM, with a row for each model and a column for each test set.

python experiments/score.py --flagfile=experiments/results.flags
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from absl import flags
from benchmarks.timing import print_header, print_row

from dehazing.app import runner
from dehazing.datasets.benchmarks import BENCHMARKS
from dehazing.datasets.example import Example
from dehazing.datasets.pairs import find_pairs, read_pair
from dehazing.datasets.scenes import open_scenes
from dehazing.evaluation.results import evaluate_models, load_dehazer
from dehazing.io.paths import list_files
from dehazing.photos import read_rgb

FLAGS = flags.FlagValues()
flags.DEFINE_list("model", [], "Model names, files or workdirs; input is the identity.", FLAGS)
flags.DEFINE_string("data", "data/nyu", "NYU, for the benchmarks that are built from it.", FLAGS)
flags.DEFINE_multi_string(
    "set", [], "A benchmark, a directory with hazy/ and gt/, or one of clear photos.", FLAGS
)


def load_examples(set_name: str) -> Iterable[Example]:
    """Return the examples of one --set, which are read during iteration."""
    if set_name in BENCHMARKS:
        return BENCHMARKS[set_name].generate_examples(open_scenes(Path(FLAGS.data)))
    directory = Path(set_name)
    pairs = find_pairs(directory)
    if pairs:
        return (read_pair(*pair) for pair in pairs)
    return map(read_clear_example, list_files(directory))


def read_clear_example(path: Path) -> Example:
    """Read a haze-free photo as both the input and the ground truth."""
    image = read_rgb(path)
    return Example(path.name, hazy=image, clear=image)


def print_scores(models: Mapping[str, str]) -> None:
    """Print the table. `models` maps each row's title to a model name, file or workdir."""
    print_header("PSNR / SSIM", "", *(Path(set_name).name for set_name in FLAGS.set))
    dehazers = {title: load_dehazer(name) for title, name in models.items()}
    scores_per_set = [evaluate_models(dehazers, load_examples(set_name)) for set_name in FLAGS.set]
    for title in models:
        summaries = [scores[title].summarize() for scores in scores_per_set]
        print_row([title, *(f"{means['psnr']:.2f} / {means['ssim']:.3f}" for means in summaries)])


def main(_: list[str]) -> None:
    """Print the table for --model."""
    print_scores({name: name for name in FLAGS.model})


if __name__ == "__main__":
    runner.run_command(main, FLAGS, __doc__)

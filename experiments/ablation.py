"""Train variants of a model with one budget, and print their validation curves and scores.

    python experiments/ablation.py --flagfile=experiments/pix2pix-ablation.flags

Running the same command again resumes the training.
"""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from absl import flags
from benchmarks.timing import print_header, print_row
from score import FLAGS, print_scores
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from dehazing.app import runner

VALIDATION_PSNR_TAG = "validation/scenes/psnr"
KEEP_ALL_EVENTS = 0  # For any other size, EventAccumulator samples the events.

flags.DEFINE_string("trainer", None, "The training module.", FLAGS)
flags.DEFINE_string("workdir", None, "The parent directory of the variants' workdirs.", FLAGS)
flags.DEFINE_multi_string("shared", [], "Training flags for all the variants.", FLAGS)
flags.DEFINE_multi_string("variant", [], "A variant's name, followed by its training flags.", FLAGS)


def train_variant(workdir: str, variant_flags: Sequence[str]) -> int:
    """Run the trainer in a subprocess, and return its exit status."""
    shared_flags = " ".join(FLAGS.shared).split()
    path_flags = [f"--data={FLAGS.data}", f"--workdir={workdir}"]
    command = [sys.executable, "-m", FLAGS.trainer, *shared_flags, *variant_flags, *path_flags]
    return subprocess.run(command).returncode


def read_validation_curve(workdir: str) -> dict[int, float]:
    """Return the validation PSNR by step, from the workdir's TensorBoard logs."""
    accumulator = EventAccumulator(f"{workdir}/logs", {"tensors": KEEP_ALL_EVENTS}).Reload()
    events = accumulator.Tensors(VALIDATION_PSNR_TAG)
    return {event.step: float(make_ndarray(event.tensor_proto)) for event in events}


def print_validation_curves(workdirs: Mapping[str, str]) -> None:
    """Print each variant's validation PSNR, at the steps that all the variants logged."""
    curves = {name: read_validation_curve(workdir) for name, workdir in workdirs.items()}
    common_steps = sorted(set.intersection(*map(set, curves.values())))
    print_header("Validation PSNR by step", "", *map(str, common_steps))
    for name, curve in curves.items():
        print_row([name, *(f"{curve[step]:.2f}" for step in common_steps)])


def main(_: list[str]) -> int:
    """Train every variant and print the tables. Return the exit status."""
    workdirs = {}
    for variant in FLAGS.variant:
        name, *variant_flags = variant.split()
        workdirs[name] = str(Path(FLAGS.workdir, name))
        exit_status = train_variant(workdirs[name], variant_flags)
        if exit_status != runner.EXIT_SUCCESS:
            return exit_status
    print_validation_curves(workdirs)
    if FLAGS.set:
        print_scores(workdirs)
    return runner.EXIT_SUCCESS


if __name__ == "__main__":
    runner.run_command(main, FLAGS, __doc__)

"""Tests that need subprocesses: resuming after SIGKILL, and distributed training."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from dehazing.models.model_files import ModelFile
from dehazing.training.export.onnx_file import read_weights

# Arguments: MODULE SUFFIX COUNT FLAGS... It runs MODULE. Just before the COUNTth atomic replacement
# of a path that ends in SUFFIX, it truncates the temporary file and kills the process.
KILLED_RUN_SCRIPT = """
import os, pathlib, runpy, signal, sys

module = sys.argv.pop(1)
suffix = sys.argv.pop(1)
remaining_count = int(sys.argv.pop(1))
original_replace = pathlib.Path.replace

def replace_or_kill(temporary_path, target_path):
    global remaining_count
    if str(target_path).endswith(suffix):
        remaining_count -= 1
    if remaining_count == 0:
        os.truncate(temporary_path, 100)
        os.kill(os.getpid(), signal.SIGKILL)
    return original_replace(temporary_path, target_path)

pathlib.Path.replace = replace_or_kill
runpy.run_module(module, run_name="__main__")
"""
SMALL_DRNET = (
    "--width=16 --height=16 --transmission_filters=2 --removal_filters=4 --removal_blocks=1"
)
FLAGS_BY_PACKAGE = {
    "drnet": (
        f"{SMALL_DRNET} --validation_draws=1 --refine_hazy={{photos}} --refine_clear={{photos}} "
        "--refine_width=16 --refine_height=16 --refine_batch_size=2 --refine_warmup_steps=2 "
        "--refine_steps=4 --refiner_layers=3 --discriminator_filters=2"
    ),
    "guided_pix2pix": "--size=32 --filters=2 --guidance=none --perceptual_weight=0",
    "hazefield": "--size=64 --init_from=hazefield --photos={photos} --optimizer=adam",
}
# The SUFFIX and COUNT of each killed run.
KILL_POINTS = {
    "drnet": [("warmup/run.json", 1), ("refinement/checkpoint.npz", 2)],
    "guided_pix2pix": [("checkpoint.npz", 2)],
    "hazefield": [("model.onnx", 1)],
}


def read_model_weights(workdir):
    return read_weights(ModelFile(workdir).path)


@pytest.mark.parametrize("package", FLAGS_BY_PACKAGE)
def test_killed_run_ends_with_weights_of_uninterrupted_run(
    package, scene_directory, tmp_path, command
):
    flags = FLAGS_BY_PACKAGE[package].format(photos=scene_directory / "rgb").split()
    flags += f"--data={scene_directory} --steps=4 --checkpoint_every=2 --batch_size=2".split()
    flags += ["--precision=float32", "--warmup_steps=0"]
    module = f"{package}.train"
    killed_flags = [*flags, f"--workdir={tmp_path}/killed"]
    for suffix, count in KILL_POINTS[package]:
        arguments = [
            sys.executable,
            "-c",
            KILLED_RUN_SCRIPT,
            module,
            suffix,
            str(count),
            *killed_flags,
        ]
        assert subprocess.run(arguments, capture_output=True).returncode == -signal.SIGKILL
    assert command(module, *killed_flags)[0] == 0
    assert command(module, *flags, f"--workdir={tmp_path}/reference")[0] == 0
    expected = read_model_weights(tmp_path / "reference")
    np.testing.assert_equal(read_model_weights(tmp_path / "killed"), expected)


def start_module(module, *flags, **environment):
    arguments = [sys.executable, "-m", module, *flags]
    return subprocess.Popen(arguments, env=os.environ | environment, stdout=subprocess.DEVNULL)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_same_update(workdir, expected_workdir, tolerance):
    """Compare the momenta, because Adam's update is invariant to the gradient's scale."""
    checkpoint = np.load(workdir / "checkpoint.npz")
    expected_checkpoint = np.load(expected_workdir / "checkpoint.npz")
    names = [name for name in expected_checkpoint if name.endswith("momentum")]
    actual = np.concat([checkpoint[name].ravel() for name in names])
    expected = np.concat([expected_checkpoint[name].ravel() for name in names])
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("module", "model_flags", "tolerance"),
    [
        ("drnet.train", f"{SMALL_DRNET} --validation_draws=1 --clip_norm=0.01", 1e-4),
        (
            "drnet.train",
            f"{SMALL_DRNET} --validation_draws=1 --precision=mixed_float16",
            0.02,
        ),
        ("guided_pix2pix.train", FLAGS_BY_PACKAGE["guided_pix2pix"], 1e-3),
        (
            "hazefield.train",
            # Every source gets an even count, so that both runs draw the same examples.
            FLAGS_BY_PACKAGE["hazefield"]
            + " --unpaired={photos} --scenes_weight=1 --photos_weight=8"
            " --unpaired_weight=1 --haze_free_weight=1 --batch_size=22",
            5e-3,  # Its haze is rounded to 8 bits, and a few pixels round differently.
        ),
    ],
    ids=["drnet", "drnet in float16", "pix2pix", "hazefield"],
)
def test_update_on_two_devices_matches_one_device(
    module, model_flags, tolerance, scene_directory, tmp_path, command
):
    flags = [f"--data={scene_directory}", f"--photos={scene_directory}/rgb", "--steps=2"]
    flags += ["--batch_size=4", "--precision=float32"]
    flags += model_flags.format(photos=scene_directory / "rgb").split()
    process = start_module(module, *flags, f"--workdir={tmp_path}/two", "--devices=2")
    assert command(module, *flags, f"--workdir={tmp_path}/one")[0] == 0
    assert process.wait(timeout=300) == 0
    assert_same_update(tmp_path / "two", tmp_path / "one", tolerance)


def test_two_devices_train_the_refinement(scene_directory, tmp_path):
    """Batch normalization is per device, so the update cannot be compared with one device's."""
    flags = FLAGS_BY_PACKAGE["drnet"].format(photos=scene_directory / "rgb").split()
    flags += [f"--data={scene_directory}", f"--workdir={tmp_path}", "--steps=1", "--devices=2"]
    flags += ["--batch_size=4", "--refine_batch_size=4", "--precision=float32"]
    assert start_module("drnet.train", *flags).wait(timeout=300) == 0
    before = read_model_weights(tmp_path / "warmup")
    after = read_model_weights(tmp_path)
    assert all(np.isfinite(weight).all() for weight in after.values())
    changed = {name for name in after if not np.array_equal(before[name], after[name])}
    assert changed == {name for name in after if name.startswith("refine_")}


def test_update_on_two_workers_matches_one_and_only_chief_writes(
    scene_directory, tmp_path, command
):
    flags = f"{SMALL_DRNET} --data={scene_directory} --steps=2 --batch_size=4".split()
    flags += ["--validation_draws=1", "--precision=float32"]
    cluster = {"worker": [f"127.0.0.1:{find_free_port()}" for _ in range(2)]}
    workers = [
        start_module(
            "drnet.train",
            *flags,
            f"--workdir={tmp_path}/worker{index}",
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
        )
        for index in range(2)
    ]
    try:
        assert command("drnet.train", *flags, f"--workdir={tmp_path}/one")[0] == 0
        assert [worker.wait(timeout=200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert not (tmp_path / "worker1").exists()
    assert_same_update(tmp_path / "worker0", tmp_path / "one", 1e-4)

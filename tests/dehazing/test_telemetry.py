"""No command leaves a dependency's telemetry data in the user's home directory."""

import os
import subprocess
import sys

import cv2
import pytest

TINY_DRNET_FLAGS = "--steps=1 --width=16 --height=16 --batch_size=2 --validation_draws=1"
PYTHON_ARGUMENTS = {
    "dehaze": "-m dehazing.cli.dehaze photo.png",
    "dehaze-eval": "-m dehazing.cli.evaluate --hazy=.",
    "python": "-c __import__('dehazing').load()",
    "training": f"-m drnet.train --data={{scenes}} --workdir=run {TINY_DRNET_FLAGS}",
}


def run_python_with_empty_home(directory, *arguments):
    """Run Python in `directory` without this process's environment, which has opted out already."""
    home_directory = directory / "home"
    home_directory.mkdir()
    environment = {"HOME": str(home_directory), "PATH": os.environ["PATH"]}
    return subprocess.check_output([sys.executable, *arguments], cwd=directory, env=environment)


@pytest.mark.parametrize("command_name", PYTHON_ARGUMENTS)
def test_command_writes_no_telemetry_files(command_name, tmp_path, hazy, scene_directory):
    cv2.imwrite(str(tmp_path / "photo.png"), hazy)
    arguments = PYTHON_ARGUMENTS[command_name].format(scenes=scene_directory).split()
    run_python_with_empty_home(tmp_path, *arguments)
    file_names = {path.name for path in (tmp_path / "home").rglob("*") if path.is_file()}
    assert file_names <= {"keras.json"}


def test_hub_client_telemetry_is_disabled(tmp_path):
    script = "import dehazing, huggingface_hub.constants as c; print(c.HF_HUB_DISABLE_TELEMETRY)"
    assert run_python_with_empty_home(tmp_path, "-c", script).strip() == b"True"

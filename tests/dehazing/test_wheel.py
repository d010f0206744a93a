"""The built wheel is complete, and `dehaze` imports no slow optional library."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2

REPOSITORY_ROOT = Path(__file__).parents[2]
MAX_WEIGHTS_BYTES = 40e6
SLOW_IMPORTS = {"tensorflow", "keras", "av", "skimage", "rawpy", "exiv2", "imagecodecs"}
DEHAZE_AND_PRINT_MODULES_SCRIPT = """
import atexit, sys
atexit.register(lambda: print(sys.modules["dehazing"].__file__, *sys.modules))
from dehazing.cli.dehaze import run
run()
"""


def list_ignored_names(directory, names):
    """Select build artifacts and downloads. Below the root, `data` is the name of a package."""
    patterns = [".*", "runs", "build", "*.egg-info"]
    if Path(directory) == REPOSITORY_ROOT:
        patterns.append("data")
    return shutil.ignore_patterns(*patterns)(directory, names)


def build_and_extract_wheel(directory):
    """Build a wheel from a copy of the repository, and return the directory it is extracted to."""
    source_directory = directory / "source"
    shutil.copytree(REPOSITORY_ROOT, source_directory, ignore=list_ignored_names)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", directory]
    subprocess.run([*command, source_directory], check=True, capture_output=True)
    site_directory = directory / "site"
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory)
    return site_directory


def test_wheel_dehazes_without_the_checkout_or_tensorflow(tmp_path, hazy):
    site_directory = build_and_extract_wheel(tmp_path)
    packages = {path.name for path in site_directory.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"dehazing", "drnet", "guided_pix2pix", "hazefield"}
    assert sum(path.stat().st_size for path in site_directory.rglob("*.onnx")) < MAX_WEIGHTS_BYTES
    assert (site_directory / "dehazing/web/static/app.js").is_file()

    cv2.imwrite(str(site_directory / "photo.jpg"), hazy)
    command = [sys.executable, "-c", DEHAZE_AND_PRINT_MODULES_SCRIPT, "photo.jpg"]
    stdout = subprocess.check_output(command, cwd=site_directory, text=True)
    _, package_path, *module_names = stdout.split()
    assert Path(site_directory, package_path).is_relative_to(site_directory)
    assert not SLOW_IMPORTS & set(module_names)
    assert cv2.imread(str(site_directory / "photo_dehazed.jpg")).shape == hazy.shape

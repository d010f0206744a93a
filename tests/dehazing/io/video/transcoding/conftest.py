"""Fixtures for transcoding whole files."""

import shutil
import subprocess

import cv2
import pytest


@pytest.fixture
def image(hazy):
    """An 82×120×3 uint8 image that is smooth enough to compress accurately."""
    return cv2.GaussianBlur(hazy[:82, :120], (0, 0), 1.5)


@pytest.fixture
def run_ffmpeg(tmp_path, image):
    """A function that encodes two seconds of image.png and of audio with the ffmpeg command."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    cv2.imwrite(str(tmp_path / "image.png"), image[..., ::-1])

    def encode_file(name, options=""):
        inputs = "-loop 1 -t 2 -i image.png -f lavfi -i sine=d=2:r=48000"
        command = f"ffmpeg -v error {inputs} -pix_fmt yuv420p {options} {name}"
        subprocess.run(command.split(), cwd=tmp_path, check=True)
        return tmp_path / name

    return encode_file

"""Fixtures for the tests of batch runs."""

from pathlib import Path

import pytest


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    """Make `tmp_path` the working directory, with an empty subdirectory in/."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


@pytest.fixture(scope="session")
def read_tree():
    """A function that returns the content of every file below a directory, by relative path."""

    def read_files(directory):
        files = (path for path in Path(directory).rglob("*") if path.is_file())
        return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}

    return read_files


@pytest.fixture(scope="session")
def write_video(hazy):
    """A function that writes four 120×80 frames of the hazy image to a path."""
    import av

    def write_frames(path):
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", 25, {"crf": "1"}, width=120, height=80)
            for _ in range(4):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(hazy[:80, :120].copy())))
            container.mux(stream.encode())

    return write_frames

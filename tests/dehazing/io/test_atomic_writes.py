"""`write_atomically`, with a killed writer and with concurrent writers."""

import subprocess
import sys

import pytest

from dehazing import DehazingError
from dehazing.io.paths import write_atomically

KILL_DURING_WRITE_SCRIPT = """
import os, pathlib, signal, sys
from dehazing.io.paths import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as temporary_path:
    temporary_path.write_text("incomplete")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_next_write_removes_the_temporary_file_of_a_killed_writer(tmp_path):
    path = tmp_path / "a.jpg"
    subprocess.run([sys.executable, "-c", KILL_DURING_WRITE_SCRIPT, path])
    (stale_path,) = tmp_path.iterdir()
    assert stale_path.name.startswith(".")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("complete")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "complete"


def test_later_of_two_concurrent_writers_succeeds(tmp_path):
    path = tmp_path / "a"
    first_writer = write_atomically(path)
    second_writer = write_atomically(path)
    first_writer.__enter__().write_text("first")
    temporary_path = second_writer.__enter__()
    with pytest.raises(DehazingError, match="another process"):
        first_writer.__exit__(None, None, None)
    temporary_path.write_text("second")
    second_writer.__exit__(None, None, None)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "second"

"""--files_from, --list_skipped and --log."""

import io
import json
import sys
from pathlib import Path

import pytest
from PIL import Image

from dehazing.app.path_lists import read_path_list

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NAMES = ["in/1/a.png", "in/2/a.png", "in/2/caf\xe9 b.png"]


@pytest.fixture(autouse=True)
def _write_inputs(in_tmp_path, hazy):
    for name in NAMES:
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(hazy).save(name)


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{1}\n{2}",
        "\ufeff{0}\r\n{1}\r\n{2}\r\n",
        "{0}\r{1}\r{2}\r",
        "# Flight 7\n\n  {0}\t\n\"{1}\"\n'{2}' \n\n",
        "./{0}\nin/2/*.png\n",
    ],
)
def test_list_as_people_save_it_gives_the_same_paths(text):
    Path("list.txt").write_bytes(text.format(*NAMES).encode())
    assert list(read_path_list(Path("list.txt"))) == list(map(Path, NAMES))


def test_existing_name_is_literal():
    names = ["#1.png", " padded.png ", '"quoted"']
    for name in names:
        Path(name).touch()
    Path("list.txt").write_text("\n".join(names))
    assert list(read_path_list(Path("list.txt"))) == list(map(Path, names))


@pytest.mark.parametrize("content", ["\n".join(NAMES).encode("utf-16"), "\0".join(NAMES).encode()])
def test_other_encodings_are_rejected_before_any_output(dehaze_synthetic, content):
    Path("list.txt").write_bytes(content)
    status, _, (error,) = dehaze_synthetic("--files_from=list.txt", "-o", "out")
    assert status == 1
    assert "UTF-8" in error
    assert not Path("out").exists()


def test_output_of_find_keeps_its_tree(dehaze_synthetic, monkeypatch, read_tree):
    Path("in/notes.txt").touch()
    paths = [Path(NAMES[0]).absolute(), Path("in"), *Path("in").rglob("*")]
    content = "\n".join(map(str, paths)).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    _, summary, _ = dehaze_synthetic("--files_from=-", "-o", "out")
    assert summary.startswith("3 dehazed, 0 up to date, 0 failed, 1 skipped")
    assert sorted(read_tree("out")) == NAMES


def test_listed_inputs_are_protected_and_missing_ones_fail(dehaze_synthetic, read_tree):
    original_files = read_tree("in")
    Path("list.txt").write_text(f"Path\n{NAMES[0]}\n")
    status, _, errors = dehaze_synthetic("--files_from=list.txt", "-o", ".", "--overwrite")
    assert status == 1
    assert errors == [
        "error: Path: no such file",
        f"error: {NAMES[0]}: an input, or a copy of one, is never overwritten",
    ]
    assert read_tree("in") == original_files


def test_empty_list_is_an_error(dehaze_synthetic):
    Path("list.txt").touch()
    status, _, errors = dehaze_synthetic("--files_from=list.txt")
    assert (status, errors) == (1, ["error: no photos or videos in list.txt"])


def test_skipped_files_are_listed_with_reasons(dehaze_synthetic):
    for name in (".a.png", "a.txt", "a_dehazed.png", "b.jpg.mask.png"):
        Path("in/1", name).touch()
    *lines, summary = dehaze_synthetic("in/1", "--list_skipped")[1].splitlines()
    assert lines == [
        "skipped: in/1/.a.png (hidden)",
        "skipped: in/1/a.txt (not a photo or a video)",
        "skipped: in/1/a_dehazed.png (an earlier output)",
        "skipped: in/1/b.jpg.mask.png (an earlier output)",
    ]
    assert "4 skipped" in summary


def test_log_has_a_line_for_each_file_of_each_run(dehaze_synthetic, field_model, hazy):
    Path("in/1/broken.jpg").write_text("junk")
    Path("in/1/notes.txt").touch()
    for _ in range(2):
        dehaze_synthetic("in/1", "-o", "out", "--log=logs/run.jsonl")
    records = list(map(json.loads, Path("logs/run.jsonl").read_text().splitlines()))
    statuses = " ".join(record["status"] for record in records)
    assert statuses == "skipped dehazed failed skipped up_to_date failed"
    skipped, dehazed, failed = records[:3]
    assert skipped["notes"] == ["not a photo or a video"]
    assert (dehazed["source"], dehazed["output"]) == (NAMES[0], "out/a.png")
    assert dehazed["haze_score"] == pytest.approx(field_model.estimate_haze(hazy), abs=1e-4)
    assert dehazed["seconds"] > 0
    assert "broken.jpg" in failed["error"]


@pytest.mark.parametrize("name", ["notes.txt", NAMES[0], "out/a.png"])
def test_log_is_never_written_into_another_file(dehaze_synthetic, read_tree, name):
    Path("notes.txt").write_text("the user's")
    original_files = read_tree(".")
    assert dehaze_synthetic("in/1", "-o", "out", f"--log={name}")[0] == 1
    assert read_tree(".") == original_files

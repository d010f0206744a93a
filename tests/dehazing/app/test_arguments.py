"""Flagfiles, `~`, wildcards and trailing separators."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import cv2
import pytest
from absl import flags

from dehazing.app.arguments import expand_input_paths, parse_flags
from dehazing.models.model_files import SHIPPED_WEIGHTS_DIRECTORY

COMMAND_MODULES = [
    "dehazing.cli.dehaze",
    "dehazing.cli.evaluate",
    "dehazing.cli.web_ui",
    "dehazing.training.export.command",
    "drnet.train",
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, hazy):
    """Create a home directory with in/a.png and a model, and an empty working directory."""
    (tmp_path / "home/in").mkdir(parents=True)
    cv2.imwrite(tmp_path / "home/in/a.png", hazy)
    shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / "drnet-id.onnx", tmp_path / "home/model.onnx")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "home"


class ParsedArguments(NamedTuple):
    strip_metadata: bool
    output: str | None
    positional: list[str]


def parse_arguments(*arguments):
    values = flags.FlagValues()
    flags.DEFINE_bool("strip_metadata", False, "", values)
    flags.DEFINE_string("output", None, "", values, short_name="o")
    positional = parse_flags(values, ["dehaze", *arguments])
    return ParsedArguments(values.strip_metadata, values.output, positional)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "--strip_metadata\n--output=my café\na.jpg",
        "\ufeff--strip_metadata\r\n--output=my café\r\na.jpg\r\n",
        "\ufeff# Comment\r--strip_metadata\r-o\rmy café\ra.jpg\r",
        "\ufeff--output=my café\n\ufeff--strip_metadata\n\ufeffa.jpg\n",
        "  # Comment\n\t--strip_metadata \n\n// Comment\n--output=\"my café\"\n'a.jpg'\n",
    ],
)
def test_flagfile_accepts_byte_order_marks_line_endings_and_quotes(home, text, is_nested):
    (home / "inner.flags").write_bytes(text.encode())
    (home / "outer.flags").write_text(" --flagfile=~/inner.flags\n", encoding="utf-8-sig")
    path = "~/outer.flags" if is_nested else "~/inner.flags"
    assert parse_arguments("--flagfile", path) == (True, "my café", ["a.jpg"])


def test_later_flags_override_earlier_ones_and_double_dash_ends_flags():
    Path("a.flags").write_text("--output=file")
    assert parse_arguments("-o", "before", "--flagfile=a.flags").output == "file"
    assert parse_arguments("--flagfile=a.flags", "-o", "after").output == "after"
    assert parse_arguments("--", "--flagfile=a.flags") == (False, None, ["--flagfile=a.flags"])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encoding_error_names_the_nested_flagfile(encoding):
    comment = "# café\n" if encoding == "cp1252" else ""
    Path("inner.flags").write_text(f"{comment}--strip_metadata\n", encoding=encoding)
    Path("outer.flags").write_text("--flagfile=inner.flags")
    with pytest.raises(flags.Error, match=r"inner\.flags .*save it as UTF-8"):
        parse_arguments("--flagfile=outer.flags")


def test_recursive_flagfile_is_an_error():
    Path("a.flags").write_text("--flagfile=./b.flags")
    Path("b.flags").write_text("--flagfile=../work/a.flags")
    with pytest.raises(flags.Error, match=r"a\.flags includes itself"):
        parse_arguments("--flagfile=a.flags")


@pytest.mark.parametrize("module", COMMAND_MODULES)
def test_every_command_reads_flagfiles_as_utf8(command, module):
    Path("a.flags").write_text("--version\r\n", encoding="utf-8-sig")
    assert command(module, "--flagfile=a.flags")[1].startswith("dehazing ")
    Path("a.flags").write_text("--version\r\n", encoding="utf-16")
    status, _, (error,) = command(module, "--flagfile=a.flags")
    assert status == 2
    assert "a.flags is not UTF-8" in error


def test_dehaze_expands_the_home_directory(dehaze, home):
    assert dehaze("~/in", "--output=~/out", "--model=~/model.onnx")[0] == 0
    assert (home / "out/a.png").is_file()
    (home / "old.mkv").touch()
    assert dehaze("-", "--output=~/old.mkv")[2] == [
        f"error: {home}/old.mkv exists; --overwrite replaces it"
    ]
    assert not list(Path().iterdir())


def test_dehaze_eval_expands_the_home_directory(command, home):
    for name in ("gt", "first", "second"):
        shutil.copytree(home / "in", home / name)
    inputs = ["--hazy=~/in", "--gt=~/gt", "--results=~/first,~/second", "--model=~/model.onnx"]
    outputs = ["--csv=~/scores.csv", "--report=~/report"]
    assert command("dehazing.cli.evaluate", *inputs, *outputs)[0] == 0
    assert "second" in (home / "scores.csv").read_text()
    assert (home / "report/index.html").is_file()
    assert not list(Path().iterdir())


def test_dehaze_eval_saves_a_benchmark_below_the_home_directory(command, home, nyu_mat):
    (home / "nyu.mat").symlink_to(nyu_mat)
    arguments = ["--benchmark=sots-indoor", "--data=~/nyu.mat", "--save=~/in"]
    _, _, errors = command("dehazing.cli.evaluate", *arguments)
    assert errors == [f"error: {home}/in: the directory is not empty"]


def test_dehaze_ui_and_dehaze_export_expand_the_home_directory(command, home):
    assert command("dehazing.cli.web_ui", "~/in", "--output=~/model.onnx")[2] == [
        f"error: {home}/model.onnx: not a directory"
    ]
    assert command("dehazing.training.export.command", "--output=~/in")[2] == [
        f"error: {home}/in exists"
    ]


@pytest.mark.parametrize("output", ["new.photos/", "new.jpg/", "new.photos/.", "~/new.photos/"])
def test_trailing_separator_makes_the_output_a_directory(dehaze, home, output):
    assert dehaze(home / "in/a.png", "-o", output, "--model=dcp")[0] == 0
    assert os.listdir(Path(output).expanduser()) == ["a.png"]  # noqa: PTH208


def test_wildcards_are_expanded_unless_a_file_has_that_name():
    Path("set [1]").mkdir()
    names = ["set [1]/b.tif", "set [1]/a.tif", "set [1]/.a.tif", "x?.png", "x1.png", "~draft.png"]
    for name in names:
        Path(name).touch()
    paths = expand_input_paths(["set [1]/*.tif", "x?.png", "x1.pn?", "~draft.png", "*.gif"])
    expected = ["set [1]/a.tif", "set [1]/b.tif", "x?.png", "x1.png", "~draft.png", "*.gif"]
    assert paths == list(map(Path, expected))


def test_dehaze_expands_wildcards(dehaze, home):
    shutil.copy(home / "in/a.png", home / "in/b.png")
    assert dehaze("~/in/*.png", "-o", "out", "--model=dcp")[1].startswith("2 dehazed")

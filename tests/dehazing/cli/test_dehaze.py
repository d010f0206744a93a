"""The `dehaze` command on photos and directories."""

import errno
import itertools
import os
import resource
import subprocess
import sys
from importlib import metadata

import cv2
import numpy as np
import pytest

PHOTO_SUFFIXES = ["jpg", "png", "tif", "webp", "avif", "heic"]
MAX_FILE_BYTES = 1000  # Less than any output.


@pytest.fixture
def album(tmp_path, hazy, monkeypatch):
    """Create album/ in the working directory, with three photos and a text file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "album/trip").mkdir(parents=True)
    for name in ("a.jpg", "b.PNG", "trip/a.jpg"):
        cv2.imwrite(f"album/{name}", hazy[..., ::-1])
    (tmp_path / "album/notes.txt").write_text("not a photo")
    return tmp_path / "album"


def read_tree(directory):
    """Return the content of every file below `directory`, by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def test_command_output_matches_the_python_api(album, dehaze, default_model, hazy):
    assert dehaze("album/b.PNG") == (0, "album/b_dehazed.PNG\n", [])
    result = cv2.imread("album/b_dehazed.PNG", cv2.IMREAD_COLOR_RGB)
    np.testing.assert_array_equal(result, default_model(hazy))


def test_directory_is_processed_despite_an_invalid_file(album, dehaze):
    (album / "0_broken.jpg").write_text("junk")
    status, summary, (error,) = dehaze("album")
    assert status == 1
    assert "0_broken.jpg" in error
    assert summary.startswith("3 dehazed, 0 up to date, 1 failed, 1 skipped")
    assert read_tree(album.parent / "album_dehazed").keys() == {"a.jpg", "b.PNG", "trip/a.jpg"}


def test_second_run_resumes_and_skips_earlier_outputs(album, dehaze):
    dehaze("album/a.jpg", "--compare")
    dehaze("album/trip")
    dehaze("album", "-o", "album/out")
    (album / "out/b.PNG").unlink()
    status, summary, _ = dehaze("album", "-o", "album/out")
    assert status == 0
    assert summary.startswith("1 dehazed, 2 up to date")
    assert read_tree(album / "out").keys() == {"a.jpg", "b.PNG", "trip/a.jpg"}
    assert dehaze("album", "-o", "album/out", "--overwrite")[1].startswith("3 dehazed")


@pytest.mark.parametrize("suffix", PHOTO_SUFFIXES)
def test_output_is_up_to_date_only_for_the_same_input_and_settings(album, dehaze, hazy, suffix):
    def run_dehaze(*flags):
        """Return the exit status, and the counts of dehazed and of up-to-date files."""
        status, summary, errors = dehaze("album/trip", "-o", "out", f"--format={suffix}", *flags)
        assert all("--overwrite" in error for error in errors)
        return status, *summary.split(", ")[:2]

    written = (0, "1 dehazed", "0 up to date")
    up_to_date = (0, "0 dehazed", "1 up to date")
    rejected = (1, "0 dehazed", "0 up to date")
    assert run_dehaze() == written
    first_outputs = read_tree(album.parent / "out")
    assert run_dehaze() == up_to_date
    for flag in ("--strip_metadata", "--strength=0.5", "--model=dcp"):
        assert run_dehaze(flag) == rejected
    is_lossless = suffix in ("png", "tif")
    assert run_dehaze("--quality=50") == (up_to_date if is_lossless else rejected)
    cv2.imwrite("album/trip/a.jpg", hazy[::-1])  # A different photo with the same name.
    assert run_dehaze() == rejected
    assert read_tree(album.parent / "out") == first_outputs
    (album.parent / f"out/a.{suffix}").write_text("from an earlier release")
    assert run_dehaze() == rejected
    assert run_dehaze("--overwrite") == written


def test_input_protection_does_not_depend_on_inode_numbers(album, dehaze, monkeypatch):
    original_stat = os.stat
    inodes = itertools.count()

    def stat_with_unstable_inode(*arguments, **options):
        mode, _, *other_fields = original_stat(*arguments, **options)
        return os.stat_result((mode, next(inodes), *other_fields), {"st_mtime": 0.0})

    original_files = read_tree(album)
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat_with_unstable_inode)
        assert dehaze("album/a.jpg", "-o", "album", "--overwrite")[0] == 1
    assert read_tree(album) == original_files


@pytest.mark.parametrize("names", [("c.jpg", "c.JPG"), ("\xe9.jpg", "e\u0301.jpg")])
def test_names_that_differ_only_in_case_or_normalization_conflict(album, dehaze, names):
    for name in names:
        (album / "trip" / name).write_bytes((album / "a.jpg").read_bytes())
    status, _, errors = dehaze("album/trip", "-o", "out")
    assert status == 1
    assert len(errors) == 2
    assert read_tree(album.parent / "out").keys() == {"a.jpg"}


def test_system_directories_are_skipped(album, dehaze):
    for name in ("@eaDir", "$Recycle.Bin", "#recycle", "__MACOSX", "Old Previews.lrdata"):
        (album / name).mkdir()
        (album / name / "a.jpg").write_text("not a photo")
    assert dehaze("album")[1].startswith("3 dehazed, 0 up to date, 0 failed")


def test_version_flag_prints_the_package_version(dehaze):
    assert dehaze("--version") == (0, f"dehazing {metadata.version('dehazing')}\n", [])


def test_repeated_glob_creates_no_new_files(album, dehaze):
    dehaze("album/a.jpg")
    original_files = read_tree(album)
    assert dehaze(*album.glob("*.jpg"))[0] == 0
    assert dehaze(*album.glob("*.jpg"), "--overwrite")[0] == 1
    assert read_tree(album) == original_files


@pytest.mark.parametrize(
    "arguments",
    [
        ["album/a.jpg", "-o", "album/a.jpg"],
        ["album/a.jpg", "-o", "album"],
        ["album/a.jpg", "-o", "link/a.jpg"],
        ["album/a.jpg", "-o", "hard.jpg"],
        ["album", "-o", "link"],
        ["album/trip", "-o", "album/trip/../trip"],
        ["album/a.jpg", "album/trip/a.jpg", "-o", "album"],
    ],
)
def test_input_is_never_overwritten(album, dehaze, arguments):
    (album.parent / "link").symlink_to(album)
    os.link(album / "a.jpg", "hard.jpg")
    original_files = read_tree(album)
    assert dehaze(*arguments, "--overwrite")[0] == 1
    assert read_tree(album) == original_files


def test_two_inputs_never_have_the_same_output(album, dehaze):
    (album / "a.png").write_bytes((album / "b.PNG").read_bytes())
    assert dehaze("album", "-o", "out", "--format=jpg")[0] == 0
    assert read_tree(album.parent / "out").keys() == {"a.jpg", "a.png.jpg", "b.jpg", "trip/a.jpg"}
    status, _, errors = dehaze("album/a.jpg", "album/trip/a.jpg", "-o", "flat")
    assert status == 1
    assert len(errors) == 2
    assert not (album.parent / "flat").exists()


def test_wrong_extension_preserves_alpha_and_bit_depth(album, dehaze):
    pixels = np.random.default_rng(0).integers(0, 65535, (5, 6, 4), np.uint16)
    (album / "really_png.JPG").write_bytes(cv2.imencode(".png", pixels)[1])
    assert dehaze("album/really_png.JPG", "--strength=0")[0] == 0
    result = cv2.imread("album/really_png_dehazed.JPG", cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(result, pixels)


def test_shards_partition_the_inputs(album, dehaze):
    for index in (1, 2, 3):
        assert dehaze("album", "-o", f"part{index}", f"--shard={index}/3")[0] == 0
    names = [name for index in (1, 2, 3) for name in read_tree(album.parent / f"part{index}")]
    assert sorted(names) == ["a.jpg", "b.PNG", "trip/a.jpg"]


def test_symbolic_link_cycle_is_traversed_once(album, dehaze):
    (album / "trip/up").symlink_to(album)
    assert dehaze("album")[1].startswith("3 dehazed")


def test_compare_and_transmission_flags_write_extra_outputs(album, dehaze, hazy):
    assert dehaze("album/b.PNG", "-o", "out.png", "--compare", "--transmission")[0] == 0
    expected_comparison = np.hstack([hazy[..., ::-1], cv2.imread("out.png")])
    np.testing.assert_array_equal(cv2.imread("out_compare.png"), expected_comparison)
    transmission = cv2.imread("out_transmission.png", cv2.IMREAD_UNCHANGED)
    assert transmission.shape == hazy.shape[:2]
    assert transmission.dtype == np.uint16
    assert 0.3 < transmission.mean() / 65535 < 0.7


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "no input"),
        (["missing.jpg"], "missing.jpg: no such file"),
        (["album/notes.txt"], "notes.txt: not a readable image"),
        (["album/a.jpg", "-o", "album/b.PNG"], "--overwrite"),
        (["album/a.jpg", "-o", "out.bmp"], "extension"),
        (["album/a.jpg", "-o", "out.mp4"], "extension"),
        (["album/a.jpg", "-o", "album/notes.txt/x.jpg"], "notes.txt"),
        (["album", "-o", "one.jpg"], "one file"),
        (["album", "--modle=dcp"], "modle"),
        (["album", "--model=nothing"], "no such model"),
        (["album", "--strength=nan"], "strength"),
        (["album", "--quality=0"], "quality"),
        (["album", "--format=gif"], "--format"),
        (["album", "--shard=0/2"], "--shard"),
        (["album", "--flagfile=missing"], "missing"),
        (["album", "--flagfile"], "--flagfile needs a path"),
        (["album", "--nooverwrite=1"], "--nooverwrite"),
        (["album", "--model=~no_such_user/x"], "no such model"),
        (["album/*.gif"], "*.gif: no such file"),
        (["-", "-o", "new.mkv/"], "must name a file"),
    ],
)
def test_invalid_arguments_print_one_error_line(album, dehaze, arguments, expected_message):
    original_files = read_tree(album.parent)
    status, _, (error,) = dehaze(*arguments)
    assert status != 0
    assert expected_message in error
    assert read_tree(album.parent) == original_files


@pytest.mark.parametrize("suffix", PHOTO_SUFFIXES)
def test_failed_write_preserves_the_existing_output(album, suffix):
    target = album.parent / f"out/a.{suffix}"
    target.parent.mkdir()
    target.write_text("old")
    process = subprocess.run(
        [sys.executable, "-m", "dehazing.cli.dehaze", "album/a.jpg", "-o", target, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES,) * 2),
        capture_output=True,
        text=True,
    )
    (error,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert f"{target.name}: {os.strerror(errno.EFBIG)}" in error
    assert read_tree(target.parent) == {target.name: b"old"}

"""Which changes make an output out of date, and what a second run does."""

import dataclasses
import hashlib
import re
import shutil
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from dehazing.batch import executor
from dehazing.batch.fingerprints import Provenance, compute_output_fingerprint
from dehazing.batch.jobs import Job
from dehazing.batch.settings import Mask, PhotoSet, Settings
from dehazing.models import model_files
from dehazing.photos import read_photo
from dehazing.pipeline.controls import PHOTO_DEFAULTS, Controls

PROVENANCE = Provenance("source", "model")
CHANGES = {
    **dict.fromkeys(dataclasses.asdict(Controls()), 0.5),
    "haze_colour": "c08040",
    "mask": Mask.from_pixels(np.zeros((1, 1), np.uint8)),
    "max_size": 100,
    "quality": 50,
    "bit_depth": 16,
    "strip_metadata": True,
    "cog": True,
    "codec": "hevc",
    "preset": "slow",
    "sequence": True,
    "photo_set": PhotoSet("set", {}),
    "is_native": True,
    "source_digest": "other",
    "model_digest": "other",
    "preceding_frames_digest": "other",
}
CONTENT_KEYS = "source_digest model_digest max_size"
FRAME_KEYS = f"{CONTENT_KEYS} strength distance brighten neutral is_native "
FRAME_KEYS += "keep_hue exposure haze_colour mask"
PHOTO_KEYS = f"{FRAME_KEYS} denoise bit_depth sequence photo_set"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, hazy):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    cv2.imwrite("in/0.jpg", hazy)


def compute_fingerprint(name, role="result", **values):
    def replace_values(instance, names):
        return {name: values.get(name, getattr(instance, name)) for name in names}

    base_controls = dataclasses.replace(PHOTO_DEFAULTS, neutral=1)  # haze_colour requires it.
    controls = Controls(**replace_values(base_controls, dataclasses.asdict(base_controls)))
    settings = Settings(**replace_values(Settings(controls=controls), vars(Settings())))
    provenance = Provenance(**replace_values(PROVENANCE, Provenance._fields))
    job = Job(Path(name), Path("out", name), name)
    return compute_output_fingerprint(job, role, settings, provenance)


def read_directory(name):
    return {path.name: path.read_bytes() for path in Path(name).iterdir()}


def test_changes_cover_every_setting():
    assert vars(Settings()).keys() - CHANGES.keys() == {"controls", "native"}


@pytest.mark.parametrize(
    ("name", "role", "base", "expected"),
    [
        ("a.jpg", "result", {}, f"{PHOTO_KEYS} quality strip_metadata"),
        ("a.png", "result", {}, f"{PHOTO_KEYS} strip_metadata"),
        ("a.tif", "result", {}, f"{PHOTO_KEYS} cog strip_metadata"),
        ("a.jpg", "compare", {}, f"{PHOTO_KEYS} quality"),
        ("a.jpg", "transmission", {}, CONTENT_KEYS),
        ("a.png", "compare", {"sequence": True}, f"{FRAME_KEYS} bit_depth preceding_frames_digest"),
        ("a.mp4", "result", {}, f"{FRAME_KEYS} codec preset quality strip_metadata"),
        ("a.mov", "result", {"codec": "prores"}, f"{FRAME_KEYS} codec quality strip_metadata"),
        ("a.mkv", "result", {"codec": "ffv1"}, f"{FRAME_KEYS} codec strip_metadata"),
        ("a.y4m", "result", {}, FRAME_KEYS),
    ],
)
def test_fingerprint_depends_only_on_what_affects_its_output(name, role, base, expected):
    original = compute_fingerprint(name, role, **base)
    effective_keys = {
        key
        for key, value in CHANGES.items()
        if compute_fingerprint(name, role, **base | {key: value}) != original
    }
    assert effective_keys == set(expected.split())


def test_record_of_version_2_is_stable():
    record = (
        b'{"bit_depth": null, "brighten": 0.0, "denoise": 1.0, "distance": 0.0, "exposure": 0.0, '
        b'"format": "jpeg", "haze_colour": "", "keep_hue": 0.0, '
        b'"mask": null, "max_size": null, "model": "model", "native": false, "neutral": 1.0, '
        b'"photo_set": null, "quality": 95, "role": "result", "source": "source", "strength": 1.0, '
        b'"strip_metadata": false, "version": 2}'
    )
    expected = b"dehazing:" + hashlib.sha256(record).hexdigest()[:31].encode()
    assert compute_fingerprint("a.jpg", strength=1) == expected


def test_video_record_of_version_2_is_stable():
    record = (
        b'{"brighten": 0.0, "distance": 0.0, "exposure": 0.0, "haze_colour": "", "keep_hue": 0.0, '
        b'"mask": null, "max_size": null, "model": "model", "native": false, "neutral": 1.0, '
        b'"role": "result", "source": "source", "strength": 1.0, "version": 2}'
    )
    expected = b"dehazing:" + hashlib.sha256(record).hexdigest()[:31].encode()
    assert compute_fingerprint("a.y4m") == expected


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "avi"])
def test_video_is_up_to_date_only_for_the_same_settings(dehaze, hazy, suffix):
    Path("in/0.jpg").unlink()
    with av.open(f"in/clip.{suffix}", "w") as writer:
        stream = writer.add_stream("libx264", 25, {"bf": "0"}, width=120, height=82)
        for _ in range(3):
            writer.mux(stream.encode(av.VideoFrame.from_ndarray(hazy[:82, :120].copy(), "rgb24")))
        writer.mux(stream.encode())
    assert dehaze("in")[1].startswith("1 dehazed")
    assert dehaze("in")[1].startswith("0 dehazed, 1 up to date")
    assert dehaze("in", "--strip_metadata")[0] == 1
    assert dehaze(f"in_dehazed/clip.{suffix}", "-o", "again.mp4")[0] == 0


def test_flags_that_do_not_change_a_photo_leave_it_up_to_date(dehaze):
    dehaze("in")
    flags = ["--preset=slow", "--codec=hevc", "--quality=95", "--format=jpg", "--native"]
    assert dehaze("in", *flags)[1].startswith("0 dehazed, 1 up to date")
    dehaze("in", "--model=dcp", "--overwrite")
    assert dehaze("in", "--model=dcp", "--native")[0] == 1


def test_shipped_weights_are_identified_by_content(dehaze, monkeypatch, tmp_path):
    weights_directory = model_files.SHIPPED_WEIGHTS_DIRECTORY
    monkeypatch.setattr(model_files, "SHIPPED_WEIGHTS_DIRECTORY", tmp_path)
    for name in ("hazefield.onnx", "copy.bin"):
        shutil.copy(weights_directory / "drnet-id.onnx", name)
    assert dehaze("in")[0] == 0
    assert dehaze("in", "--model=copy.bin")[1].startswith("0 dehazed, 1 up to date")
    shutil.copy(weights_directory / "drnet.onnx", "hazefield.onnx")
    assert dehaze("in")[0] == 1


def test_output_of_an_earlier_release_is_not_replaced_without_overwrite(dehaze):
    dehaze("in")
    output = Path("in_dehazed/0.jpg")
    older_content = re.sub(rb"dehazing:\w{31}", b"dehazing:" + 31 * b"0", output.read_bytes())
    output.write_bytes(older_content)
    status, _, (line,) = dehaze("in")
    assert status == 1
    assert "--overwrite" in line
    assert output.read_bytes() == older_content


def test_listing_the_earlier_results_too_does_not_hide_changed_settings(dehaze):
    dehaze("in/*.jpg")
    original_files = read_directory("in")
    assert dehaze("in/*.jpg")[1].startswith("0 dehazed, 1 up to date")
    assert dehaze("in/*.jpg", "--strength=0.5")[0] == 1
    assert read_directory("in") == original_files


def test_damaged_video_fails_on_the_second_run_too(dehaze, hazy):
    path = Path("in/0.jpg").rename("in/clip.mkv")
    with av.open(str(path), "w") as writer:
        stream = writer.add_stream("ffv1", 25, width=64, height=48)
        for left in range(20):
            frame = av.VideoFrame.from_ndarray(hazy[:48, left : left + 64].copy(), "rgb24")
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode(None))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert dehaze("in")[0] == 1
    status, summary, lines = dehaze("in")
    assert status == 1
    assert summary.startswith("0 dehazed, 0 up to date, 1 failed")
    assert "in/clip.mkv is damaged or truncated" in lines[-1]
    original_files = read_directory("in_dehazed")
    assert "--overwrite" in dehaze("in", "--strength=0.5")[2][-1]
    assert read_directory("in_dehazed") == original_files


def test_programming_error_is_not_reported_as_an_invalid_file(dehaze, monkeypatch):
    monkeypatch.setattr(executor, "render_photo", lambda *_, **__: int("bug"))
    with pytest.raises(ValueError, match="invalid literal"):
        dehaze("in")


@pytest.fixture
def uninterrupted_outputs(dehaze, hazy):
    """The outputs of --sequence for eight noisy frames in in/, of which frame 2 is unreadable."""
    Path("in/0.jpg").unlink()
    rng = np.random.default_rng(0)
    for index in range(8):
        cv2.imwrite(f"in/{index}.png", cv2.add(hazy, rng.integers(0, 6, hazy.shape, np.uint8)))
    Path("in/2.png").write_text("not a photo")
    dehaze("in", "--sequence", "--model=dcp", "-o", "uninterrupted")
    return read_directory("uninterrupted")


def resume_sequence(dehaze):
    return dehaze("in", "--sequence", "--model=dcp", "-o", "out")[1]


@pytest.mark.parametrize("missing_indices", [(5, 6, 7), (4,), (0, 7)])
def test_resumed_sequence_equals_an_uninterrupted_run(
    dehaze, uninterrupted_outputs, missing_indices
):
    shutil.copytree("uninterrupted", "out")
    for index in missing_indices:
        Path(f"out/{index}.png").unlink()
    summary = resume_sequence(dehaze)
    assert summary.startswith(
        f"{len(missing_indices)} dehazed, {7 - len(missing_indices)} up to date, 1 failed"
    )
    assert read_directory("out") == uninterrupted_outputs


def test_frame_whose_output_is_blocked_still_enters_the_filter(dehaze, uninterrupted_outputs):
    Path("out").mkdir()
    Path("out/3.png").write_text("another file")
    resume_sequence(dehaze)
    assert read_directory("out") == uninterrupted_outputs | {"3.png": b"another file"}


def test_appended_frames_continue_a_sequence_that_a_wildcard_lists(dehaze, uninterrupted_outputs):
    arguments = ("in/*.png", "--sequence", "--model=dcp")
    Path("in/7.png").rename("7.png")
    dehaze(*arguments)
    Path("7.png").rename("in/7.png")
    assert dehaze(*arguments)[1].startswith("1 dehazed, 6 up to date")
    assert Path("in/7_dehazed.png").read_bytes() == uninterrupted_outputs["7.png"]


def test_changed_frame_makes_the_later_frames_out_of_date(dehaze, uninterrupted_outputs):
    shutil.copytree("uninterrupted", "out")
    Path("in/5.png").unlink()
    assert resume_sequence(dehaze).startswith("0 dehazed, 4 up to date, 3 failed")
    assert read_directory("out") == uninterrupted_outputs


def test_frames_after_the_last_missing_output_are_not_decoded(
    dehaze, uninterrupted_outputs, monkeypatch
):
    shutil.copytree("uninterrupted", "out")
    Path("out/3.png").unlink()
    decoded_paths = []

    def record_and_read(path):
        decoded_paths.append(path)
        return read_photo(path)

    monkeypatch.setattr(executor, "read_photo", record_and_read)
    resume_sequence(dehaze)
    assert [path.stem for path in decoded_paths] == ["0", "1", "3"]  # 2 has no valid signature.

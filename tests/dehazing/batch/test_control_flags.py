"""--mask, --haze_colour, --keep_hue and --exposure reach every type of job."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LEFT = np.s_[:, :20]
RIGHT = np.s_[:, -20:]


@pytest.fixture(autouse=True)
def _write_inputs(in_tmp_path, hazy):
    Image.fromarray(hazy).save("in/a.png")
    Image.fromarray(np.array([[0, 0, 255, 255]], np.uint8)).save("in/mask.png")


def read_first_frame(path):
    with av.open(path) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb24").astype(int)


@pytest.mark.parametrize("flag", ["--nosequence", "--sequence", "--together"])
def test_mask_applies_to_photos_and_is_not_dehazed(dehaze_synthetic, hazy, read_tree, flag):
    _, listing, _ = dehaze_synthetic(
        "in", "-o", "out", "--mask=in/mask.png", "--list_skipped", flag
    )
    assert listing.startswith("skipped: in/mask.png (the mask)\n1 dehazed")
    assert read_tree("out").keys() == {"a.png"}
    result = np.array(Image.open("out/a.png"), int)
    np.testing.assert_array_equal(result[LEFT], hazy[LEFT])
    assert np.abs(result - hazy)[RIGHT].mean() > 10


@pytest.mark.parametrize("is_pipe", [False, True])
def test_mask_and_max_size_apply_to_video(dehaze_synthetic, write_video, monkeypatch, is_pipe):
    write_video("a.mkv")
    if is_pipe:
        monkeypatch.setattr("dehazing.io.video.options.is_stream", lambda path: path == "a.mkv")
    for name, flag in (("masked", "--mask=in/mask.png"), ("hazy", "--strength=0")):
        dehaze_synthetic("a.mkv", "-o", f"{name}.y4m", "--max_size=100", flag)
    difference = np.abs(read_first_frame("masked.y4m") - read_first_frame("hazy.y4m"))
    assert difference.shape == (66, 100, 3)
    assert difference[LEFT].max() == 0
    assert difference[RIGHT].mean() > 10


def test_fingerprint_depends_on_the_content_of_the_mask(dehaze_synthetic):
    dehaze_synthetic("in", "-o", "out", "--mask=in/mask.png")
    Path("in/mask.png").rename("moved.png")
    assert "1 up to date" in dehaze_synthetic("in", "-o", "out", "--mask=moved.png")[1]
    Image.new("L", (4, 1), 128).save("moved.png")
    assert "1 failed" in dehaze_synthetic("in", "-o", "out", "--mask=moved.png")[1]


def test_mask_is_never_overwritten(dehaze_synthetic, read_tree):
    original_files = read_tree("in")
    arguments = ["in/a.png", "-o", "in/mask.png", "--mask=in/mask.png", "--overwrite"]
    assert dehaze_synthetic(*arguments)[0] == 1
    assert read_tree("in") == original_files


@pytest.mark.parametrize(
    ("flag", "keywords"),
    [
        ("--haze_colour=#C08040", {"haze_colour": "c08040", "neutral": 1}),
        ("--keep_hue=1", {"keep_hue": 1}),
        ("--exposure=-1", {"exposure": -1}),
    ],
)
def test_controls_match_the_python_api(dehaze_synthetic, field_model, hazy, flag, keywords):
    expected = field_model(hazy, **keywords).astype(int)
    assert np.abs(expected - field_model(hazy)).mean() > 2
    for name, mode in (("still", "--nosequence"), ("frame", "--sequence")):
        dehaze_synthetic("in/a.png", "-o", f"{name}.png", flag, mode)
        assert np.abs(expected - Image.open(f"{name}.png")).mean() < 0.5


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["in", "--mask=missing.png"], "missing.png"),
        (["in", "--mask="], "--mask needs a path"),
        (["in", "--haze_colour=orange"], "RRGGBB"),
        (["in", "--haze_colour=c08040", "--neutral=0"], "neutral"),
        (["in", "--max_size=0"], "max_size"),
        (["in", "--cluster=my cluster"], "HOST:PORT"),
        (["-", "-o", "a.mkv", "--log=log.jsonl"], "--log cannot be used with a pipe"),
    ],
)
def test_invalid_flags_print_one_error_line(dehaze_synthetic, arguments, expected_message):
    status, _, (error,) = dehaze_synthetic(*arguments)
    assert status != 0
    assert expected_message in error
    assert [path.name for path in Path().iterdir()] == ["in"]

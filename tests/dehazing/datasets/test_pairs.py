"""Matching hazy files with their ground truth, directly and through `dehaze-eval`."""

import json

import cv2
import numpy as np
import pytest

from dehazing import DehazingError
from dehazing.datasets.pairs import find_pairs, pair_files, read_pair


def write_black_images(directory, *relative_paths, shape=(16, 20, 3)):
    for relative_path in relative_paths:
        path = directory / relative_path
        path.parent.mkdir(exist_ok=True, parents=True)
        cv2.imwrite(path, np.zeros(shape, np.uint8))


def evaluate_as_json(command, *arguments):
    _, output, _ = command("dehazing.cli.evaluate", *arguments, "--json")
    return json.loads(output)


@pytest.mark.parametrize(
    ("hazy_name", "ground_truth_name"),
    [
        ("1400_3.png", "1400.png"),
        ("0001_0.8_0.2.jpg", "0001.png"),
        ("01_outdoor_hazy.jpg", "01_outdoor_GT.jpg"),
        ("01_hazy.png", "01_GT.png"),
        ("IMG_0001.JPG", "img_0001.png"),
    ],
)
def test_official_file_names_are_paired(tmp_path, hazy_name, ground_truth_name):
    write_black_images(tmp_path, f"hazy/{hazy_name}", f"gt/{ground_truth_name}")
    (tmp_path / "hazy/._junk.png").write_text("resource fork")
    ((hazy_path, ground_truth_path),) = pair_files(tmp_path / "hazy", tmp_path / "gt")
    assert hazy_path.name == hazy_name
    assert ground_truth_path.name == ground_truth_name


@pytest.mark.parametrize(
    ("hazy_name", "ground_truth_name"),
    [
        ("NH-HAZE/01_hazy.png", "NH-HAZE/01_GT.png"),
        (
            "# O-HAZY NTIRE 2018/hazy/01_outdoor_hazy.JPG",
            "# O-HAZY NTIRE 2018/GT/01_outdoor_GT.jpg",
        ),
        ("hazy/01_indoor_hazy.jpg", "GT/01_indoor_GT.jpg"),
        ("SOTS/indoor/hazy/1400_1.png", "SOTS/indoor/gt/1400.png"),
        ("hazy/1_1_0.90179.png", "clear/1.png"),
        ("haze/part1/0025_0.8_0.04.jpg", "clear/0025.jpg"),
        ("synthetic/synthetic/0586.jpg", "synthetic/original/0586.jpg"),
    ],
)
def test_official_layouts_are_paired_and_scored(tmp_path, command, hazy_name, ground_truth_name):
    hazy_path = tmp_path / hazy_name
    ground_truth_path = tmp_path / ground_truth_name
    write_black_images(tmp_path, hazy_name, ground_truth_name)
    write_black_images(hazy_path.parent, f"{hazy_path.stem}_dehazed.png")
    assert find_pairs(tmp_path) == [(hazy_path, ground_truth_path)]
    for directory_flags in (
        [f"--hazy={tmp_path}"],
        [f"--hazy={hazy_path.parent}", f"--gt={ground_truth_path.parent}"],
    ):
        scores = evaluate_as_json(command, *directory_flags, "--model=input")["input"]
        assert scores["psnr"] == 60
        assert list(scores["images"]) == [hazy_path.name]


def test_dehazed_copies_and_links_do_not_duplicate_a_dataset(tmp_path):
    for directory_name in ("NH-HAZE", "NH-HAZE_dehazed"):
        write_black_images(tmp_path / directory_name, "01_hazy.png", "01_GT.png")
    (tmp_path / "latest").symlink_to("NH-HAZE")
    assert find_pairs(tmp_path) == [
        (tmp_path / "NH-HAZE/01_hazy.png", tmp_path / "NH-HAZE/01_GT.png")
    ]


def test_datasets_may_link_to_one_ground_truth_directory(tmp_path):
    write_black_images(tmp_path, "heavy/hazy/1.png", "light/hazy/1.png", "targets/1.png")
    expected_pairs = []
    for directory in (tmp_path / "heavy", tmp_path / "light"):
        (directory / "gt").symlink_to("../targets")
        expected_pairs.append((directory / "hazy/1.png", directory / "gt/1.png"))
    assert find_pairs(tmp_path) == expected_pairs


def test_datasets_below_the_maximum_depth_are_ignored(tmp_path):
    write_black_images(tmp_path / "a/b/c", "hazy/1.png", "gt/1.png")
    assert find_pairs(tmp_path) == []


def test_error_names_the_unmatched_files(tmp_path, command):
    write_black_images(tmp_path, "hazy/1.png", "hazy/10_1.png", "gt/1.png", "gt/2.png")
    directory_flags = [f"--hazy={tmp_path}/hazy", f"--gt={tmp_path}/gt"]
    status, _, (error,) = command("dehazing.cli.evaluate", *directory_flags)
    assert status == 1
    assert "10_1.png" in error
    assert "2.png" in error


def test_ground_truth_is_cropped_by_the_nyu_border_but_never_resized(tmp_path, scene):
    cv2.imwrite(tmp_path / "gt.png", scene.clear[:480, :640])
    cv2.imwrite(tmp_path / "hazy.png", scene.clear[10:470, 10:630])
    example = read_pair(tmp_path / "hazy.png", tmp_path / "gt.png")
    np.testing.assert_array_equal(example.hazy, example.clear)
    write_black_images(tmp_path, "half.png", shape=(240, 320, 3))
    with pytest.raises(DehazingError, match="320×240"):
        read_pair(tmp_path / "half.png", tmp_path / "gt.png")


def test_subdirectories_are_scored_and_may_repeat_file_names(tmp_path, command):
    write_black_images(tmp_path, "hazy/a/1.png", "gt/a/1.png")
    write_black_images(tmp_path, "hazy/b/1.png", "gt/b/1.png", shape=(30, 30, 3))
    scores = evaluate_as_json(command, f"--hazy={tmp_path}/hazy", f"--gt={tmp_path}/gt")
    assert list(scores["hazefield"]["images"]) == ["a/1.png", "b/1.png"]


def test_ground_truth_and_results_inside_the_hazy_directory_are_not_inputs(tmp_path, command):
    write_black_images(tmp_path, "1.png", "gt/1.png", "other/1.png")
    directory_flags = [f"--hazy={tmp_path}", f"--gt={tmp_path}/gt", f"--results={tmp_path}/other"]
    scores = evaluate_as_json(command, *directory_flags, "--model=input")
    image_names = {method: list(scores[method]["images"]) for method in scores}
    assert image_names == {"input": ["1.png"], "other": ["1.png"]}

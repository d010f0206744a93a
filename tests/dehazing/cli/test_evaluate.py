"""The `dehaze-eval` command."""

import csv
import functools
import json

import cv2
import pytest

import dehazing
from dehazing.evaluation.metrics import compute_no_reference_scores


@pytest.fixture
def evaluate(command):
    """Return a function that runs `dehaze-eval`, and returns its status, output and error lines."""
    return functools.partial(command, "dehazing.cli.evaluate")


@pytest.fixture
def evaluate_as_json(evaluate):
    """Return a function that runs `dehaze-eval --json`, and returns the parsed output."""

    def run_and_parse(*arguments):
        _, output, _ = evaluate(*arguments, "--json")
        return json.loads(output)

    return run_and_parse


def test_saved_benchmark_has_the_scores_of_the_generated_one(
    nyu_mat, tmp_path, evaluate, evaluate_as_json
):
    benchmark_flags = ["--benchmark=sots-indoor-50", f"--data={nyu_mat}"]
    status, _, _ = evaluate(*benchmark_flags, f"--save={tmp_path}")
    assert status == 0
    directory_flags = [f"--hazy={tmp_path}/hazy", f"--gt={tmp_path}/gt"]
    generated_scores = evaluate_as_json(*benchmark_flags, "--model=input,dcp")
    saved_scores = evaluate_as_json(*directory_flags, "--model=input,dcp")
    dcp_psnr = generated_scores["dcp"]["psnr"]
    assert saved_scores["dcp"]["psnr"] == dcp_psnr
    assert generated_scores["input"]["psnr"] != dcp_psnr
    _, table, _ = evaluate(*directory_flags, "--model=dcp")
    assert f"{dcp_psnr:.2f}" in table


def test_native_flag_runs_the_network_at_full_resolution(scene, tmp_path, evaluate_as_json):
    image = scene.hazy[:260, :330]
    cv2.imwrite(tmp_path / "wide.png", image[..., ::-1])
    scores = evaluate_as_json(f"--hazy={tmp_path}", "--model=drnet-id", "--native")
    native_contrast, downscaled_contrast = (
        compute_no_reference_scores(dehazing.load("drnet-id", native=native)(image)).contrast
        for native in (True, False)
    )
    assert scores["drnet-id"]["contrast"] == native_contrast
    assert native_contrast != downscaled_contrast


def test_benchmark_requires_nyu_scenes(scene_directory, evaluate):
    status, _, (error,) = evaluate("--benchmark=table1", f"--data={scene_directory}")
    assert status == 1
    assert "1300-1449" in error


def test_baselines_match_the_published_scores(public_data, evaluate_as_json):
    indoor_flags = ["--benchmark=sots-indoor-50", f"--data={public_data}/nyu"]
    outdoor_directory = public_data / "sots_outdoor"
    outdoor_flags = [f"--hazy={outdoor_directory}/hazy", f"--gt={outdoor_directory}/gt"]
    for dataset_flags, expected_input_psnr, expected_dcp_psnr in [
        (indoor_flags, 12.00, 19.82),
        (outdoor_flags, 15.01, 17.56),
    ]:
        scores = evaluate_as_json(*dataset_flags, "--model=input,dcp", "--nociede2000")
        assert scores["input"]["psnr"] == pytest.approx(expected_input_psnr, abs=0.02)
        assert scores["dcp"]["psnr"] == pytest.approx(expected_dcp_psnr, abs=0.5)


def test_saved_results_have_the_scores_of_their_model(
    tmp_path, evaluate, evaluate_as_json, dehaze, hazy, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hazy").mkdir()
    (tmp_path / "gt").mkdir()
    for name in ("=1", "2"):
        cv2.imwrite(f"hazy/{name}_hazy.png", hazy)
        cv2.imwrite(f"gt/{name}_GT.png", hazy // 2)
    # One set of results has a separate directory, and the other lies beside the inputs.
    dehaze("hazy", "-o", "separate", "--model=dcp", "--compare")
    dehaze("hazy/=1_hazy.png", "hazy/2_hazy.png", "--model=dcp", "--compare")

    result_flags = ["--results=separate,hazy", "--gt=gt"]
    scores = evaluate_as_json(*result_flags, "--hazy=hazy", "--model=dcp", "--csv=out.csv")
    assert scores["separate"] == scores["dcp"]
    assert scores["hazy"] == scores["dcp"]
    assert evaluate_as_json(*result_flags)["hazy"]["ciede2000"] == scores["dcp"]["ciede2000"]

    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["image"] for row in rows] == ["2_hazy.png", "'=1_hazy.png"] * 3
    assert float(rows[0]["psnr"]) == scores["dcp"]["psnr"]

    (tmp_path / "separate/2_hazy.png").unlink()
    _, _, errors = evaluate(*result_flags, "--hazy=hazy")
    assert "unmatched files" in errors[0]

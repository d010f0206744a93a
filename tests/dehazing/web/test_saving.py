"""Saving through the web UI's routes: the collision checks of uploads, and error reports."""

import shutil
import threading
from pathlib import Path

import cv2
import pytest

from dehazing.models.model_files import SHIPPED_WEIGHTS_DIRECTORY
from dehazing.web import routes, saving
from tests.dehazing.web.helpers import (
    get_settings,
    list_keys,
    save_all,
    upload_photo,
    wait_for_task,
)

GRADIENT = {"type": "gradient", "erases": False, "points": [[0, 0], [1, 1]]}


@pytest.mark.parametrize("replace", [False, True])
def test_uploads_with_colliding_names_get_distinct_outputs(create_client, hazy, replace):
    cv2.imwrite("a.png", hazy[:20])
    client = create_client("a.png")
    for height, name in enumerate(["a.png", "a.png", "A.PNG", "a_2.png"], start=21):
        upload_photo(client, name, hazy[:height])
    assert len(save_all(client, replace)["saved"]) == 5
    heights_by_name = {path.name: len(cv2.imread(path)) for path in Path().glob("*_dehazed.*")}
    assert heights_by_name == {
        "a_dehazed.png": 20,
        "a_2_dehazed.png": 21,
        "a_3_dehazed.png": 22,
        "A_4_dehazed.PNG": 23,
        "a_2_2_dehazed.png": 24,
    }


@pytest.mark.parametrize("input_type", ["hard link", "upload"])
def test_result_of_an_upload_never_overwrites_an_input(create_client, hazy, input_type):
    cv2.imwrite("a_dehazed.png", hazy[:20])
    content = Path("a_dehazed.png").read_bytes()
    Path("link.png").hardlink_to("a_dehazed.png")
    client = create_client("link.png") if input_type == "hard link" else create_client()
    upload_photo(client, "a.png", hazy)
    if input_type == "upload":
        upload_photo(client, "a_dehazed.png", hazy[:20])
    (error,) = save_all(client, replace=True)["errors"]
    assert "a_dehazed.png is an input" in error
    assert Path("a_dehazed.png").read_bytes() == content


def test_unrelated_file_is_overwritten_only_on_request(create_client, hazy):
    Path("a_dehazed.png").write_text("another file")
    client = create_client()
    upload_photo(client, "a.png", hazy)
    target = Path("a_dehazed.png").absolute()
    assert save_all(client)["existing"] == [str(target)]
    assert target.read_text() == "another file"
    assert save_all(client, replace=True)["saved"] == [str(target)]


def test_mask_replaces_only_the_files_that_were_confirmed(create_client, hazy):
    cv2.imwrite("a.png", hazy)
    target, mask_path = (Path(f"a_dehazed.png{suffix}").absolute() for suffix in ("", ".mask.png"))
    mask_path.write_text("another file")
    client = create_client("a.png")
    progress = save_all(client, mask=[GRADIENT])
    assert progress["existing"] == [str(mask_path)]
    assert not target.exists()

    target.write_text("created while the dialog was open")
    replace_url = f"/token/saving/{progress['id']}/replace"
    progress = wait_for_task(client, client.post(replace_url).json)
    assert progress["existing"] == [str(target), str(mask_path)]
    assert mask_path.read_text() == "another file"
    assert wait_for_task(client, client.post(replace_url).json)["saved"] == [str(target)]
    assert cv2.imread(mask_path, cv2.IMREAD_UNCHANGED).shape == hazy.shape[:2]


def test_saved_mask_is_not_opened_as_a_photo(create_client, hazy):
    cv2.imwrite("a.png", hazy)
    save_all(create_client("a.png", output="out"), mask=[GRADIENT])
    paths = list(Path("out").iterdir())
    assert len(paths) == 2
    assert len(list_keys(create_client("out"))) == 1
    assert len(list_keys(create_client(*paths))) == 1


def test_result_of_an_upload_keeps_its_modification_time(create_client, hazy):
    client = create_client()
    content = cv2.imencode(".png", hazy)[1].tobytes()
    client.post("/token/photos?name=a.png&mtime=1500000000", data=content)
    (target,) = save_all(client)["saved"]
    assert Path(target).stat().st_mtime == 1_500_000_000


def test_fingerprint_identifies_the_loaded_weights_after_the_file_changes(
    create_client, hazy, dehaze
):
    cv2.imwrite("in.png", hazy)
    shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / "drnet-id.onnx", "model.onnx")
    client = create_client("in.png", model="model.onnx")
    shutil.copy(SHIPPED_WEIGHTS_DIRECTORY / "drnet.onnx", "model.onnx")
    save_all(client)
    assert dehaze("in.png", "--model=drnet-id", "-o", "expected.png")[0] == 0
    assert Path("in_dehazed.png").read_bytes() == Path("expected.png").read_bytes()


def test_stopping_finishes_the_photo_in_progress(create_client, hazy, monkeypatch):
    has_started = threading.Event()
    run_jobs = saving.run_jobs

    def signal_and_run_jobs(*arguments):
        has_started.set()
        return run_jobs(*arguments)

    monkeypatch.setattr(saving, "run_jobs", signal_and_run_jobs)
    client = create_client()
    key = upload_photo(client, "a.png", hazy)
    client.post("/token/saving", json={"photos": {key: get_settings(client)}})
    assert has_started.wait(timeout=60)
    client.application.view_functions["POST saving"].__self__.stop_saving()
    assert Path("a_dehazed.png").exists()


def test_programming_error_is_reported_as_an_internal_error(
    create_client, hazy, monkeypatch, caplog
):
    client = create_client()
    key = upload_photo(client, "a.png", hazy)
    monkeypatch.setattr(saving, "run_jobs", None)
    monkeypatch.setattr(routes, "make_thumbnail", None)
    (error,) = save_all(client)["errors"]
    assert "internal error in dehaze-ui (TypeError)" in error
    assert "Traceback" in caplog.text
    response = client.get(f"/token/photos/{key}/thumbnail")
    assert response.status_code == 500
    assert "internal error in dehaze-ui (TypeError)" in response.text

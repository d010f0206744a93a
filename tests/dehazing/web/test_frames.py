"""What a frame says about its photo: the command, and the controls without an effect."""

import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.dehazing.web.helpers import get_frame_details, list_keys, save_all, upload_photo
from tests.synthetic_models import FIELD_GRAPH, FIELD_INTERFACE, write_synthetic_model


def read_files(paths):
    return {path: Path(path).read_bytes() for path in paths}


@pytest.mark.parametrize("is_together", [False, True])
@pytest.mark.parametrize("change", ["none", "removal", "upload"])
def test_command_writes_exactly_the_saved_files(create_client, hazy, dehaze, change, is_together):
    Path("v1.0").mkdir()
    for index in range(3):
        cv2.imwrite(f"v1.0/{index}.png", hazy[10 * index :])
    client = create_client("v1.0", output="out.jpg")
    keys = list_keys(client)
    if change == "removal":
        client.patch("/token/records", json={keys.pop(): {"removed": True}})
    if change == "upload":
        keys.append(upload_photo(client, "0.png", hazy[::-1]))
    command = get_frame_details(client, keys[-1], together=is_together)["command"]
    if change == "upload" and is_together:  # One command cannot give the outputs their names.
        assert command == {"text": "", "note": "No single command writes the same files."}
        return
    saved_keys = keys if is_together else keys[-1:]
    saved_files = read_files(save_all(client, keys=saved_keys, together=is_together)["saved"])
    shutil.rmtree("out.jpg")
    assert dehaze(*shlex.split(command["text"])[1:])[0] == 0
    assert read_files(map(str, Path("out.jpg").absolute().iterdir())) == saved_files


def test_photo_without_haze_is_already_clear_and_strength_says_why(create_client, tmp_path, hazy):
    graph = FIELD_GRAPH.replace("{0.75}", "{0}").replace("{1.04, 1, 0.96}", "{1, 1, 1}")
    model_path = write_synthetic_model(tmp_path / "identity.onnx", graph, FIELD_INTERFACE)
    client = create_client(model=model_path)
    details = get_frame_details(client, upload_photo(client, "a.png", hazy))
    assert details["isAlreadyClear"]
    assert details["inactive"]["strength"] == "The model finds no haze in this photo."
    assert save_all(client)["alreadyClearCount"] == 1


def test_only_colour_controls_are_inactive_on_a_grey_hazy_photo(create_client, scene):
    client = create_client()
    key = upload_photo(client, "a.png", cv2.cvtColor(scene.hazy, cv2.COLOR_RGB2GRAY))
    details = get_frame_details(client, key)
    assert not details["isAlreadyClear"]
    assert details["inactive"].keys() - {"denoise"} == {"neutral", "keep_hue"}


def test_histogram_ignores_transparent_pixels(create_client, hazy):
    pixels = np.dstack([hazy, np.full(hazy.shape[:2], 255, np.uint8)])
    pixels[20:, 30:] = 0
    client = create_client()
    view = {"width": 200, "height": 200}
    details = get_frame_details(
        client, upload_photo(client, "a.png", pixels), view=view, strength=0
    )
    assert sum(details["histogram"]["counts"][0]) == np.count_nonzero(pixels[..., 3])
    assert details["histogram"]["shadows"] == 0

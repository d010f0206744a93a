"""The web UI's access control and request validation."""

from pathlib import Path

import pytest

from dehazing.errors import DehazingError
from dehazing.photos import Photo, write_photo
from dehazing.web import server
from tests.dehazing.web.helpers import list_keys, request_frame

MAX_UPLOAD_BYTES = 1000
STROKE = {"type": "brush", "erases": False, "radius": 0.1, "softness": 0, "points": [[0, 0]]}


@pytest.fixture
def client(create_client, hazy, monkeypatch):
    monkeypatch.setattr(server, "MAX_UPLOAD_BYTES", MAX_UPLOAD_BYTES)
    write_photo(Photo(hazy), Path("in/a.png"))
    return create_client("in", output="out")


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/", {}),
        ("/tokex/state", {}),
        ("/é/state", {}),
        ("/static/app.js", {}),
        ("/token/state", {"Host": "rebound.example"}),
        ("/token/state", {"Origin": "http://other.example"}),
        ("/token/state", {"Origin": "http://localhost:1"}),
        ("/token/static/../server.py", {}),
        ("/token/photos/..%2Fin%2Fa.png/thumbnail", {}),
    ],
)
def test_wrong_token_host_origin_or_path_is_rejected(client, path, headers):
    assert client.get("/token/state").status_code == 200
    response = client.get(path, headers=headers)
    assert response.status_code in (400, 403, 404)
    assert "token" not in response.text


def test_one_time_token_redirects_only_once(client):
    assert client.get("/one-time/").location == "/token/"
    for path in ("/one-time/", "/one-time/state"):
        assert client.get(path).status_code == 403


@pytest.mark.parametrize(
    "invalid_settings",
    [
        {"model": "/a/file.onnx"},
        {"strength": 3},
        {"exposure": "1"},
        {"neutral": 1, "haze_colour": "sand"},
        {"mask": [{"type": "circle", "erases": False}]},
        {"mask": [STROKE | {"points": []}]},
        {"mask": [STROKE | {"points": [[0, 1e9]]}]},
        {"mask": [STROKE | {"radius": float("nan")}]},
    ],
)
def test_invalid_settings_are_neither_rendered_nor_stored(client, invalid_settings):
    (key,) = list_keys(client)
    assert request_frame(client, key, mask=[STROKE]).status_code == 200
    assert request_frame(client, key, **invalid_settings).status_code == 422
    assert client.patch("/token/records", json={key: invalid_settings}).status_code == 422
    assert client.get("/token/state").json["records"] == {}


def test_invalid_viewport_is_rejected(client):
    (key,) = list_keys(client)
    assert request_frame(client, key, {"width": float("nan"), "height": 50}).status_code == 422


def test_damaged_settings_file_is_named_and_kept(create_client, settings_path):
    settings_path.write_text("not a database")
    with pytest.raises(DehazingError, match=r"web-ui\.sqlite: .*--settings_file"):
        create_client()
    assert settings_path.read_text() == "not a database"


def test_oversized_upload_is_rejected(client):
    response = client.post("/token/photos?name=a.png", data=bytes(MAX_UPLOAD_BYTES + 1))
    assert response.status_code == 413


def test_uploads_stay_in_the_upload_directory(client, tmp_path_factory):
    for name in ["../../escape.png", "..\\..\\escape.png"]:
        client.post("/token/photos", query_string={"name": name}, data=name)
    paths = list(tmp_path_factory.getbasetemp().rglob("escape.png"))
    assert len(paths) == 2
    assert all(path.parents[1].name.startswith("uploads") for path in paths)

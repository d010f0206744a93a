"""Creates the web UI's server in the test's process."""

from pathlib import Path

import pytest

from dehazing.web.photo_registry import PhotoRegistry
from dehazing.web.routes import Routes
from dehazing.web.server import create_app
from dehazing.web.workspace import Workspace


@pytest.fixture
def settings_path(tmp_path_factory):
    return tmp_path_factory.mktemp("settings") / "web-ui.sqlite"


@pytest.fixture
def create_web_app(tmp_path, tmp_path_factory, settings_path, field_model_path, monkeypatch):
    """A function that returns a new Flask application, as a restart of `dehaze-ui` would."""
    monkeypatch.chdir(tmp_path)

    def create(*inputs, output=None, model=field_model_path):
        upload_directory = tmp_path_factory.mktemp("uploads")
        registry = PhotoRegistry(list(map(Path, inputs)), output and Path(output), upload_directory)
        routes = Routes(Workspace(registry, str(model), settings_path))
        return create_app(routes, "token", "one-time")

    return create


@pytest.fixture
def create_client(create_web_app):
    """A function that takes the arguments of `create_web_app`, and returns Flask's test client."""
    return lambda *inputs, **options: create_web_app(*inputs, **options).test_client()

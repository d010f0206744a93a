"""The browser, and a server on a thread, which a test can pause at any function."""

import contextlib
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from dehazing.photos import Photo, write_photo
from tests.dehazing.web.browser.helpers import TIMEOUT_SECONDS

SHUTDOWN_POLL_SECONDS = 0.02

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture(scope="package")
def browser():
    """The system's Chromium."""
    path = shutil.which("chromium")
    if not path:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def exit_stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(create_web_app, exit_stack):
    """A function that takes the arguments of `create_web_app`, and returns the server's URL."""

    def start(*inputs, **options):
        server = make_server("127.0.0.1", 0, create_web_app(*inputs, **options), threaded=True)
        threading.Thread(target=server.serve_forever, args=[SHUTDOWN_POLL_SECONDS]).start()
        exit_stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.port}/token/"

    return start


@pytest.fixture
def open_page(browser, exit_stack):
    """A function that opens a URL. The test fails if a script throws, or opens a native dialog."""
    errors = []

    def open_url(url, width=1100, height=800, **context_options):
        viewport = {"width": width, "height": height}
        page = browser.new_page(viewport=viewport, **context_options)
        exit_stack.callback(page.context.close)
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog))
        page.goto(url)
        return page

    yield open_url
    assert not errors


@pytest.fixture
def pause_function(monkeypatch, exit_stack):
    """A function that makes the server wait before `owner.name`, and returns two events.

    The server sets the first when it starts to wait, and continues when the test sets the second.
    """

    def pause(owner, name):
        function = getattr(owner, name)
        is_waiting, may_continue = threading.Event(), threading.Event()

        def wait_and_call(*arguments, **options):
            is_waiting.set()
            may_continue.wait()
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, wait_and_call)
        exit_stack.callback(may_continue.set)
        return is_waiting, may_continue

    return pause


@pytest.fixture
def input_directory(tmp_path, scene):
    """The photos a.png and b.png, in a directory with a dot in its name."""
    directory = tmp_path / "trip.photos"
    write_photo(Photo(scene.hazy), directory / "a.png")
    write_photo(Photo(scene.hazy[:200, :300]), directory / "b.png")
    return directory


@pytest.fixture
def output_directory(input_directory):
    return input_directory.with_name(f"{input_directory.name}_dehazed")


@pytest.fixture
def page(start_server, open_page, input_directory):
    """The web UI for `input_directory`, with a.png on the screen."""
    page = open_page(start_server(input_directory))
    expect(page.locator("body")).to_have_attribute("data-state", "ready")
    return page

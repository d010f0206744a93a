"""Dehaze photos in a browser, with sliders. Nothing leaves this computer.

    dehaze-ui [DIRECTORY_OR_FILES] [flags]

Results are saved where `dehaze` would write them. Ctrl-C stops the server.
"""

import logging
import mimetypes
import secrets
import signal
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import NoReturn, cast

import click
import flask
from absl import flags
from waitress.server import TcpWSGIServer, create_server

from dehazing.app import runner
from dehazing.app.arguments import expand_input_paths
from dehazing.errors import DehazingError
from dehazing.io.paths import expand_home
from dehazing.models.loading import DEFAULT_MODEL
from dehazing.web.photo_registry import PhotoRegistry
from dehazing.web.routes import MAX_UPLOAD_BYTES, Routes
from dehazing.web.server import create_app
from dehazing.web.workspace import Workspace

HOST = "127.0.0.1"
MAX_PORT = 65535
# More than a browser's six connections, so that a slider's request never waits for a thumbnail.
SERVER_THREAD_COUNT = 8
RESPONSE_BUFFER_BYTES = 1 << 26  # Waitress spools larger responses to a temporary file.
# With Python's default of 5 ms, a thumbnail's thread delays every step of rendering a preview.
THREAD_SWITCH_INTERVAL_SECONDS = 1e-4

FLAGS = flags.FlagValues()
flags.DEFINE_integer("port", 0, "The TCP port. 0 selects a free one.", 0, MAX_PORT, FLAGS)
flags.DEFINE_bool("browser", True, "Open the web UI. --nobrowser only prints its URL.", FLAGS)
flags.DEFINE_string("output", None, "The output directory.", FLAGS, short_name="o")
flags.DEFINE_string(
    "model", DEFAULT_MODEL, "The initial model: a name, a model file or a workdir.", FLAGS
)
flags.DEFINE_string(
    "settings_file",
    str(Path(click.get_app_dir("dehazing")) / "web-ui.sqlite"),
    "The file in which each photo's settings and mask persist.",
    FLAGS,
)


def main(arguments: list[str]) -> None:
    """Serve the web UI for the files and directories in `arguments`, until interrupted."""
    mimetypes.add_type("text/javascript", ".js")  # The Windows registry may map it to text/plain.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    inputs = expand_input_paths(arguments)
    output_directory = Path(expand_home(FLAGS.output)) if FLAGS.output else None
    with tempfile.TemporaryDirectory(prefix="dehaze-ui-") as upload_directory:
        registry = PhotoRegistry(inputs, output_directory, Path(upload_directory))
        if registry.problems and not registry.jobs:
            raise DehazingError(registry.problems[0])
        routes = Routes(Workspace(registry, FLAGS.model, Path(expand_home(FLAGS.settings_file))))
        token = secrets.token_urlsafe()
        one_time_token = secrets.token_urlsafe()
        server = _bind_server(create_app(routes, token, one_time_token), FLAGS.port)
        origin = f"http://{HOST}:{server.getsockname()[1]}"
        print(f"{origin}/{token}/", flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        if FLAGS.browser:
            # Other users can read the browser's command line, so it must not contain `token`.
            _open_browser(f"{origin}/{one_time_token}/")
        server.run()
        routes.stop_saving()


def _bind_server(app: flask.Flask, port: int) -> TcpWSGIServer:
    try:
        server = create_server(
            app,
            host=HOST,
            port=port,
            threads=SERVER_THREAD_COUNT,
            outbuf_overflow=RESPONSE_BUFFER_BYTES,
            max_request_body_size=MAX_UPLOAD_BYTES,
        )
    except OSError as error:
        raise DehazingError(f"port {port}: {error.strerror}; try --port=0") from error
    return cast(TcpWSGIServer, server)


def _open_browser(url: str) -> None:
    """Open `url` on another thread, because with some browsers the call blocks until they exit."""
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def run() -> NoReturn:
    """Run `dehaze-ui`, and exit with its status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Delete uploads, as Ctrl-C does.
    sys.setswitchinterval(THREAD_SWITCH_INTERVAL_SECONDS)
    runner.run_command(main, FLAGS, __doc__)


if __name__ == "__main__":
    run()

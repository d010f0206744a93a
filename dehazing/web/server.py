"""The web UI's Flask application: its URLs, access control and error responses."""

import secrets
import threading
from http import HTTPStatus

import flask
from flask import request
from flask.typing import ResponseReturnValue, RouteCallable
from werkzeug.exceptions import HTTPException, InternalServerError

from dehazing.errors import DehazingError, format_error
from dehazing.web.routes import MAX_UPLOAD_BYTES, Routes
from dehazing.web.saving import describe_internal_error

TRUSTED_HOSTS = ["127.0.0.1", "localhost"]  # Any other Host header may be DNS rebinding.
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(routes: Routes, token: str, one_time_token: str) -> flask.Flask:
    """Return the application, which rejects requests without the token or from other origins.

    Args:
        routes: The request handlers.
        token: The secret first segment of every URL's path.
        one_time_token: A first segment that redirects to the web UI only once, so that it can
            appear where `token` must not, such as on a browser's command line.
    """
    app = flask.Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES, TRUSTED_HOSTS=TRUSTED_HOSTS)
    _register_routes(app, routes, token)
    _register_access_control(app, token, one_time_token)
    _register_error_handlers(app, routes)
    return app


def _register_routes(app: flask.Flask, routes: Routes, token: str) -> None:
    rules: list[tuple[str, str, RouteCallable]] = [
        ("GET", "", lambda: app.send_static_file("index.html")),
        ("GET", "config", routes.get_config),
        ("GET", "state", routes.get_state),
        ("GET", "revision", routes.get_revision),
        ("PATCH", "records", routes.update_records),
        ("POST", "photos", routes.upload_photo),
        ("GET", "photos/<key>/thumbnail", routes.get_thumbnail),
        ("POST", "photos/<key>/prefetch", routes.prefetch_photo),
        ("POST", "photos/<key>/frame", routes.render_frame),
        ("POST", "photos/<key>/colour", routes.pick_colour),
        ("POST", "saving", routes.start_saving),
        ("GET", "saving/<task_id>", routes.get_save_progress),
        ("POST", "saving/<task_id>/replace", routes.replace_files),
        ("POST", "saving/<task_id>/cancel", routes.cancel_saving),
    ]
    for method, path, handler in rules:
        app.add_url_rule(f"/{token}/{path}", f"{method} {path}", handler, methods=[method])


def _register_access_control(app: flask.Flask, token: str, one_time_token: str) -> None:
    redemption_lock = threading.Lock()  # It is never released, so only one request acquires it.

    @app.before_request
    def authorize_request() -> ResponseReturnValue | None:
        request_token = request.path.split("/")[1].encode()
        has_one_time_token = secrets.compare_digest(request_token, one_time_token.encode())
        if has_one_time_token and redemption_lock.acquire(blocking=False):
            return flask.redirect(f"/{token}/")
        if not secrets.compare_digest(request_token, token.encode()):
            flask.abort(HTTPStatus.FORBIDDEN, "Open the URL that dehaze-ui printed.")
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(HTTPStatus.FORBIDDEN, "Cross-origin requests are not allowed.")
        return None

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(SECURITY_HEADERS)
        return response


def _register_error_handlers(app: flask.Flask, routes: Routes) -> None:
    """Send every error as plain text, which the browser shows to the user."""

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> flask.Response:
        return _create_error_response(error.description or error.name, error.code)

    @app.errorhandler(InternalServerError)
    def handle_internal_error(error: InternalServerError) -> flask.Response:
        return _create_error_response(describe_internal_error(error.original_exception), error.code)

    @app.errorhandler(DehazingError)
    @app.errorhandler(OSError)
    def handle_input_error(error: Exception) -> flask.Response:
        message = routes.registry.hide_temporary_paths(format_error(error))
        return _create_error_response(message, HTTPStatus.UNPROCESSABLE_CONTENT)


def _create_error_response(message: str, status: int | None) -> flask.Response:
    # A file name in `message` may contain surrogates, which UTF-8 cannot encode.
    return flask.Response(message.encode(errors="replace"), status, mimetype="text/plain")
